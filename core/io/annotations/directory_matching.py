"""Comparison of an annotation's directories with its image's, where file names repeat across cases."""

import os
import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path

from wormtrail.core.io.annotations.name_tokens import extract_specific_tokens
from wormtrail.core.io.tables.cases import sanitize_file_name


@lru_cache(maxsize=2**16)
def normalize_case_name(name: str) -> str:
    """Reduce `name` to what identifies a case: "P01_masks" becomes "p1", and "images" becomes ""."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", " ".join(extract_specific_tokens(sanitize_file_name(name))))


def mask_numbers(normalized_name: str) -> str:
    """Return `normalized_name` with a placeholder for each number."""
    return re.sub(r"\d+", "#", normalized_name)


@lru_cache(maxsize=2**16)
def list_directory_names(directory: Path) -> tuple[str, ...]:
    """Return the normalized components of `directory`, from the outermost, without the generic ones."""
    return tuple(filter(None, map(normalize_case_name, directory.parts[1:])))


class DirectoryTrees:
    """The directories that hold annotations and those that hold images."""

    def __init__(self, annotation_files: Collection[Path], image_files: Iterable[Path]) -> None:
        directories = {file.parent for file in annotation_files}
        self._annotation_children = _index_children(directories)
        self._image_children = _index_children({file.parent for file in image_files})
        try:
            self._common_directory: Path | None = Path(os.path.commonpath(directories))
        except ValueError:  # There are no files, or they are on several drives.
            self._common_directory = None

    def find_conflict(self, file: Path, root: Path | None, image_directory: Path) -> tuple[str, str] | None:
        """Return a directory name of `file` and one of `image_directory` that denote different cases.

        They do if they differ only in a number, or if they exist as sibling directories. `root` is the
        input directory that contains `file`; `root` and its ancestors are user-selected and not compared.
        """
        base = root or self._common_directory
        annotation_names, image_names = (
            list_directory_names(file.parent),
            list_directory_names(image_directory),
        )
        for directory in file.parents:
            if directory == base:
                break
            name = normalize_case_name(directory.name)
            if not name or name in image_names:
                continue
            for other in (image_directory, *image_directory.parents[:-1]):
                other_name = normalize_case_name(other.name)
                if not other_name or other_name in annotation_names:
                    continue
                are_alternatives = directory.parent != other.parent and (
                    (directory.parent, other_name) in self._annotation_children
                    or (other.parent, name) in self._image_children
                )
                # A year and a label number must not be compared as case numbers.
                is_renumbered = mask_numbers(name) == mask_numbers(other_name) and not (
                    name.isdigit() and abs(len(name) - len(other_name)) > 2
                )
                if are_alternatives or is_renumbered:
                    return directory.name, other.name
        return None


def _index_children(directories: Iterable[Path]) -> set[tuple[Path, str]]:
    """Return (parent, normalized name) for `directories` and all their ancestors."""
    children: set[tuple[Path, str]] = set()
    level = set(directories)
    while level:
        children.update((directory.parent, normalize_case_name(directory.name)) for directory in level)
        level = {directory.parent for directory in level if directory.name}
    return children
