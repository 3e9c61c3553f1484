"""The window: viewing, drawing, segmenting and measuring.

Each action is timed until its tasks have finished and the 1920 x 1080 window is repainted.
"""

from functools import partial

import inputs
import numpy as np
from harness import Interface, register_benchmark
from parts._window_driver import TimedWindowDriver
from PySide6.QtCore import Qt

from wormtrail.app.controllers.playback import DEFAULT_DURATION_SECONDS
from wormtrail.core.geometry.contour import compute_centroid, resample_contour
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM, HEART, RIGHT_LUNG
from wormtrail.core.project.records import Place

FRAME_COUNT = 30
FILM_SIDES_PX = (950, 3000)
CINE_GRIDS = {48: (8, 6), 480: (16, 30)}
"""(slice count, phase count) by image count."""
FORMAT_TITLES = {
    "seg": "DICOM SEG",
    "rtstruct": "DICOM RTSTRUCT",
    "nifti": "NIfTI masks",
    "png": "PNG masks",
    "json": "JSON contours",
}


def _time_first_image(driver, name, *paths):
    driver.time_action(name, driver.bind_opening(*paths), lambda: driver.selection.image)


def _time_report(driver, label):
    driver.time_action(f"The report, {label}", driver.bind_menu_action("Report…"))
    driver.time_saving(f"Saving the report, {label}", "report.pdf", driver.bind_dialog_button("Save as PDF…"))


