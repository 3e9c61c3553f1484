"""NIfTI studies of the shell phantom, and a prior with a volume model of its wall."""

import nibabel
import numpy as np
from shared_results import cache_across_workers

from wormtrail.core.phantoms.shell import SHAPE, SPACING_MM, create_shell_example
from wormtrail.core.training.build import build_prior

TRAINING_SCALE = 0.1


def write_shell_nifti(path, values):
    """Write [slice, row, column] or [phase, slice, row, column] `values` on the phantom's grid."""
    path.parent.mkdir(parents=True, exist_ok=True)
    affine = np.diag((-SPACING_MM[2], -SPACING_MM[1], SPACING_MM[0], 1))
    nibabel.save(nibabel.Nifti1Image(values.T.astype(np.int16), affine), path)
    return path


def write_shell_study(directory, seed):
    return write_shell_nifti(directory / f"shell{seed}.nii.gz", create_shell_example(seed).volume.values)


def get_wall_mask(seed):
    return create_shell_example(seed).labels.to_dense(SHAPE)


def find_wall_voxel(seed):
    """Return an (x, y, z) voxel in the middle of the wall, left of the cavity."""
    mask = get_wall_mask(seed)
    z, y, _ = np.argwhere(mask).mean(axis=0).round().astype(int).tolist()
    return int(mask[z, y].argmax()) + 4, y, z


def compute_shell_dice(mask, seed):
    expected = get_wall_mask(seed)
    return 2 * (mask & expected).sum() / (mask.sum() + expected.sum())


@cache_across_workers
def build_shell_prior():
    return build_prior([create_shell_example(seed) for seed in (10, 11)], training_scale=TRAINING_SCALE)
