"""The structures that a batch segments, and their assignment to the structure names of clicks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.geometry.arrays import Point
from wormtrail.core.io.annotations.conversion import deduplicate_names
from wormtrail.core.io.tables.cases import ClickRecord
from wormtrail.core.messages import Message
from wormtrail.core.model.outline import Method
from wormtrail.core.priors.file import compute_prior_id, load_prior
from wormtrail.core.priors.prior import Prior
from wormtrail.core.priors.snapshot import PriorSnapshot
from wormtrail.core.segment.methods import resolve_method
from wormtrail.core.segment.settings import Settings
from wormtrail.core.workflows.cohort import DEFAULT_STRUCTURE_NAME, MessageCallback


@dataclass(frozen=True)
class ClickOptions:
    """Additional input for every click on a structure without a prior. Lengths and points are in pixels."""

    radii: Point | None = None
    """The horizontal and vertical radius of an initial ellipse that is centered on the click."""
    inside_points: tuple[Point, ...] = ()
    outside_points: tuple[Point, ...] = ()
    candidate_index: int = 0


@dataclass(frozen=True, eq=False)
class BatchTarget:
    """A structure to segment."""

    name: str
    prior: Prior | None
    settings: Settings
    requires_click: bool = False
    """Whether to skip the cases that have no click for this structure."""
    click_options: ClickOptions = field(default_factory=ClickOptions)

    @cached_property
    def prior_id(self) -> str | None:
        return compute_prior_id(self.prior) if self.prior else None

    @property
    def method(self) -> Method:
        """The method that will run, which differs from the setting if the prior does not support auto."""
        return resolve_method(self.settings.method, self.prior)

    def create_snapshot(self) -> PriorSnapshot:
        return PriorSnapshot(lambda: self.prior, self.prior_id)


def load_targets(prior_paths: Sequence[Path], settings: Sequence[Settings]) -> list[BatchTarget]:
    """Return a target for each prior file, named after the file, with the corresponding item of `settings`.

    If `prior_paths` is empty, return one target that has no prior and uses `settings[0]`.
    """
    if not prior_paths:
        return [BatchTarget(DEFAULT_STRUCTURE_NAME, None, settings[0])]
    names = deduplicate_names(path.stem for path in prior_paths)
    return list(map(BatchTarget, names, map(load_prior, prior_paths), settings, strict=True))


def match_targets_to_clicks(
    targets: Sequence[BatchTarget], clicks: Iterable[ClickRecord], on_warning: MessageCallback
) -> tuple[BatchTarget, ...]:
    """Check that the clicks' structure names, compared case-insensitively, select among `targets`.

    A single target that no click names is copied for each name, so one prior can segment both lungs.
    """
    clicked_names = {click.structure.casefold(): click.structure for click in clicks if click.structure}
    target_keys = {target.name.casefold() for target in targets}
    if len(targets) == 1 and clicked_names and target_keys.isdisjoint(clicked_names):
        return tuple(
            replace(targets[0], name=name, requires_click=len(clicked_names) > 1)
            for name in sorted(clicked_names.values())
        )
    if unknown_names := [name for key, name in clicked_names.items() if key not in target_keys]:
        target_names = ", ".join(target.name for target in targets)
        if len(targets) > 1:
            raise WormtrailError(
                t'A click has structure "{unknown_names[0]}", but the priors are named {target_names}.'
            )
        on_warning(Message(t"Only the clicks for the structure {target_names} are used."))
    return tuple(targets)
