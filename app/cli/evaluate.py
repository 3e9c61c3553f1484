"""The `wormtrail evaluate` command."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from wormtrail.app.cli.arguments import (
    add_cases_option,
    add_output_options,
    add_points_from_option,
    add_repeatable_path_option,
    add_structure_option,
)
from wormtrail.app.cli.console import ErrorReporter, print_message, sanitize_text, show_progress
from wormtrail.core.evaluation.scores import (
    DEFAULT_SURFACE_TOLERANCE,
    EvaluationScore,
    LimitsOfAgreement,
    ScoreStatus,
    group_scores,
    list_group_caveats,
)
from wormtrail.core.text import format_count
from wormtrail.core.workflows.cohort import CohortSource
from wormtrail.core.workflows.evaluation import evaluate_outline_files, write_evaluation

_UNSCORED_TEXTS = {
    ScoreStatus.UNREADABLE: "whose image cannot be read",
    ScoreStatus.BOTH_EMPTY: "in which the result and the reference are both empty",
    ScoreStatus.NO_REFERENCE: "without a reference",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="+", type=Path, metavar="PATH", help="the outlines to score, in any format"
    )
    add_repeatable_path_option(parser, "--references", "the reference outlines", required=True)
    add_repeatable_path_option(parser, "--images", "the images; required unless the references are masks")
    add_structure_option(parser, "a reference structure")
    parser.add_argument(
        "--surface-tolerance",
        type=float,
        default=DEFAULT_SURFACE_TOLERANCE,
        metavar="MM",
        help="the tolerance of the surface Dice, in pixels if there is no calibration (default: %(default)g)",
    )
    add_cases_option(parser)
    add_points_from_option(parser)
    add_output_options(parser, required=False)


def run_command(arguments: Namespace) -> int:
    errors = ErrorReporter()
    with show_progress() as progress:
        scores = evaluate_outline_files(
            CohortSource(arguments.images or arguments.references, arguments.cases, arguments.points_from),
            arguments.results,
            arguments.references if arguments.images else None,
            structure_names=arguments.structure,
            surface_tolerance=arguments.surface_tolerance,
            progress=progress,
            on_error=errors.report_error,
        )
    if not scores:
        print_message("--references has no outlines to score against.")
        return 1
    if arguments.output:
        write_evaluation(scores, arguments.output, overwrite=arguments.overwrite)
    for title, group in group_scores(scores).items():
        print(sanitize_text(title), *map(sanitize_text, _iter_summary_lines(group)), sep="\n    ")
    status_counts = Counter(score.status for score in scores)
    for status, text in _UNSCORED_TEXTS.items():
        if status_counts[status]:
            print(f"Not scored: {format_count(status_counts[status], 'row')} {text}.")
    return errors.exit_code


def _iter_summary_lines(scores: Sequence[EvaluationScore]) -> Iterator[str]:
    status_counts = Counter(score.status for score in scores)
    yield f"{format_count(len(scores), 'reference')}, {status_counts[ScoreStatus.MISSED]:,} without a result"
    if false_positive_count := status_counts[ScoreStatus.FALSE_POSITIVE]:
        yield f"{format_count(false_positive_count, 'false positive')}, where the reference is empty"
    unit = scores[0].distance_unit
    yield f"Dice {fmean(score.dice or 0 for score in scores):.3f}"
    yield f"Jaccard {fmean(score.jaccard or 0 for score in scores):.3f}"
    surface_dice = fmean(score.surface_dice or 0 for score in scores)
    yield f"Surface Dice {surface_dice:.3f}, within {scores[0].surface_tolerance:g} {unit}"
    if distances := [score.mean_distance for score in scores if score.mean_distance is not None]:
        yield f"Boundary distance {fmean(distances):.2f} {unit}"
    if distances := [score.hausdorff_95 for score in scores if score.hausdorff_95 is not None]:
        yield f"95% Hausdorff distance {fmean(distances):.2f} {unit}"
    agreement = LimitsOfAgreement.from_scores(scores)
    bias_text = f"Size bias {agreement.bias:+.4g} {scores[0].size_unit}"
    if len(scores) > 1:
        yield f"{bias_text}, limits of agreement {agreement.lower_limit:+.4g} to {agreement.upper_limit:+.4g}"
    else:
        yield bias_text
    yield from list_group_caveats(scores)
