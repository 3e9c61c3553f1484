"""Parallel precompilation of all kernels: `python -m wormtrail.core.training.warm`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from wormtrail.core.appearance.training.jobs import submit_training_jobs
from wormtrail.core.appearance.volume.training import train_volume_model
from wormtrail.core.imaging.warmup import warm_up_view_kernels
from wormtrail.core.model.example import Example
from wormtrail.core.model.training_set import TrainingSet
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.shell import create_shell_example
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.segment.warmup import warm_up_kernels
from wormtrail.core.training.build import build_prior

_TRAINING_SCALE = 0.1


def create_phantom_examples() -> list[Example]:
    """Return the smallest set of examples that gives a usable prior of the `HeartCine` endocardium."""
    cines = map(HeartCine, range(3))
    return [cine.render_frame(z, 0).to_example(ENDOCARDIUM, str(cine.seed)) for cine in cines for z in (2, 4)]


def compile_all_kernels() -> None:
    """Fill the kernel cache. numba compiles serially, so each independent group of kernels gets a process."""
    tasks = (
        _compile_volume_kernels,
        _compile_appearance_kernels,
        _compile_shape_kernels,
        warm_up_kernels,
        warm_up_view_kernels,
    )
    with ProcessPoolExecutor(len(tasks), multiprocessing.get_context("spawn")) as executor:
        for future in [executor.submit(task) for task in tasks]:
            future.result()
    warm_up_kernels(
        build_prior([*create_phantom_examples(), create_shell_example(0)], training_scale=_TRAINING_SCALE)
    )


def _compile_appearance_kernels() -> None:
    with ThreadPoolExecutor(1) as executor:
        submit_training_jobs(
            TrainingSet.from_examples(create_phantom_examples()), _TRAINING_SCALE, executor, lambda _: None
        )()


def _compile_volume_kernels() -> None:
    train_volume_model([create_shell_example(0)], training_scale=_TRAINING_SCALE)


def _compile_shape_kernels() -> None:
    warm_up_kernels(build_prior(create_phantom_examples(), include_appearance=False))


if __name__ == "__main__":
    compile_all_kernels()
