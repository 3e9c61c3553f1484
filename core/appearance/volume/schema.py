"""The stored names of the volume model. Never change a string here, or the order."""

from wormtrail.core.appearance.volume.model import VolumeModel
from wormtrail.core.appearance.volume.network import Perceptron
from wormtrail.core.appearance.volume.statistics import StructureStatistics
from wormtrail.core.serialization import Schema

VOLUME_MODEL_SCHEMAS = (
    Schema(VolumeModel, features_version="features_version", statistics="statistics", networks="networks"),
    Schema(
        StructureStatistics,
        axes="axes",
        spacing="spacing",
        deviations="deviations",
        volumes_mm3="volumes_mm3",
        positions="positions",
        hounsfield_units="hounsfield_units",
    ),
    Schema(Perceptron, weights="weights", biases="biases"),
)
