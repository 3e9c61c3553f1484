"""The data of a trained volume model."""

from dataclasses import dataclass

import numpy as np

from wormtrail.core.appearance.volume.features import FEATURE_COUNTS
from wormtrail.core.appearance.volume.network import Perceptron
from wormtrail.core.appearance.volume.statistics import StructureStatistics

VOLUME_FEATURES_VERSION = 1


@dataclass(frozen=True, eq=False)
class VolumeModel:
    features_version: int
    statistics: StructureStatistics
    networks: tuple[tuple[Perceptron, ...], ...]
    """An ensemble for each `Stage`."""

    def __post_init__(self) -> None:
        counts = [{len(network.weights[0]) for network in ensemble} for ensemble in self.networks]
        if self.features_version == VOLUME_FEATURES_VERSION and counts != [
            {count} for count in FEATURE_COUNTS
        ]:
            raise ValueError(f"The networks have input sizes {counts}, expected {FEATURE_COUNTS}.")
        networks = [network for ensemble in self.networks for network in ensemble]
        arrays = [array for network in networks for array in (*network.weights, *network.biases)]
        if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in arrays):
            dtypes = sorted({str(array.dtype) for array in arrays})
            raise ValueError(f"weights and biases must be finite float32 values, and have dtypes {dtypes}.")
