"""The worm paper's Fig. 10, boundary error against alpha, on test patients: `worm_alpha.py [PLOT_PATH]`."""

import sys

import numpy as np
from classic_methods import create_test_trials, segment_or_none
from matplotlib.figure import Figure
from real_tasks import sample_evenly
from report import print_table

from wormtrail.core.geometry.overlap import compute_mean_boundary_distance
from wormtrail.core.model.outline import Method
from wormtrail.core.segment.settings import Settings
from wormtrail.core.segment.worm.settings import WormSettings

ALPHAS = (0, 0.05, 0.1, 0.2, 0.4, 0.6, 1, 1.5, 3, 5)
TASK_TITLES = {"acdc/epicardium": "Epicardium (ACDC)", "abide_cc/corpus_callosum": "Corpus callosum (ABIDE)"}
CASE_COUNT = 60


def compute_error_curve(task):
    """Return, for each alpha, the closed contours' mean error in pixels and the number of open contours."""
    trials = sample_evenly(create_test_trials(task, include_appearance=False), CASE_COUNT)
    curve = []
    for alpha in ALPHAS:
        settings = Settings(Method.WORM, WormSettings(alpha=alpha))
        distances = [
            compute_mean_boundary_distance([result.contour], [example.boundary])
            for example, prior, click in trials
            if (result := segment_or_none(example.image, prior, click, settings=settings))
        ]
        curve.append((np.mean(distances), len(trials) - len(distances)))
    return curve


def format_error(mean_error, open_count):
    return f"{mean_error:.2f} ({open_count} open)" if open_count else f"{mean_error:.2f}"


def save_plot(curves, path):
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for title, curve in curves.items():
        axes.plot([mean_error for mean_error, _ in curve], "o-", label=title)
    axes.set_xticks(range(len(ALPHAS)), map(str, ALPHAS))
    axes.set(xlabel="alpha", ylabel="mean boundary error (pixels)", yscale="log")
    axes.set_yticks((0.5, 1, 2, 5, 10, 20), ("0.5", "1", "2", "5", "10", "20"))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main():
    curves = {title: compute_error_curve(task) for task, title in TASK_TITLES.items()}
    rows = [[title, *(format_error(*point) for point in curve)] for title, curve in curves.items()]
    print_table(["alpha", *map(str, ALPHAS)], rows)
    if len(sys.argv) > 1:
        save_plot(curves, sys.argv[1])


if __name__ == "__main__":
    main()
