"""Plain-language summaries of a cross-validation report."""

from collections.abc import Sequence

from wormtrail.core.project.examples import StoredExample
from wormtrail.core.text import format_count
from wormtrail.core.training.validation import (
    GOOD_DICE,
    MIN_TESTED_PATIENTS,
    POOR_DICE,
    LearningCurveTrend,
    ValidationReport,
    compute_mean_dice,
)

_MIN_RELIABLE_FRACTION = 0.9
"""The minimum fraction of trials with Dice >= `GOOD_DICE` for a method to be rated reliable."""
_TREND_HEADLINES = {
    LearningCurveTrend.IMPROVING: "More examples should help",
    LearningCurveTrend.PLATEAUED: "More similar examples would help little",
    LearningCurveTrend.INCONCLUSIVE: "It is unclear whether more examples would help",
}


def describe_reliability(report: ValidationReport) -> str:
    """Rate the primary method. It is never rated reliable if a poor result was not flagged for review."""
    trials, patient_count = report.primary_trials, report.tested_patient_count
    good_count = sum(trial.dice >= GOOD_DICE for trial in trials)
    poor_trials = [trial for trial in trials if trial.dice < POOR_DICE]
    flagged_count = sum(trial.is_flagged for trial in poor_trials)
    if patient_count < MIN_TESTED_PATIENTS:
        headline = f"Too few patients to judge: {patient_count} tested, {MIN_TESTED_PATIENTS} needed."
    elif good_count >= _MIN_RELIABLE_FRACTION * len(trials):
        if flagged_count == len(poor_trials):
            headline = "Reliable on images like these."
        else:
            headline = "Usually correct, but review every outline."
    elif compute_mean_dice(trials) >= POOR_DICE:
        headline = "Useful, but expect to correct it."
    else:
        headline = "Not reliable yet."
    sentences = [headline, f"{good_count} of {len(trials)} outlines reached Dice {GOOD_DICE:.2f}."]
    if poor_trials:
        sentences.append(f"{len(poor_trials)} fell below {POOR_DICE:.2f}, {flagged_count} of them flagged.")
    return " ".join(sentences)


def describe_learning_curve(report: ValidationReport) -> str:
    """Compare training on half of the examples with training on all of them."""
    if not report.half_set_trials or report.tested_patient_count < MIN_TESTED_PATIENTS:
        return "With so few patients, more examples usually help."
    half_dice, full_dice = map(compute_mean_dice, (report.half_set_trials, report.primary_trials))
    return (
        f"{_TREND_HEADLINES[report.trend]}: "
        f"half of them gave a mean Dice of {half_dice:.3f}, and all gave {full_dice:.3f}."
    )


def describe_coverage(report: ValidationReport) -> str:
    patients = format_count(report.tested_patient_count, "patient")
    return f"Tested {len(report.primary_trials)} of {report.example_count} examples, from {patients}."


def describe_reference_shortage(patient_count: int) -> str:
    """Return a warning if too few patients, `patient_count`, have a drawn or corrected example, or ""."""
    if patient_count >= MIN_TESTED_PATIENTS:
        return ""
    return (
        f"Too few to judge: a rating needs drawn or corrected examples from {MIN_TESTED_PATIENTS} patients, "
        f"not {patient_count}."
    )


def describe_caveats(examples: Sequence[StoredExample], reference_count: int) -> str:
    """Describe what limits a cross-validation of `examples`, of which `reference_count` can be tested."""
    anonymous_count = len(
        {example.patient for example in examples if example.patient == example.key.place.case}
    )
    sentences = []
    if all(example.volume for example in examples):
        sentences.append("Each example is a whole volume, and its Dice is that of all slices together.")
    if unedited_count := len(examples) - reference_count:
        proposals = format_count(unedited_count, "uncorrected proposal")
        sentences.append(f"Only drawn or corrected examples are tested, which excludes {proposals}.")
    if anonymous_count > 1:
        sentences.append(f"{anonymous_count} files name no patient, and each was counted as a different one.")
    return " ".join(sentences)
