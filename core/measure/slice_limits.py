"""The basal and apical limits that the user sets on a ventricle."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SliceLimits:
    """The inclusive slice indices of a ventricle's two ends. None means that the outlines define the end."""

    first: int | None = None
    last: int | None = None

    def __contains__(self, slice_index: int) -> bool:
        return (self.first is None or self.first <= slice_index) and (
            self.last is None or slice_index <= self.last
        )


@dataclass(frozen=True)
class VentricleLimits:
    """The limits at end-diastole and at end-systole, which differ because the base descends."""

    diastole: SliceLimits = SliceLimits()
    systole: SliceLimits = SliceLimits()

    @property
    def is_set(self) -> bool:
        return self != NO_LIMITS


NO_LIMITS = VentricleLimits()
