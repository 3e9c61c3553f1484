"""The stored names of the prior file. Never change a string or the order: the prior ID hashes both."""

from wormtrail.core.appearance.boundary import BoundaryStage
from wormtrail.core.appearance.deformation import DeformationModel
from wormtrail.core.appearance.model import AppearanceModel
from wormtrail.core.appearance.network import CircularConvNet
from wormtrail.core.appearance.pose import PoseModel, PoseStage
from wormtrail.core.appearance.region import RegionModel
from wormtrail.core.appearance.volume.schema import VOLUME_MODEL_SCHEMAS
from wormtrail.core.model.shape_set import ShapeSet
from wormtrail.core.priors.parameters import EdgeSigns, ShracParameters, TemplateSet, WormParameters
from wormtrail.core.priors.prior import Prior
from wormtrail.core.priors.secondary import SecondaryContourModel
from wormtrail.core.serialization import Schema

PRIOR_SCHEMAS = (
    Schema(
        Prior,
        shapes="shapes",
        templates="templates",
        edge_signs="signs",
        worm="worm",
        shrac="shrac",
        appearance="appearance",
        modalities="modalities",
        volume_model="volume_model",
        secondary_models="secondary_models",
    ).omit_defaults("volume_model", "secondary_models"),
    Schema(
        SecondaryContourModel,
        parent_index="parent_index",
        depth="depth",
        relative_poses="relative_poses",
        shapes="shapes",
        appearance="appearance",
    ),
    Schema(
        ShapeSet,
        points="points",
        cluster_labels="kinds",
        centers="centres",
        radii="radii",
        radii_mm="radii_mm",
    ),
    Schema(
        TemplateSet,
        shapes="shapes",
        cluster_labels="kinds",
        weights="weights",
        biases="biases",
        reference_scores="usual_scores",
    ),
    Schema(EdgeSigns, signed="signed", absolute="absolute"),
    Schema(WormParameters, alpha="alpha", margins="margins"),
    Schema(ShracParameters, image_weight="image_weight", margins="margins"),
    Schema(
        AppearanceModel,
        features_version="features_version",
        start_shapes="placements",
        pose_model="pose",
        coarse_stage="coarse",
        fine_stage="fine",
        deformation_model="deformations",
        region_model="region_model",
        example_error="example_error",
    ).omit_defaults("region_model", "example_error"),
    Schema(RegionModel, band_unit="band_unit", network="network"),
    Schema(PoseModel, stages="stages", classifier_weights="judge"),
    Schema(PoseStage, crop_radius="reach", weights="weights"),
    Schema(BoundaryStage, step_length="step", network="network"),
    Schema(CircularConvNet, weights="weights", biases="biases"),
    Schema(DeformationModel, means="means", covariances="covariances"),
    *VOLUME_MODEL_SCHEMAS,
)
