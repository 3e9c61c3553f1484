"""The two sources of ShRAC's image term: the paper's edge strength, and the learned boundary cost."""

from dataclasses import dataclass

import numpy as np

from wormtrail.core.appearance.boundary import NORMAL_OFFSETS
from wormtrail.core.appearance.contour_batch import ContourBatch
from wormtrail.core.geometry.arrays import Contour, Float32Array
from wormtrail.core.geometry.contour import subdivide_contour
from wormtrail.core.geometry.correspondence import compute_center_and_radius
from wormtrail.core.model.canonical_view import CanonicalView, ImagePatch
from wormtrail.core.priors.kernel_density import CONTROL_POINT_STRIDE
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.auto.prediction import BoundaryPredictor
from wormtrail.core.segment.initialization import Initialization, compute_working_pixel_size
from wormtrail.core.segment.shrac.energy import ImageTerm, compute_edge_field, compute_edge_weights
from wormtrail.core.segment.shrac.settings import ShracSettings

# The extent of the edge field beyond the initial contour.
_BORDER_RADII = 0.8
# Added to each probability, so that one missing boundary point has a bounded cost.
_MIN_PROBABILITY = 0.003
_LEARNED_IMAGE_WEIGHT = 1.0
# The cost of coinciding with an earlier MSDP path at one point, at an image weight of 1.
_EDGE_PATH_PENALTY = 0.3
_LEARNED_PATH_PENALTY = 2.0


@dataclass(frozen=True)
class SearchScale:
    name: str
    steps_per_side: int
    """The number of candidate positions on each side of the contour."""
    max_iterations: int
    """The iteration limit of the refinement."""
    window_sigma: float
    """The standard deviation of the edge filter, in working pixels."""
    search_radius: float
    """The extent of the edge search on each side of the contour, in working pixels."""
    min_search_radii: float = 0.0
    """A lower bound on `search_radius`, in radii. The error of a rough contour scales with its radius."""
    probe_offsets: tuple[int, ...] = (0,)
    """The ascending, symmetric offsets at which the network is evaluated, in its steps."""


WIDE_SCALE = SearchScale("Wide", 14, 30, 2.0, 9.0, 0.45, (-6, 0, 6))
COARSE_SCALE = SearchScale("Coarse", 10, 8, 1.2, 4.0)
MEDIUM_SCALE = SearchScale("Medium", 4, 8, 1.0, 3.0)
FINE_SCALE = SearchScale("Fine", 4, 8, 0.7, 2.0)


class EdgeCost:
    """The edge strength in a region around `initialization`, at the working resolution."""

    scales = (COARSE_SCALE, FINE_SCALE)

    def __init__(
        self, view: CanonicalView, prior: Prior, initialization: Initialization, settings: ShracSettings
    ) -> None:
        contour = initialization.contour
        border = _BORDER_RADII * float(compute_center_and_radius(contour)[1])
        step = compute_working_pixel_size(prior, initialization)
        self.patch = view.extract_patch(contour.min(axis=0) - border, contour.max(axis=0) + border, step)
        image_weight = prior.shrac.image_weight if settings.image_weight is None else settings.image_weight
        self.path_penalty = _EDGE_PATH_PENALTY * image_weight
        self._weights = [
            image_weight * compute_edge_weights(signs, settings.polarity) for signs in prior.edge_signs
        ]
        self._fields_by_sigma: dict[float, Float32Array] = {}

    def build_term(self, points: Contour, cluster: int, scale: SearchScale) -> tuple[ImageTerm, float]:
        """Return the image term for the control `points`, and the search radius in working pixels."""
        sigma = scale.window_sigma
        if sigma not in self._fields_by_sigma:
            self._fields_by_sigma[sigma] = compute_edge_field(self.patch.pixels, sigma)
        radius = max(
            scale.search_radius, scale.min_search_radii * float(compute_center_and_radius(points)[1])
        )
        return ImageTerm.from_edges(self._fields_by_sigma[sigma], self._weights[cluster]), radius


class LearnedCost:
    """The negative log-probability of the boundary along each normal, from the networks of `predictor`."""

    scales = (COARSE_SCALE, MEDIUM_SCALE, FINE_SCALE)

    def __init__(
        self,
        predictor: BoundaryPredictor,
        prior: Prior,
        initialization: Initialization,
        settings: ShracSettings,
    ) -> None:
        self._predictor = predictor
        # The networks read their own pyramid, so this patch only defines the working pixels.
        self.patch = ImagePatch(
            np.empty((0, 0), np.float32), np.zeros(2), compute_working_pixel_size(prior, initialization)
        )
        self._image_weight = _LEARNED_IMAGE_WEIGHT if settings.image_weight is None else settings.image_weight
        self.path_penalty = _LEARNED_PATH_PENALTY * self._image_weight

    def build_term(self, points: Contour, cluster: int, scale: SearchScale) -> tuple[ImageTerm, float]:
        """Return the image term around the control `points`, and its extent in working pixels."""
        appearance, is_fine = self._predictor.appearance, scale is FINE_SCALE
        stage, stride = (
            (appearance.fine_stage, CONTROL_POINT_STRIDE) if is_fine else (appearance.coarse_stage, 1)
        )
        contours = ContourBatch(
            self.patch.to_canonical(subdivide_contour(points) if is_fine else points)[None]
        )
        step_length = stage.step_length * float(contours.radii[0])
        steps, shifts = step_length * contours.normals[0], scale.probe_offsets
        if any(shifts):
            contours = ContourBatch(contours.points + np.multiply.outer(shifts, steps))
        outputs = stage.predict_probabilities(self._predictor.images, contours)[:, ::stride]
        probabilities = np.full((len(points), len(NORMAL_OFFSETS) + 2 * shifts[-1]), _MIN_PROBABILITY)
        for shift, output in zip(shifts, outputs, strict=True):
            start = shift - shifts[0]
            probabilities[:, start : start + len(NORMAL_OFFSETS)] += output[:, :-1] / len(shifts)
        term = ImageTerm.from_profiles(
            points, steps[::stride] / self.patch.step, -self._image_weight * np.log(probabilities)
        )
        return term, (probabilities.shape[1] // 2) * step_length / self.patch.step
