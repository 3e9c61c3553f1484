"""The command-line options for the settings of the worm and of ShRAC."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.outline import Method
from wormtrail.core.segment.settings import BoundaryCost, Settings
from wormtrail.core.segment.shrac.settings import ShracSettings
from wormtrail.core.segment.worm.settings import WormSettings


@dataclass(frozen=True)
class MethodOption[SettingsType]:
    """A flag that sets one field. The type of `default` determines how its value is parsed."""

    flag: str
    help: str
    default: bool | int | float | StrEnum | None
    apply: Callable[[SettingsType, Any], SettingsType]

    def get_value(self, arguments: Namespace) -> Any:
        """Return the parsed value, or None if the flag is absent."""
        value = vars(arguments)[self.flag]
        return type(self.default)(value) if value and isinstance(self.default, StrEnum) else value


_WORM_DEFAULTS = WormSettings()
_SHRAC_DEFAULTS = ShracSettings()

_WORM_OPTIONS: tuple[MethodOption[WormSettings], ...] = (
    MethodOption(
        "--body-length",
        "the number of look-ahead steps",
        _WORM_DEFAULTS.body_length,
        lambda settings, value: replace(settings, body_length=value),
    ),
    MethodOption(
        "--stiffness-on-edges",
        "the resistance to turning on an edge",
        _WORM_DEFAULTS.stiffness_on_edges,
        lambda settings, value: replace(settings, stiffness_on_edges=value),
    ),
    MethodOption(
        "--stiffness-in-gaps",
        "the resistance to turning between edges",
        _WORM_DEFAULTS.stiffness_in_gaps,
        lambda settings, value: replace(settings, stiffness_in_gaps=value),
    ),
    MethodOption(
        "--trail-weight",
        "the weight of the trail in the shape estimate",
        _WORM_DEFAULTS.trail_weight,
        lambda settings, value: replace(settings, trail_weight=value),
    ),
    MethodOption(
        "--edge-weight",
        "the weight of the edges in the shape estimate",
        _WORM_DEFAULTS.edge_weight,
        lambda settings, value: replace(settings, edge_weight=value),
    ),
)
_SHRAC_OPTIONS: tuple[MethodOption[ShracSettings], ...] = (
    MethodOption(
        "--search",
        "the search path of each control point",
        _SHRAC_DEFAULTS.search,
        lambda settings, value: replace(settings, search=value),
    ),
    MethodOption(
        "--direction",
        "the direction of a fixed search, in degrees from the horizontal",
        _SHRAC_DEFAULTS.direction,
        lambda settings, value: replace(settings, direction=value),
    ),
    MethodOption(
        "--candidates",
        "the number of candidate contours to refine",
        _SHRAC_DEFAULTS.candidates,
        lambda settings, value: replace(settings, candidates=value),
    ),
    MethodOption(
        "--image-weight",
        "the weight of the image term relative to the shape term (default: learned)",
        _SHRAC_DEFAULTS.image_weight,
        lambda settings, value: replace(settings, image_weight=value),
    ),
    MethodOption(
        "--polarity",
        "the edge polarity to accept; any other than learned selects the edge cost",
        _SHRAC_DEFAULTS.polarity,
        lambda settings, value: replace(settings, polarity=value),
    ),
    MethodOption(
        "--start-shape",
        "the initial contour of the search",
        _SHRAC_DEFAULTS.start_shape,
        lambda settings, value: replace(settings, start_shape=value),
    ),
    MethodOption(
        "--no-varied-steps",
        "use the same search distance at every control point",
        _SHRAC_DEFAULTS.varied_steps,
        lambda settings, value: replace(settings, varied_steps=value),
    ),
    MethodOption(
        "--no-orientation-pruning",
        "keep candidates whose edge orientation does not match",
        _SHRAC_DEFAULTS.orientation_pruning,
        lambda settings, value: replace(settings, orientation_pruning=value),
    ),
    MethodOption(
        "--no-cluster-pruning",
        "keep near-duplicate candidates",
        _SHRAC_DEFAULTS.cluster_pruning,
        lambda settings, value: replace(settings, cluster_pruning=value),
    ),
    MethodOption(
        "--iqn",
        "refine only, with no search for candidates",
        _SHRAC_DEFAULTS.iqn,
        lambda settings, value: replace(settings, iqn=value),
    ),
)


def add_method_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--method", choices=[method.value for method in Method], default=Method.AUTO, help="default: auto"
    )
    parser.add_argument(
        "--boundary-cost",
        choices=[cost.value for cost in BoundaryCost],
        help="the image term of the worm and ShRAC: the prior's learned boundary cost, or the papers' edges "
        "(default: learned, unless the prior is shape-only)",
    )
    worm = parser.add_argument_group("the worm")
    worm.add_argument(
        "--alpha",
        type=float,
        action="append",
        metavar="N",
        help="the weight of the prior's shape; once for all priors, or once for each (default: learned)",
    )
    for group, options in ((worm, _WORM_OPTIONS), (parser.add_argument_group("ShRAC"), _SHRAC_OPTIONS)):
        for option in options:
            group.add_argument(option.flag, dest=option.flag, **_get_argparse_keywords(option))


def _get_argparse_keywords(option: MethodOption[Any]) -> dict[str, Any]:
    default, text = option.default, option.help
    if isinstance(default, bool):
        return {"action": "store_const", "const": not default, "help": text}
    text += "" if default is None else f" (default: {default})"
    if isinstance(default, StrEnum):
        return {"choices": [member.value for member in type(default)], "help": text}
    return {"type": int if isinstance(default, int) else float, "metavar": "N", "help": text}


def create_settings(arguments: Namespace, target_count: int) -> list[Settings]:
    """Return the settings of each target, which differ only if `--alpha` is passed once per target."""
    alphas = arguments.alpha or [None]
    if len(alphas) == 1:
        alphas = alphas * target_count
    if len(alphas) != target_count:
        raise WormtrailError(
            t"--alpha has {len(alphas)} values. Pass it once, or once per --prior ({target_count})."
        )
    shrac = _apply_options(arguments, _SHRAC_OPTIONS, ShracSettings())
    return [
        Settings(
            Method(arguments.method),
            _apply_options(arguments, _WORM_OPTIONS, WormSettings(alpha=alpha)),
            shrac,
            BoundaryCost(arguments.boundary_cost or BoundaryCost.LEARNED),
        )
        for alpha in alphas
    ]


def check_method_options(arguments: Namespace, method: Method) -> None:
    """Raise if `arguments` has a flag that belongs to a method other than `method`."""
    if arguments.boundary_cost and method is Method.AUTO:
        raise WormtrailError("--boundary-cost requires --method worm or shrac, but the method is auto.")
    for required_method, options in ((Method.WORM, _WORM_OPTIONS), (Method.SHRAC, _SHRAC_OPTIONS)):
        flags = ["--alpha"] if required_method is Method.WORM and arguments.alpha else []
        flags += [option.flag for option in options if option.get_value(arguments) is not None]
        if flags and method is not required_method:
            raise WormtrailError(
                t"{flags[0]} requires --method {required_method}, but the method is {method}."
            )


def _apply_options[SettingsType](
    arguments: Namespace, options: Sequence[MethodOption[SettingsType]], settings: SettingsType
) -> SettingsType:
    """Return `settings` updated with the values of the `options` that are set in `arguments`."""
    for option in options:
        if (value := option.get_value(arguments)) is not None:
            settings = option.apply(settings, value)
    return settings
