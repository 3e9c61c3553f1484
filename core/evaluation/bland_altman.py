"""A Bland-Altman plot of result and reference sizes, as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

import numpy as np

from wormtrail.core.evaluation.scores import EvaluationScore, LimitsOfAgreement, list_group_caveats
from wormtrail.core.text import replace_control_characters

# The size of one panel and the edges of its plot area, in SVG user units.
_WIDTH, _HEIGHT = 720, 440
_LEFT, _RIGHT, _TOP, _BOTTOM = 90, 600, 44, 380
_MARGIN_FRACTION = 0.08
_MAX_TICK_INTERVALS = 7


class _LinearAxis:
    """Maps the range of `values`, with a margin, to the SVG coordinates from `start` to `end`."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        margin = _MARGIN_FRACTION * (max(values) - min(values)) or _MARGIN_FRACTION * abs(values[0]) or 1
        self._value_range = (min(values) - margin, max(values) + margin)
        self._coordinate_range = (start, end)

    def to_coordinate(self, value: float) -> float:
        return round(float(np.interp(value, self._value_range, self._coordinate_range)), 1)

    def compute_ticks(self) -> list[float]:
        """Return tick values whose step is 1, 2 or 5 times a power of ten."""
        low, high = self._value_range
        power = 10 ** math.floor(math.log10((high - low) / _MAX_TICK_INTERVALS))
        step = next(
            power * factor
            for factor in (1, 2, 5, 10)
            if (high - low) / (power * factor) <= _MAX_TICK_INTERVALS
        )
        return [step * multiple for multiple in range(math.ceil(low / step), math.floor(high / step) + 1)]


def render_bland_altman_svg(groups: Mapping[str, Sequence[EvaluationScore]]) -> str:
    """Return an SVG document with one panel for each title in `groups`. A group must have one size unit."""
    panels = [
        f'<g transform="translate(0 {index * _HEIGHT})">{"".join(_iter_panel_elements(title, scores))}</g>'
        for index, (title, scores) in enumerate(groups.items())
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT * len(panels)}" '
        'font-family="sans-serif" font-size="13">'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(panels)}</svg>\n'
    )


def _iter_panel_elements(title: str, scores: Sequence[EvaluationScore]) -> Iterator[str]:
    agreement = LimitsOfAgreement.from_scores(scores)
    means = [(score.size or 0.0) - score.size_difference / 2 for score in scores]
    differences = [score.size_difference for score in scores]
    x_axis = _LinearAxis(means, _LEFT, _RIGHT)
    y_axis = _LinearAxis([0, agreement.lower_limit, agreement.upper_limit, *differences], _BOTTOM, _TOP)
    yield _render_text(_LEFT, _TOP - 16, f"{title}, n = {len(scores)}", 'font-weight="bold"')
    if caveats := list_group_caveats(scores):
        noted_count = sum(bool(score.notes) for score in scores)
        yield f"<desc>{_escape_text(' '.join(caveats))}</desc>"
        text = f"{noted_count:,} of these rows have caveats: see the notes column of the score table."
        yield _render_text(_LEFT, _TOP - 2, text, 'font-size="11" fill="#a35a00"')
    yield from _iter_axis_elements(x_axis, y_axis, scores[0].size_unit.replace("2", "²"))
    reference_lines = [("Bias", agreement.bias, "")]
    if agreement.upper_limit > agreement.lower_limit:
        dashed = 'stroke-dasharray="6 4"'
        reference_lines += [
            ("+1.96 SD", agreement.upper_limit, dashed),
            ("-1.96 SD", agreement.lower_limit, dashed),
        ]
    for label, value, attributes in reference_lines:
        y = y_axis.to_coordinate(value)
        yield _render_horizontal_line(y, f'stroke="#b3402e" {attributes}')
        yield _render_text(_RIGHT + 6, y + 4, f"{label} {value:.4g}")
    for score, mean, difference in zip(scores, means, differences, strict=True):
        yield (
            f'<circle cx="{x_axis.to_coordinate(mean)}" cy="{y_axis.to_coordinate(difference)}" r="3.5" '
            f'fill="#1f6fb2" fill-opacity="0.6"><title>{_escape_text(score.case)}</title></circle>'
        )


def _iter_axis_elements(x_axis: _LinearAxis, y_axis: _LinearAxis, unit: str) -> Iterator[str]:
    centered = 'text-anchor="middle"'
    for tick in x_axis.compute_ticks():
        yield _render_text(x_axis.to_coordinate(tick), _BOTTOM + 18, f"{tick:g}", centered)
    for tick in y_axis.compute_ticks():
        y = y_axis.to_coordinate(tick)
        yield _render_horizontal_line(y, 'stroke="#e6e6e6"')
        yield _render_text(_LEFT - 8, y + 4, f"{tick:g}", 'text-anchor="end"')
    yield f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="#444"/>'
    yield _render_text((_LEFT + _RIGHT) / 2, _BOTTOM + 42, f"Mean of result and reference ({unit})", centered)
    yield _render_text(
        -(_TOP + _BOTTOM) / 2, 24, f"Result minus reference ({unit})", f'{centered} transform="rotate(-90)"'
    )


def _render_horizontal_line(y: float, attributes: str) -> str:
    return f'<path d="M{_LEFT} {y}H{_RIGHT}" {attributes}/>'


def _render_text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{_escape_text(text)}</text>'


def _escape_text(text: str) -> str:
    return escape(replace_control_characters(text))
