"""Building and cross-validating a prior."""

import inputs
from harness import Interface, register_benchmark

from wormtrail.core import build_prior, load_prior, save_prior
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.training.validation import compute_mean_dice, cross_validate

EXAMPLE_COUNTS = (10, 100)


def create_examples(example_count):
    return [
        inputs.create_heart_phantom(index).to_example(ENDOCARDIUM, str(index // 5))
        for index in range(example_count)
    ]


@register_benchmark(Interface.API, EXAMPLE_COUNTS, "examples")
def benchmark_build(context, example_count):
    inputs.compile_kernels()
    examples, path = create_examples(example_count), context.directory / "built.prior"
    with context.time_block("Building for the worm and ShRAC alone"):
        build_prior(examples, include_appearance=False)
    with context.time_block("Building"):
        prior = build_prior(examples)
    with context.time_block("Saving the prior") as sample:
        save_prior(prior, path)
        sample.note = f"{path.stat().st_size / 2**20:.1f} MB"
    with context.time_block("Loading it"):
        load_prior(path)


@register_benchmark(Interface.CLI, EXAMPLE_COUNTS, "examples")
def benchmark_build_command(context, example_count):
    inputs.compile_kernels()
    directory = inputs.generate_cohort(example_count)
    options = "--images", directory / "images", "--masks", directory / "masks"
    context.time_command(
        "`build`", "build", *options, "--cases", directory / "cases.csv", "-o", "built.prior"
    )


@register_benchmark(Interface.API, EXAMPLE_COUNTS, "examples")
def benchmark_cross_validation(context, example_count):
    inputs.compile_kernels()
    examples = create_examples(example_count)
    with context.time_block("Cross-validating all methods") as sample:
        trials = cross_validate(examples).primary_trials
        sample.note = f"Dice {compute_mean_dice(trials):.3f} on {len(trials)}"
