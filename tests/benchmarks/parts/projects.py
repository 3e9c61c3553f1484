"""The window: large projects, priors and the worklist."""

from functools import partial

import inputs
import numpy as np
import PIL.Image
from harness import Interface, cache_input, register_benchmark
from parts._window_driver import TimedWindowDriver
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from wormtrail.app.dialogs.results_view import ResultsView
from wormtrail.app.panels.prior.panel import PriorPanel
from wormtrail.app.panels.worklist.panel import WorklistPanel
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.model.outline import Outline, OutlineOrigin, OutlineSource, ReviewStatus
from wormtrail.core.phantoms.structure_names import RIGHT_LUNG
from wormtrail.core.project.records import Place
from wormtrail.core.project.worklist import ReviewStage, find_outline_needing_review

_REVIEWED_FILM_COUNT = 10
_UNIQUE_FILM_COUNT = 4
_VIEWING_TIME_MS = 400


def _add_outline_to_every_case(working_copy):
    structure_id = working_copy.structures.add("Cavity")
    outline = Outline(
        (create_ellipse((100, 90), (20, 15), vertex_count=200),),
        ReviewStatus.PROPOSED,
        OutlineOrigin(OutlineSource.SEGMENTED),
    )
    for case in working_copy.cases.list_all():
        working_copy.outlines.put(structure_id, Place(case.id), outline)


@register_benchmark(Interface.WINDOW, (1000, 10_000), "cases")
def benchmark_many_cases(context, case_count):
    image_directory = inputs.generate_cohort(case_count) / "images"
    with TimedWindowDriver(context) as driver:
        window = driver.window
        driver.time_action("Opening separate images", driver.bind_opening(image_directory))
        for query in ("9", "99", ""):
            driver.time_action("Searching them", partial(window.browser.search_edit.setText, query))
        driver.session.document.apply_edit("Outline", _add_outline_to_every_case)
        driver.wait_until_idle()
        save_project = driver.bind_menu_action("Save the project as…")
        project_path = driver.time_saving("Save as, with an outline on each", "many.wormtrail", save_project)
        driver.time_action("Closing that project", driver.bind_menu_action("New project"))
        driver.time_action("Opening it", driver.bind_opening(project_path))
        for _ in range(5):
            for name, action_text in (
                ("Saving one edit in it", "Smooth outline"),
                ("Undoing one", "Undo"),
                ("Opening its next case", "Next case"),
            ):
                driver.time_action(name, driver.bind_menu_action(action_text), constant_time=True)
        driver.time_action("Its worklist", driver.bind_menu_action("Review in a worklist"))
        sort_combo = window.findChild(WorklistPanel).sort_combo
        driver.time_action("Sorting that by uncertainty", partial(sort_combo.activated.emit, 1))
        accept_case = driver.controllers.worklist.accept_and_advance
        driver.time_action("Accepting a case there", accept_case, constant_time=True)
        driver.trigger_menu_action("Review in a worklist")
        driver.time_action("Deleting its structure", window.structure_panel.delete_action.trigger)
        driver.time_action("Undoing that", driver.bind_menu_action("Undo"))
        driver.time_remaining_menu_actions("in that project")
        driver.time_action("Quitting", window.close)


@register_benchmark(Interface.WINDOW, (100, 1000), "masks")
def benchmark_many_examples(context, mask_count):
    directory = inputs.generate_cohort(mask_count)
    with TimedWindowDriver(context) as driver:
        driver.time_import("masks with their images", directory / "masks", directory / "images")
        driver.time_action("The gallery of their examples", driver.bind_tab_selection("Examples"))
        driver.time_action("Correcting one of them", driver.bind_menu_action("Smooth outline"))
        for file_type in ("XLSX", "CSV"):
            driver.time_action("The results table", driver.bind_menu_action("Results table…"))
            header = driver.window.findChildren(ResultsView)[-1].table_view.header()
            driver.time_action(
                "Sorting it", partial(header.setSortIndicator, 1, Qt.SortOrder.DescendingOrder)
            )
            save_table = driver.bind_dialog_button(f"Save as {file_type}…")
            driver.time_saving(f"Saving it as {file_type}", f"results.{file_type.lower()}", save_table)
        driver.time_export("PNG masks", "all series", "All series")


@register_benchmark(Interface.WINDOW, (3, 30), "examples")
def benchmark_training(context, example_count):
    directory = inputs.generate_cohort(example_count)
    inputs.compile_kernels()
    with TimedWindowDriver(context) as driver:
        driver.time_import("the examples", directory / "masks", directory / "images")
        build_prior = partial(driver.controllers.prior_builder.build_prior, driver.selection.structure_id)
        driver.time_action("Building a prior", build_prior)
        driver.time_action("The Prior tab", driver.bind_tab_selection("Prior"))
        panel = driver.window.findChild(PriorPanel)
        slider = panel.modes_view.sliders[0]
        driver.time_frames("Varying a mode", [partial(slider.setValue, value) for value in range(1, 11)])
        driver.time_action("The shape space", partial(panel.tabs.setCurrentIndex, 1))
        panel.tabs.setCurrentIndex(2)
        driver.time_action("Cross-validation", panel.validation_page.validate_button.click)
        assert panel.validation_page.reliability_label.text()
        driver.time_saving("Exporting the prior", "cavity.prior", panel.export_button.click)
        driver.time_action("Importing it", panel.import_button.click)


@cache_input
def generate_png_films(directory, film_count):
    for index in range(film_count):
        path = directory / f"{index:03}.png"
        if index < _UNIQUE_FILM_COUNT:
            pixels = inputs.resize_phantom(inputs.create_chest_phantom(index), 2000).image.pixels
            PIL.Image.fromarray(pixels.clip(0).astype(np.uint16)).save(path, compress_level=1)
        else:
            path.hardlink_to(directory / f"{index % _UNIQUE_FILM_COUNT:03}.png")


def _time_next_film(driver):
    QTest.qWait(_VIEWING_TIME_MS)
    place, queue = driver.selection.place, driver.controllers.worklist.queue
    driver.wait_until(lambda: queue.compute_state(place.case).stage is not ReviewStage.PENDING)
    if flagged_key := find_outline_needing_review(driver.project, place):
        driver.project.outlines.accept(*flagged_key, as_example=False)
    driver.time_action(
        "From Enter to the worklist's next film",
        driver.press_enter,
        lambda: driver.selection.place != place,
        constant_time=True,
    )


@register_benchmark(Interface.WINDOW, (20, 200), "films")
def benchmark_worklist(context, film_count):
    """Simulate a user who views each 2000 x 2000 film briefly, while the next proposals are computed."""
    film_directory, prior_path = generate_png_films(film_count), inputs.generate_priors() / "lung.prior"
    with TimedWindowDriver(context) as driver:
        driver.assign_prior(RIGHT_LUNG, prior_path)
        driver.open_paths(film_directory)
        driver.bind_tab_selection("Measure")()
        driver.trigger_menu_action("Review in a worklist")
        for _ in range(_REVIEWED_FILM_COUNT):
            _time_next_film(driver)
