"""The prior: all models learned from the examples of one structure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import UNSET, UnsetType

from wormtrail.core.appearance.model import AppearanceModel
from wormtrail.core.appearance.volume.model import VOLUME_FEATURES_VERSION, VolumeModel
from wormtrail.core.geometry.arrays import FloatArray
from wormtrail.core.geometry.contour import compute_normals
from wormtrail.core.geometry.correspondence import LANDMARK_COUNT
from wormtrail.core.model.shape_set import ShapeSet
from wormtrail.core.priors.implicit import ImplicitShapeModel
from wormtrail.core.priors.kernel_density import KernelDensityModel, fit_kernel_density
from wormtrail.core.priors.parameters import EdgeSigns, ShracParameters, TemplateSet, WormParameters
from wormtrail.core.priors.secondary import SecondaryContourModel
from wormtrail.core.priors.shape_space import ShapeSpace


@dataclass(frozen=True, eq=False)
class Prior:
    """The fields are stored in the prior file. The models derived from `shapes` are computed lazily."""

    shapes: ShapeSet
    templates: TemplateSet
    edge_signs: tuple[EdgeSigns, ...]
    """The edge signs of each shape cluster."""
    worm: WormParameters
    shrac: ShracParameters
    appearance: AppearanceModel | None = None
    modalities: tuple[str, ...] | UnsetType = UNSET
    """The examples' modalities. UNSET if the file lacks the field, so that its prior ID does not change."""
    volume_model: VolumeModel | None = None
    """The 3D model, or None unless the examples are labeled volumes."""
    secondary_models: tuple[SecondaryContourModel, ...] = ()
    """The models of holes and secondary components. The other 2D models describe the main outer boundary."""

    def __post_init__(self) -> None:
        clusters = list(range(len(self.edge_signs)))
        for component in (self.shapes, self.templates):
            if (labels := np.unique(component.cluster_labels).tolist()) != clusters:
                raise ValueError(f"cluster_labels {labels} disagree with {len(clusters)} sets of edge signs")
        expected_shape = (len(clusters), LANDMARK_COUNT)
        for margins in (self.worm.margins, self.shrac.margins):
            if margins.shape != expected_shape:
                raise ValueError(f"margins has shape {margins.shape}, expected {expected_shape}")
        depths = [0]
        for model in self.secondary_models:
            is_part = (model.parent_index, model.depth) == (0, 0)
            is_nested = (
                0 <= model.parent_index < len(depths) and model.depth == depths[model.parent_index] + 1
            )
            if not (is_part or is_nested):
                raise ValueError(f"parent_index {model.parent_index} is invalid at depth {model.depth}")
            if self.appearance and not model.appearance:
                raise ValueError(f"secondary contour {len(depths)} has no appearance model")
            depths.append(model.depth)

    @property
    def usable_volume_model(self) -> VolumeModel | None:
        """`volume_model`, or None if its feature version is unsupported. The 2D models remain usable."""
        model = self.volume_model
        return model if model and model.features_version == VOLUME_FEATURES_VERSION else None

    @cached_property
    def mean_shapes(self) -> FloatArray:
        """(clusters, LANDMARK_COUNT, 2), normalized."""
        return self.shapes.compute_cluster_means()

    @cached_property
    def normal_deviations(self) -> FloatArray:
        """(clusters, LANDMARK_COUNT): the examples' standard deviation along the normal, in radii."""
        pairs = zip(self._group_shapes_by_cluster(), compute_normals(self.mean_shapes), strict=True)
        return np.array([(points * normals).sum(axis=-1).std(axis=0) for points, normals in pairs])

    @cached_property
    def implicit_models(self) -> tuple[ImplicitShapeModel, ...]:
        """The worm's model for each cluster. A single linear model would blend the clusters."""
        return tuple(map(ImplicitShapeModel.from_shapes, self._group_shapes_by_cluster()))

    @cached_property
    def kernel_model(self) -> KernelDensityModel:
        """ShRAC's model of all clusters."""
        return fit_kernel_density(self.shapes.points)

    @cached_property
    def shape_space(self) -> ShapeSpace:
        return ShapeSpace(self.shapes, self.kernel_model)

    def _group_shapes_by_cluster(self) -> list[FloatArray]:
        return [
            self.shapes.points[self.shapes.cluster_labels == cluster]
            for cluster in range(len(self.edge_signs))
        ]
