"""Conversion between a structure's `settings`, which are keyed by stored name, and the methods' settings."""

from collections.abc import Mapping
from typing import Any

import msgspec

from wormtrail.core.errors import WormtrailError
from wormtrail.core.model.outline import Method
from wormtrail.core.project.codec import SERIALIZER
from wormtrail.core.project.records import SettingValue
from wormtrail.core.project.schema import (
    BOUNDARY_COST_KEY,
    METHOD_SETTING_KEY,
    SHRAC_SETTINGS_SCHEMA,
    WORM_SETTINGS_SCHEMA,
)
from wormtrail.core.segment.settings import BoundaryCost, Settings
from wormtrail.core.segment.shrac.settings import ShracSettings
from wormtrail.core.segment.worm.settings import WormSettings


def get_default_parameters() -> dict[str, Any]:
    """Return the defaults of the worm and ShRAC by stored name. None selects the prior's learned value."""
    return {
        BOUNDARY_COST_KEY: BoundaryCost.LEARNED,
        **WORM_SETTINGS_SCHEMA.to_dict(WormSettings()),
        **SHRAC_SETTINGS_SCHEMA.to_dict(ShracSettings()),
    }


def parse_method_settings(stored_settings: Mapping[str, SettingValue]) -> Settings:
    """Parse `stored_settings`, which is keyed by stored name. Missing settings get their defaults."""
    try:
        return Settings(
            msgspec.convert(stored_settings.get(METHOD_SETTING_KEY, Method.AUTO), Method),
            SERIALIZER.decode_dict(stored_settings, WormSettings),
            SERIALIZER.decode_dict(stored_settings, ShracSettings),
            msgspec.convert(stored_settings.get(BOUNDARY_COST_KEY, BoundaryCost.LEARNED), BoundaryCost),
        )
    except msgspec.ValidationError as error:
        raise WormtrailError(
            t"A setting is not valid ({error}). Reset the settings under Advanced."
        ) from error
