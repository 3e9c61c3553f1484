"""Zooming and panning the panes of the multiplanar layout together."""

import numpy as np

from wormtrail.app.viewer.canvas import ImageCanvas
from wormtrail.app.viewer.viewport import Viewport
from wormtrail.core.geometry.arrays import FloatArray


def reveal_point(canvas: ImageCanvas, point: FloatArray) -> None:
    """Pan to the (3,) patient coordinates `point` if they are out of view, without emitting a signal."""
    if canvas.image and canvas.image.plane:
        viewport = canvas.viewport
        position, size = (
            viewport.to_screen(canvas.image.plane.patient_to_pixel(point)),
            np.array(viewport.size),
        )
        is_outside = (position < 0) | (position > size)
        if is_outside.any() and viewport != viewport.fit_image():
            canvas.display_state.viewport = viewport.pan_by(is_outside * (size / 2 - position))
            canvas.update()


def follow_viewport(
    follower: ImageCanvas, leader: ImageCanvas, previous: Viewport, cursor: FloatArray
) -> None:
    """Apply the zoom and pan of `leader`, relative to `previous`, to `follower`. No signal is emitted.

    A zoom keeps the (3,) patient coordinates `cursor` fixed. A pan covers the same distance in mm.
    """
    if not (follower.image and follower.image.plane and leader.image and leader.image.plane):
        return
    current, viewport, plane = leader.viewport, follower.viewport, follower.image.plane
    if current.orientation != previous.orientation:
        return
    if current == current.fit_image():
        viewport = viewport.fit_image()
    elif current.magnification != previous.magnification:
        x, y = viewport.to_screen(plane.patient_to_pixel(cursor)).clip(0, viewport.size)
        viewport = viewport.zoom_by(current.magnification / previous.magnification, (x, y))
    else:
        screen_origins = np.array([current.to_image((0, 0)), previous.to_image((0, 0))])
        start, end = plane.patient_to_pixel(leader.image.plane.pixel_to_patient(screen_origins))
        viewport = viewport.pan_by(viewport.matrix @ (end - start))
    follower.display_state.viewport = viewport
    follower.update()