@register_benchmark(Interface.WINDOW, (100, 1000), "slices")
def benchmark_ct(context, slice_count):
    directory = inputs.generate_ct(slice_count)
    with TimedWindowDriver(context) as driver:
        _time_first_image(driver, "From choosing a CT to its first image", directory)
        driver.navigator.scroll_to(0)
        scroll_forward = partial(driver.navigator.scroll_by, slice_count // FRAME_COUNT)
        driver.time_frames("Scrolling it", [scroll_forward] * FRAME_COUNT)


@register_benchmark(Interface.WINDOW, (20, 200), "slices")
def benchmark_organs(context, slice_count):
    """Import, export, measure and interpolate two organs on every slice of a CT."""
    ct_directory = inputs.generate_ct(slice_count)
    outline_directories = {name: inputs.generate_ct_outlines(slice_count, name) for name in FORMAT_TITLES}
    with TimedWindowDriver(context) as driver:
        driver.open_paths(ct_directory)
        for export_format, title in FORMAT_TITLES.items():
            driver.time_import(title, outline_directories[export_format])
            if export_format != "json":
                driver.time_action("Undoing an import", driver.bind_menu_action("Undo"))
        for title in FORMAT_TITLES.values():
            driver.time_export(title, "two organs")
        driver.time_action("Measuring an organ's volume", driver.bind_tab_selection("Measure"))
        driver.time_action("The reformats", driver.bind_menu_action("MPR and 3D"))
        scroll_actions = [partial(driver.navigator.scroll_by, slice_delta) for slice_delta in (1, -1)]
        driver.time_frames("Scrolling with both visible", scroll_actions * (FRAME_COUNT // 2))
        structure_id, case_id = driver.selection.structure_id, driver.selection.case_id
        with driver.project.step("Delete outlines"):
            for slice_index in range(slice_count - 1):
                if slice_index % 10:
                    driver.project.outlines.delete(structure_id, Place(case_id, slice_index))
        driver.wait_until_idle()
        interpolate_outlines = driver.bind_menu_action("Interpolate between outlines")
        driver.time_action("Interpolating nine slices in ten", interpolate_outlines)
        _time_report(driver, "of a CT")


def _time_viewing_tools(driver, side_px):
    points = np.linspace((0.5 * side_px, 0.5 * side_px), (0.6 * side_px, 0.3 * side_px), FRAME_COUNT)
    for name, button in (
        ("Windowing a film", Qt.MouseButton.LeftButton),
        ("Zooming it", Qt.MouseButton.RightButton),
        ("Panning it", Qt.MouseButton.MiddleButton),
    ):
        release_button = driver.time_drag(name, points, button)
        release_button()
    driver.trigger_menu_action("Reset the view")
    driver.select_tool("Ruler")
    release_button = driver.time_drag("A frame of the ruler", points)
    release_button()


def _time_tool_drag(driver, tool_name, points):
    """Select the tool and time a drag through `points`. Return a callable that releases the button."""
    driver.select_tool(tool_name)
    return driver.time_drag(f"A frame of the tool {tool_name}", points)


def _time_drawing_tools(driver, lung):
    for tool_name in ("Spline", "Polygon", "Live wire"):
        driver.select_tool(tool_name)
        (move_to_start,) = driver.bind_mouse_moves(lung[:1])
        move_to_start()
        driver.wait_until_idle()
        for segment in np.array_split(lung[::12], 6):
            driver.click_at(segment[0])
            driver.time_frames(f"A frame of the tool {tool_name}", driver.bind_mouse_moves(segment[1:]))
        driver.time_action("Saving a drawn outline as an example", driver.press_enter)
        driver.time_action("Undoing it", driver.bind_menu_action("Undo"))
    release_button = _time_tool_drag(driver, "Ellipse", np.linspace(lung[0], lung[0] + 50, FRAME_COUNT))
    release_button()
    driver.time_action("Saving a small outline, whose example keeps every pixel", driver.press_enter)
    driver.trigger_menu_action("Undo")
    release_button = _time_tool_drag(driver, "Freehand", lung[::10])
    driver.time_action("Saving a drawn outline as an example", release_button)


def _time_editing_tools(driver, lung):
    center = compute_centroid(lung)
    inner_contour = center + 0.9 * (lung - center)
    strokes = {
        "Adjust": np.linspace(lung[100], lung[100] * 1.1, FRAME_COUNT),
        "Push": np.vstack((inner_contour[100], lung[100:130])),
        "Redraw": np.vstack((lung[200], inner_contour[205:235], lung[240])),
    }
    for tool_name, stroke in strokes.items():
        release_button = _time_tool_drag(driver, tool_name, stroke)
        driver.time_action("Saving a corrected outline", release_button)
        assert driver.selection.outline.edited
        driver.trigger_menu_action("Undo")


def _time_segmentation(driver, lung):
    playback = driver.controllers.playback

    def is_search_finished():
        return not driver.controllers.segmentation.is_busy

    driver.select_tool("Segment")
    for method_title in ("Worm", "ShRAC", "Auto"):
        driver.window.segmentation_panel.method_combo.setCurrentText(method_title)
        for click_index in range(5):
            driver.time_action(
                f"From a click to its outline, by {method_title}",
                partial(driver.click_at, compute_centroid(lung) + 4 * click_index),
                is_search_finished,
                constant_time=True,
            )
            driver.wait_until_idle()
    playback.duration_seconds = DEFAULT_DURATION_SECONDS
    driver.time_action("Playing a search", playback.play, is_search_finished)
    playback.duration_seconds = 0
    driver.time_action("The search as a GIF", driver.bind_menu_action("Save the search as a GIF…"))
    driver.time_saving("Saving that GIF", "search.gif", driver.visible_dialog.save_button.click)
    driver.select_tool("Correct")
    for point in lung[::100]:
        driver.time_action("A correcting click", partial(driver.click_at, point), constant_time=True)
    driver.time_action(
        "Accepting an outline as an example", driver.bind_menu_action("Accept despite warning")
    )


@register_benchmark(Interface.WINDOW, [side_px**2 for side_px in FILM_SIDES_PX], "pixels")
def benchmark_film(context, pixel_count):
    side_px = round(pixel_count**0.5)
    directory, prior_path = inputs.generate_film(side_px), inputs.generate_priors() / "lung.prior"
    ground_truth = inputs.resize_phantom(inputs.create_chest_phantom(0), side_px).ground_truth
    lung = resample_contour(ground_truth.pop(RIGHT_LUNG), 500)
    with TimedWindowDriver(context) as driver:
        _time_first_image(driver, "From choosing a film to its image", directory)
        driver.wait_until_idle()
        _time_viewing_tools(driver, side_px)
        _time_drawing_tools(driver, lung)
        _time_editing_tools(driver, lung)
        driver.project.structures.remove(driver.selection.structure_id)
        driver.assign_prior(RIGHT_LUNG, prior_path)
        _time_segmentation(driver, lung)
        for name, contour in ground_truth.items():
            driver.project.outlines.draw(
                driver.project.structures.add(name), driver.selection.place, [contour]
            )
        driver.wait_until_idle()
        driver.time_action("Measuring a film", driver.bind_tab_selection("Measure"))
        heart = ground_truth[HEART]
        rightmost_point = heart[heart[:, 0].argmax()]
        points = np.linspace(rightmost_point, rightmost_point * 1.05, FRAME_COUNT)
        release_button = _time_tool_drag(driver, "Cardiothoracic ratio", points)
        release_button()
        _time_report(driver, "of a film")
        driver.time_saving(
            "Saving a mask", "mask.png", driver.bind_menu_action("Save the outline as a mask…")
        )
        driver.time_action("A screenshot of the view", driver.bind_menu_action("Save a screenshot…"))
        driver.time_saving(
            "Saving that screenshot", "screenshot.png", driver.visible_dialog.save_button.click
        )
        driver.time_remaining_menu_actions("on a film")


@register_benchmark(Interface.WINDOW, CINE_GRIDS, "images")
def benchmark_cine(context, image_count):
    slice_count, phase_count = CINE_GRIDS[image_count]
    directory = inputs.generate_cine(slice_count, phase_count)
    prior_path = inputs.generate_priors() / "heart.prior"
    middle_frame = inputs.create_heart_cine(slice_count, phase_count).render_frame(slice_count // 2, 0)
    with TimedWindowDriver(context) as driver:
        _time_first_image(driver, "From choosing a cine to its first image", *sorted(directory.glob("*.dcm")))
        driver.assign_prior(ENDOCARDIUM, prior_path)
        driver.navigator.scroll_to(slice_count // 2)
        driver.project.outlines.draw(*driver.selection.outline_key, [middle_frame.ground_truth[ENDOCARDIUM]])
        driver.bind_tab_selection("Measure")()
        driver.wait_until_idle()
        driver.time_action("Propagating through it", driver.bind_menu_action("Propagate through the series"))
        assert len(driver.project.outlines) > image_count / 2
        driver.time_action("Undoing the propagation", driver.bind_menu_action("Undo"))
        driver.time_action("Redoing it", driver.bind_menu_action("Redo"))
        driver.time_action("Propagating again around a correction", driver.bind_menu_action("Smooth outline"))
        advance_phase = partial(driver.navigator.scroll_by, phase_delta=1)
        driver.time_frames("A frame of playing it, with its measurements", [advance_phase] * FRAME_COUNT)
        accept_proposals = driver.bind_menu_action("Accept all proposals in the range")
        driver.time_action("Accepting all its proposals", accept_proposals)
        _time_report(driver, "of a cine")
        driver.time_remaining_menu_actions("on a cine")
