"""The structures of a project: the named anatomical objects that are outlined."""

import re
import secrets
from dataclasses import replace
from typing import Any

from wormtrail.core.errors import WormtrailError
from wormtrail.core.project.record_store import RecordStore
from wormtrail.core.project.records import SettingValue, Structure

# Amber and red are last, because the viewer uses them to mark low confidence.
DEFAULT_COLORS = ("#4fc3f7", "#81e08a", "#f48fb1", "#b39dff", "#4dd9c6", "#fff176", "#ffb74d", "#ff7f6e")
MAX_NAME_LENGTH = 64


class StructureRepository:
    """The structures of a project, by ID."""

    def __init__(self, store: RecordStore) -> None:
        self._store = store
        self._table = store.structures

    def __contains__(self, structure_id: object) -> bool:
        return structure_id in self._table.records

    def __getitem__(self, structure_id: str) -> Structure:
        if structure_id not in self:
            raise WormtrailError(t"The structure with ID {structure_id} is no longer in the project.")
        return self._table.records[structure_id]

    def list_all(self) -> list[Structure]:
        """Return all structures in the order in which they were added."""
        return sorted(self._table.records.values(), key=lambda structure: structure.order)

    def find_by_name(self, name: str) -> Structure | None:
        """Return the structure named `name`, ignoring case and extra whitespace, or None."""
        return next(
            (
                structure
                for structure in self.list_all()
                if structure.name.casefold() == _normalize_name(name).casefold()
            ),
            None,
        )

    def add(self, name: str = "", color: str = "") -> str:
        """Add a structure and return its ID. The defaults are an unused name and the least used color."""
        existing_structures = self.list_all()
        default_names = (f"Structure {number}" for number in range(1, len(existing_structures) + 2))
        structure = Structure(
            secrets.token_hex(4),
            existing_structures[-1].order + 1 if existing_structures else 0,
            name or next(name for name in default_names if not self.find_by_name(name)),
            color or min(DEFAULT_COLORS, key=[existing.color for existing in existing_structures].count),
        )
        with self._store.begin_step("Add structure"):
            self._table.put(structure.id, self._validate_structure(structure))
        return structure.id

    def update(self, structure_id: str, **fields: Any) -> None:
        """Set any of `name`, `color`, `settings`, `parent_id`, `auto_add_examples` and `role`."""
        updated = self._validate_structure(replace(self[structure_id], **fields))
        if updated != self[structure_id]:
            with self._store.begin_step("Change structure"):
                self._table.put(structure_id, updated)

    def set_setting(self, structure_id: str, name: str, value: SettingValue | None) -> None:
        """Set the method setting with the stored name `name`. None restores the default."""
        settings = {**self[structure_id].settings, name: value}
        self.update(
            structure_id, settings={key: setting for key, setting in settings.items() if setting is not None}
        )

    def remove(self, structure_id: str) -> None:
        """Remove a structure with its outlines, examples and prior."""
        store = self._store
        with store.begin_step("Delete structure"):
            store.examples.delete_where(
                lambda key: structure_id in (key.structure_id, key.mirrored_structure_id)
            )
            store.outlines.delete_where(lambda key: key.structure_id == structure_id)
            store.volumes.delete_where(lambda key: key.structure_id == structure_id)
            store.priors.put(structure_id, None)
            for child in self.list_all():
                if child.parent_id == structure_id:
                    self.update(child.id, parent_id=None)
            self._table.put(structure_id, None)

    def _validate_structure(self, structure: Structure) -> Structure:
        name = _normalize_name(structure.name)
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise WormtrailError(
                t"A structure's name must have 1 to {MAX_NAME_LENGTH} characters, not {len(name)}."
            )
        if (duplicate := self.find_by_name(name)) and duplicate.id != structure.id:
            raise WormtrailError(t'There is already a structure named "{duplicate.name}".')
        if not re.fullmatch("#[0-9a-fA-F]{6}", structure.color):
            raise WormtrailError(t'color must have the format "#rrggbb", not "{structure.color}".')
        for setting_name, value in structure.settings.items():
            if not isinstance(value, bool | int | float | str):
                raise WormtrailError(
                    t"The setting {setting_name} must be a number, a string or a Boolean, not {value!r}."
                )
        ancestor_id = structure.parent_id
        while ancestor_id is not None:
            if ancestor_id == structure.id:
                raise WormtrailError(t'"{name}" cannot be nested inside itself.')
            ancestor_id = self[ancestor_id].parent_id
        return replace(structure, name=name, color=structure.color.lower())


def _normalize_name(name: str) -> str:
    return " ".join(name.encode(errors="replace").decode().split())
