"""Compiling kernels, or loading them from the cache, before the first segmentation."""

from contextlib import suppress

import numpy as np

from wormtrail.core.appearance.volume.model import VolumeModel
from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.geometry.raster import rasterise
from wormtrail.core.geometry.volume import VolumeGeometry
from wormtrail.core.model.image import Image
from wormtrail.core.model.label_volume import LabelVolume
from wormtrail.core.model.outline import Method
from wormtrail.core.model.volume import Volume
from wormtrail.core.priors.prior import Prior
from wormtrail.core.segment.live_wire import LiveWire
from wormtrail.core.segment.methods import segment_image
from wormtrail.core.segment.run import SegmentationFailed, run_to_completion
from wormtrail.core.segment.settings import Settings
from wormtrail.core.segment.volume.method import segment_volume
from wormtrail.core.segment.volume.result import VolumeConstraints

_CENTER = (48.0, 48.0)
# The default method is first, because a pending segmentation may be waiting for its kernels.
_METHODS = (Method.AUTO, Method.WORM, Method.SHRAC)


def warm_up_kernels(prior: Prior | None = None) -> None:
    """Run every method that `prior` supports on a small synthetic image. Thread-safe."""
    outline = create_ellipse(_CENTER, (24, 18))
    noise = np.random.default_rng(0).normal(0, 0.05, (96, 96))
    image = Image((rasterise([outline], (96, 96)) + noise).astype(np.float32))
    for method in _METHODS if prior else [Method.WORM]:
        for initial_contour in (None, outline):
            with suppress(SegmentationFailed):
                segment_image(
                    image, prior, _CENTER, initial_contour=initial_contour, settings=Settings(method)
                )
    if prior and prior.appearance:
        with suppress(SegmentationFailed):
            segment_image(image, prior, initial_contour=outline, correction_points=((48.0, 28.0),))
    if prior and prior.usable_volume_model:
        _warm_up_volume_kernels(prior.usable_volume_model)
    if prior is None:
        LiveWire(image, np.zeros(2), np.full(2, 95.0)).find_path((24, 48), (48, 30))


def _warm_up_volume_kernels(model: VolumeModel) -> None:
    """Segment and correct a ball of the size that `model` expects, in both types that a volume can have."""
    ball = np.linalg.norm(np.indices((24, 24, 24)) - 12, axis=0) < 7
    geometry = VolumeGeometry.from_affine((24, 24, 24), np.diag([model.statistics.radius / 5] * 3 + [1]))
    constraints = VolumeConstraints(inside_clicks=((12, 12, 21),))
    for dtype in (np.int16, np.float32):
        volume = Volume((100 * ball).astype(dtype), geometry)
        with suppress(SegmentationFailed):
            run_to_completion(segment_volume(volume, model, (12, 12, 12)))
        with suppress(SegmentationFailed):
            run_to_completion(
                segment_volume(volume, model, constraints=constraints, previous=LabelVolume(ball))
            )
