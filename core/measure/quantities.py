"""Reported measurements, with their units, calibration basis and review state."""

from collections.abc import Iterable
from dataclasses import dataclass

from wormtrail.core.model.image import LengthBasis
from wormtrail.core.model.outline import Outline, ReviewStatus

_BASIS_DESCRIPTIONS = {
    LengthBasis.PATIENT: "in the patient",
    LengthBasis.DETECTOR: "at the detector, so magnified",
    LengthBasis.USER: "with a manual calibration",
    LengthBasis.PIXELS: "in pixels, with no calibration",
}


@dataclass(frozen=True)
class Quantity:
    key: str
    """The column name in the results table, without the unit suffix."""
    title: str
    value: float
    unit: str = ""
    decimals: int = 1

    @property
    def text(self) -> str:
        # The thousands separator is a narrow space, because a comma is the decimal mark in many locales.
        digits = f"{self.value:z,.{self.decimals}f}".replace(",", "\N{NARROW NO-BREAK SPACE}")
        return f"{digits} {self.unit}".rstrip()


@dataclass(frozen=True)
class MeasurementGroup:
    """Quantities that are derived from the same outlines. Index it by `Quantity.key` to get a value."""

    title: str
    quantities: tuple[Quantity, ...] = ()
    basis: LengthBasis | None = None
    provisional: bool = False
    """Whether any of the outlines has not been accepted."""
    notes: tuple[str, ...] = ()
    """The method and its caveats. Like `unavailable_reason`, they are values in the results table."""
    unavailable_reason: str = ""
    """The reason that `quantities` is empty."""

    def __getitem__(self, key: str) -> float:
        return {quantity.key: quantity.value for quantity in self.quantities}[key]

    @property
    def basis_text(self) -> str:
        return f"Measured {_BASIS_DESCRIPTIONS[self.basis]}." if self.basis else ""


def has_unreviewed_outlines(outlines: Iterable[Outline]) -> bool:
    return any(outline.status is not ReviewStatus.ACCEPTED for outline in outlines)


def split_into_ranges(indices: Iterable[int]) -> list[range]:
    """Return the maximal runs of consecutive `indices`, in increasing order."""
    unique_indices = set(indices)
    starts = sorted(index for index in unique_indices if index - 1 not in unique_indices)
    stops = sorted(index + 1 for index in unique_indices if index + 1 not in unique_indices)
    return list(map(range, starts, stops, strict=True))


def format_index_ranges(noun: str, indices: Iterable[int]) -> str:
    """Format 0-based `indices` as 1-based ranges, as the window numbers them: "slices 2 to 4, 7"."""
    runs = split_into_ranges(indices)
    texts = (f"{run.stop}" if len(run) == 1 else f"{run.start + 1} to {run.stop}" for run in runs)
    label = f"{noun}s" if sum(map(len, runs)) > 1 else noun
    return f"{label} {', '.join(texts)}"
