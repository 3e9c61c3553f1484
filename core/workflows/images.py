"""Loading an image of a project. These functions are safe in any thread."""

from contextlib import suppress
from dataclasses import dataclass

from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.image import Image
from wormtrail.core.model.series import Series
from wormtrail.core.project.project import Project
from wormtrail.core.project.records import Place


@dataclass(frozen=True, eq=False)
class LoadedImage:
    """The result of loading `place`: either `image` or `error`."""

    place: Place
    series: Series
    image: Image | None
    error: WormtrailError | None = None


def load_image(project: Project, place: Place) -> LoadedImage:
    series = project.cases.load_identified_series(place.case)
    try:
        return LoadedImage(place, series, series.image(*place.image_index))
    except WormtrailError as error:
        return LoadedImage(place, series, None, error)


def preload_image(project: Project, place: Place) -> LoadedImage:
    """Load the image, and also cache the content hash that storing its first outline will need."""
    series = project.cases.get_stored_series(place.case)
    with suppress(WormtrailError):
        _ = series.load_image(series.get_image_info(*place.image_index).reference).identity
    return load_image(project, place)


def get_middle_place(project: Project, case_id: str) -> Place:
    """Return the first phase of the case's middle slice."""
    return Place(case_id, (len(project.cases[case_id].grid) - 1) // 2)
