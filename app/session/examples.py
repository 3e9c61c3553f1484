"""Naming and opening a training example."""

from wormtrail.app.session.session import Session
from wormtrail.core.project.case_records import format_image_index
from wormtrail.core.project.records import ExampleKey


def format_example_name(session: Session, key: ExampleKey) -> str:
    """Return the example's case name, redacted if necessary, with its slice and phase."""
    case = session.project.cases[key.place.case]
    return session.redactor.format_case_name(case) + format_image_index(case.grid, key.place.image_index)


def open_example(session: Session, key: ExampleKey) -> None:
    """Go to the example's image, or show a warning if its case has been removed."""
    if key.place.case in session.project.cases:
        session.navigator.go_to(key.place)
    else:
        session.notifier.show_warning("The study of the selected example is no longer in the project.")
