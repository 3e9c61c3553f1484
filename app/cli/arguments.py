"""The arguments that several commands share."""

from argparse import ArgumentParser
from pathlib import Path

from wormtrail.core.io.annotations.export import ExportFormat


def add_image_paths_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="files, directories, zip archives or a DICOMDIR"
    )


def add_repeatable_path_option(
    parser: ArgumentParser, flag: str, help_text: str, *, required: bool = False
) -> None:
    parser.add_argument(flag, type=Path, action="append", required=required, metavar="PATH", help=help_text)


def add_cases_option(parser: ArgumentParser) -> None:
    parser.add_argument("--cases", type=Path, metavar="CSV", help="a table of case,patient,spacing_mm")


def add_structure_option(parser: ArgumentParser, target_description: str = "a structure") -> None:
    parser.add_argument(
        "--structure",
        action="append",
        default=[],
        metavar="NAME",
        help=f"select {target_description} by name, label (3) or union of labels (2+3)",
    )


def add_points_from_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--points-from", type=int, choices=(0, 1), help="the index of the first pixel in point lists"
    )


def add_format_option(parser: ArgumentParser, default: ExportFormat | None) -> None:
    """Add `--format`, which is required if `default` is None."""
    parser.add_argument(
        "--format",
        choices=[export_format.value for export_format in ExportFormat],
        default=default,
        required=default is None,
        help="the output format" if default is None else f"the output format (default: {default})",
    )


def add_output_options(parser: ArgumentParser, metavar: str = "DIR", *, required: bool = True) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar=metavar, required=required, help="the output path"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace existing output files")
