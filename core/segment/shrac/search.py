"""The coarse-to-fine search of Fig. 3: propose candidates by MSDP, refine each, and keep the best."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from wormtrail.core.geometry.arrays import Contour, FloatArray, IntArray
from wormtrail.core.geometry.contour import contains_point_batch, get_next_vertices
from wormtrail.core.geometry.correspondence import compute_center_and_radius, match_landmarks
from wormtrail.core.priors.kernel_density import select_control_points
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.initialization import Initialization
from wormtrail.core.segment.run import SegmentationStep
from wormtrail.core.segment.shrac.costs import WIDE_SCALE, EdgeCost, LearnedCost, SearchScale
from wormtrail.core.segment.shrac.energy import ImageTerm
from wormtrail.core.segment.shrac.msdp import find_best_closed_paths, find_distinct_closed_paths
from wormtrail.core.segment.shrac.refinement import refine_contour
from wormtrail.core.segment.shrac.search_space import build_search_grid, compute_transition_costs
from wormtrail.core.segment.shrac.settings import ShracSettings

# The sizes of the mean shapes that accompany a rough contour, relative to its radius.
_MEAN_SCALE_FACTORS = (1.0, 1.35)
# The number of starts that continue into each wide round after the first.
_BEAM_WIDTHS = (4, 2, 2)
_REFINEMENT_FRAME_COUNT = 8


@dataclass(frozen=True, eq=False)
class ShracCandidate:
    iterates: FloatArray
    """(iterates, points, 2): the control points initially and after each iteration, in working pixels."""
    energies: FloatArray
    cluster: int

    @property
    def points(self) -> Contour:
        return self.iterates[-1]


@dataclass(frozen=True, eq=False)
class _SearchRound:
    scale: SearchScale
    initial_points: Contour
    grid: FloatArray | None
    candidates: list[ShracCandidate]
    """The refined candidates, best first."""

    @property
    def best(self) -> ShracCandidate:
        return self.candidates[0]


class ShracSearch:
    """The search over one `cost`. `click` is in canonical coordinates."""

    def __init__(
        self,
        cost: EdgeCost | LearnedCost,
        prior: Prior,
        settings: ShracSettings,
        click: FloatArray | None = None,
    ) -> None:
        self._cost = cost
        self._patch = cost.patch
        self._prior = prior
        self._settings = settings
        self._click = None if click is None else cost.patch.from_canonical(click)

    def run(
        self, initialization: Initialization, emit_steps: bool
    ) -> Generator[SegmentationStep, None, list[list[ShracCandidate]]]:
        """Return the refined candidates of each round, best first."""
        contour = self._patch.from_canonical(initialization.contour)
        points, cluster, rounds = select_control_points(contour), initialization.cluster, list[_SearchRound]()
        if initialization.is_approximate:
            rounds = self._run_wide_search(contour)
            points, cluster = rounds[-1].best.points, rounds[-1].best.cluster
        for scale in self._cost.scales:
            rounds.append(self._run_round(points, cluster, scale))
            points = rounds[-1].best.points
        if emit_steps:
            for search_round in rounds:
                yield from self._iter_steps(search_round)
        return [search_round.candidates for search_round in rounds]

    def _run_wide_search(self, contour: Contour) -> list[_SearchRound]:
        """Return the wide rounds that lead to the lowest energy, by a beam search from a rough `contour`.

        The contour does not indicate its cluster, so every cluster contributes starts.
        """
        center, radius = compute_center_and_radius(contour)
        scale_factors = () if self._settings.iqn else _MEAN_SCALE_FACTORS
        beam = [
            [self._run_round(select_control_points(start), cluster, WIDE_SCALE)]
            for cluster, mean in enumerate(self._prior.mean_shapes)
            for start in (
                match_landmarks(contour, mean),
                *(mean * radius * factor + center for factor in scale_factors),
            )
        ]
        for beam_width in _BEAM_WIDTHS:
            ranking = self._rank_candidates([rounds[-1].best for rounds in beam])
            beam = [beam[index] for index in ranking[:beam_width]]
            for rounds in beam:
                best = rounds[-1].best
                points = self._match_control_points(best.points, best.cluster)
                rounds.append(self._run_round(points, best.cluster, WIDE_SCALE))
        return beam[self._rank_candidates([rounds[-1].best for rounds in beam])[0]]

    def _match_control_points(self, contour: Contour, cluster: int) -> Contour:
        return select_control_points(match_landmarks(contour, self._prior.mean_shapes[cluster]))

    def _run_round(self, points: Contour, cluster: int, scale: SearchScale) -> _SearchRound:
        """Refine the MSDP paths around `points`, and `points` itself so that the energy cannot rise."""
        term, search_radius = self._cost.build_term(points, cluster, scale)
        grid, contours = None, []
        if not self._settings.iqn:
            deviations = select_control_points(self._prior.normal_deviations[cluster, :, None])[:, 0]
            grid = build_search_grid(points, search_radius, scale.steps_per_side, deviations, self._settings)
            contours = list(self._propose_contours(term, grid))
        # A long search line displaces its point along the boundary, so the correspondence is restored. The
        # learned cost is exempt, because it has a separate profile for each point.
        if scale is WIDE_SCALE and isinstance(self._cost, EdgeCost):
            contours = [self._match_control_points(contour, cluster) for contour in contours]
        candidates = []
        for contour in (*contours, points):
            iterates, energies = refine_contour(self._prior.kernel_model, term, contour, scale.max_iterations)
            candidates.append(ShracCandidate(iterates, energies, cluster))
        return _SearchRound(
            scale, points, grid, [candidates[index] for index in self._rank_candidates(candidates)]
        )

    def _propose_contours(self, term: ImageTerm, grid: FloatArray) -> FloatArray:
        """Return the (paths, points, 2) contours through `grid` with the lowest image energy."""
        settings = self._settings
        costs = compute_transition_costs(term, grid, settings)
        if settings.cluster_pruning:
            paths = find_distinct_closed_paths(costs, settings.candidates, self._cost.path_penalty)
        else:
            paths = find_best_closed_paths(costs, settings.candidates)[0]
        return grid[np.arange(len(grid)), paths]

    def _rank_candidates(self, candidates: list[ShracCandidate]) -> IntArray:
        """Return the indices of `candidates` in order of energy.

        A candidate that excludes the click or is inverted ranks after all others.
        """
        contours = np.array([candidate.points for candidate in candidates])
        next_vertices = get_next_vertices(contours)
        cross_products = contours[..., 0] * next_vertices[..., 1] - contours[..., 1] * next_vertices[..., 0]
        is_valid = cross_products.sum(axis=1) > 0
        if self._click is not None:
            is_valid &= contains_point_batch(contours, self._click)
        return np.lexsort(([candidate.energies[-1] for candidate in candidates], ~is_valid))

    def _iter_steps(self, search_round: _SearchRound) -> Iterator[SegmentationStep]:
        name, grid, candidates = search_round.scale.name, search_round.grid, search_round.candidates
        if grid is not None:
            grid_step = SegmentationStep(
                f"{name} search space", shape_estimate=(search_round.initial_points,), search_grid=grid
            )
            yield grid_step.apply_transform(self._patch.to_canonical)
            yield self._create_step(f"{name} candidates (image energy)", candidates, 0, grid=grid)
        last_iteration = max(len(candidate.iterates) for candidate in candidates) - 1
        for iteration in np.unique(
            np.linspace(0, last_iteration, _REFINEMENT_FRAME_COUNT).round().astype(int)
        ):
            yield self._create_step(f"{name} refinement (shape and image energy)", candidates, iteration)
        yield self._create_step(f"Best {name.lower()} candidate", candidates, last_iteration, best_index=0)

    def _create_step(
        self,
        caption: str,
        candidates: list[ShracCandidate],
        iteration: int,
        grid: FloatArray | None = None,
        best_index: int | None = None,
    ) -> SegmentationStep:
        iterate_indices = [
            (candidate, min(iteration, len(candidate.iterates) - 1)) for candidate in candidates
        ]
        contours = np.array([candidate.iterates[index] for candidate, index in iterate_indices])
        return SegmentationStep(
            caption,
            search_grid=grid,
            candidates=tuple(contours),
            energies=tuple(float(candidate.energies[index]) for candidate, index in iterate_indices),
            best_index=best_index,
            shape_positions=self._prior.shape_space.project_control_points(contours),
        ).apply_transform(self._patch.to_canonical)
