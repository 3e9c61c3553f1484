"""Small cached priors for the worm and ShRAC."""

from functools import cache

import numpy as np

from wormtrail.core.geometry.contour import create_ellipse
from wormtrail.core.model.example import Example
from wormtrail.core.model.image import Image
from wormtrail.core.phantoms.chest import generate_chest_film
from wormtrail.core.phantoms.rendering import generate_texture, render_soft_mask
from wormtrail.core.phantoms.structure_names import LEFT_LUNG, RIGHT_LUNG
from wormtrail.core.training.build import build_prior

get_chest_film = cache(generate_chest_film)


def make_bean_example(seed, margin=0.0):
    """Return a bright asymmetric shape on texture, outlined `margin` pixels outside its edge."""
    rng = np.random.default_rng(seed)
    center = rng.uniform((70, 50), (90, 65))
    mean_radius = rng.uniform(26, 34)
    angles = np.arange(200) * 2 * np.pi / 200
    radii = mean_radius * (1 + rng.uniform(0.2, 0.3) * np.cos(2 * angles) + 0.12 * np.sin(3 * angles))
    rays = create_ellipse((0, 0), (1, 1), vertex_count=200)
    mask = render_soft_mask(center + rays * radii[:, None], (120, 160), 1)
    pixels = mask + 0.08 * generate_texture(rng, (120, 160), 1.5)
    return Example(Image(pixels), (center + rays * (radii + margin)[:, None],))


def compute_example_center(example):
    return tuple(example.boundary.mean(axis=0))


@cache
def build_bean_prior(example_count=8, margin=0.0):
    return build_prior(
        [make_bean_example(seed, margin) for seed in range(example_count)], include_appearance=False
    )


@cache
def build_lungs_prior():
    """Build one prior from both left and right lungs."""
    sides = (LEFT_LUNG, RIGHT_LUNG)
    return build_prior(
        [get_chest_film(seed).to_example(side, str(seed)) for side in sides for seed in range(6)],
        include_appearance=False,
    )
