"""The text that a batch segmentation's resume keys hash.

Every string here is part of the journal's format, including those that resemble a name in the code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import override

from wormtrail.core.io.annotations.export import ExportFormat
from wormtrail.core.io.tables.cases import ClickRecord
from wormtrail.core.model.image import LengthBasis, Spacing
from wormtrail.core.segment.settings import BoundaryCost, Settings
from wormtrail.core.workflows.batch_segmentation.targets import BatchTarget, ClickOptions

_BASIS_TAGS = {
    LengthBasis.PATIENT: "PATIENT",
    LengthBasis.DETECTOR: "DETECTOR",
    LengthBasis.USER: "READER",
    LengthBasis.PIXELS: "PIXELS",
}


def encode_config_inputs(
    version: str, targets: Sequence[BatchTarget], output_format: ExportFormat, propagate: bool
) -> bytes:
    """Return the inputs of the resume key that all cases share."""
    target_inputs = [
        (
            target.name,
            target.prior_id,
            _format_settings(target.settings),
            target.requires_click,
            *_format_click_options(target.click_options),
        )
        for target in targets
    ]
    return repr((version, target_inputs, _format_enum("Format", output_format), propagate)).encode()


def encode_case_inputs(
    config_digest: str, clicks: Sequence[ClickRecord], spacing: Spacing | None, image_count: int
) -> bytes:
    """Return the inputs of one case's resume key, except the content of its files."""
    click_inputs = tuple(map(_format_click, clicks))
    return repr((config_digest, click_inputs, spacing and _format_spacing(spacing), image_count)).encode()


@dataclass(frozen=True)
class _Verbatim:
    """Text that `repr` returns without quotes."""

    text: str

    @override
    def __repr__(self) -> str:
        return self.text


def _format_record(tag: str, values: Mapping[str, object]) -> _Verbatim:
    return _Verbatim(f"{tag}({', '.join(f'{key}={value!r}' for key, value in values.items())})")


def _format_enum(tag: str, member: StrEnum, member_tag: str | None = None) -> _Verbatim:
    """Format `member` like the `repr` of an enum. `member_tag` defaults to its value in upper case."""
    return _Verbatim(f"<{tag}.{member_tag or member.value.upper().replace('-', '_')}: {member.value!r}>")


def _format_settings(settings: Settings) -> _Verbatim:
    worm, shrac = settings.worm, settings.shrac
    worm_values = {
        "alpha": worm.alpha,
        "body_length": worm.body_length,
        "stiffness_on_edges": worm.stiffness_on_edges,
        "stiffness_in_gaps": worm.stiffness_in_gaps,
        "trail_weight": worm.trail_weight,
        "edge_weight": worm.edge_weight,
    }
    shrac_values = {
        "search": _format_enum("Search", shrac.search),
        "direction": shrac.direction,
        "candidates": shrac.candidates,
        "image_weight": shrac.image_weight,
        "polarity": _format_enum("Polarity", shrac.polarity),
        "start_shape": _format_enum("StartShape", shrac.start_shape),
        "varied_steps": shrac.varied_steps,
        "orientation_pruning": shrac.orientation_pruning,
        "cluster_pruning": shrac.cluster_pruning,
        "iqn": shrac.iqn,
    }
    values = {
        "method": _format_enum("Method", settings.method),
        "worm": _format_record("WormSettings", worm_values),
        "shrac": _format_record("ShracSettings", shrac_values),
    }
    # The default is omitted, so that existing keys stay valid.
    if settings.boundary_cost is not BoundaryCost.LEARNED:
        values["boundary_cost"] = _format_enum("BoundaryCost", settings.boundary_cost)
    return _format_record("Settings", values)


def _format_click_options(options: ClickOptions) -> tuple[object, ...]:
    """Return no values for the defaults, so that those keep their resume key."""
    if options == ClickOptions():
        return ()
    return options.radii, options.inside_points, options.outside_points, options.candidate_index


def _format_click(click: ClickRecord) -> _Verbatim:
    values = {"point": click.point, "slice": click.slice, "phase": click.phase, "structure": click.structure}
    return _format_record("Click", values)


def _format_spacing(spacing: Spacing) -> _Verbatim:
    values = {
        "between_rows": spacing.between_rows,
        "between_columns": spacing.between_columns,
        "basis": _format_enum("Basis", spacing.basis, _BASIS_TAGS[spacing.basis]),
    }
    return _format_record("Spacing", values)
