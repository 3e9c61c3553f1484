"""A reference to one version of a prior. It imports no numba, so the GUI thread can create it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wormtrail.core.priors.prior import Prior


@dataclass(frozen=True, eq=False)
class PriorSnapshot:
    """`load` returns the prior that `id` identifies, in any thread and even after a rebuild."""

    load: Callable[[], Prior | None]
    id: str | None = None
    """Recorded in the origin of each result."""
