"""Time every feature through each interface, and print the results as Markdown."""

import argparse
import itertools
import os
import sys
import tempfile
import traceback
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import report
from harness import (
    INPUT_DIRECTORY_VARIABLE,
    BenchmarkContext,
    BenchmarkSkipped,
    Interface,
    Table,
    run_in_subprocess,
)

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
MODULE_NAMES = sorted(path.stem for path in (BENCHMARK_DIRECTORY / "parts").glob("[!_]*.py"))
sys.path.append(str(BENCHMARK_DIRECTORY.parent / "support"))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "selectors",
        nargs="*",
        metavar="MODULE[.BENCHMARK]",
        help=f"run only these benchmarks; the modules are {', '.join(MODULE_NAMES)}",
    )
    parser.add_argument("--bundle", type=Path, metavar="PATH", help="also run the commands with this bundle")
    parser.add_argument("--inputs", type=Path, metavar="DIR", help="cache the generated inputs in DIR")
    parser.add_argument("--small", action="store_true", help="skip the large inputs")
    return parser.parse_args()


def collect_benchmarks(selectors):
    """Return the benchmark functions that match `selectors`, grouped by the heading of their module."""
    functions_by_heading = defaultdict(list)
    for selector in selectors:
        module_name, _, benchmark_name = selector.partition(".")
        if module_name not in MODULE_NAMES:
            sys.exit(f"Unknown module {module_name!r}. Choices: {', '.join(MODULE_NAMES)}.")
        module = import_module(f"parts.{module_name}")
        functions = {value.spec.name: value for value in vars(module).values() if hasattr(value, "spec")}
        if benchmark_name and benchmark_name not in functions:
            sys.exit(
                f"Unknown benchmark {benchmark_name!r} in {module_name!r}. Choices: {', '.join(functions)}."
            )
        heading = f"{module.__doc__.splitlines()[0].rstrip('.')} (`{module_name}`)"
        functions_by_heading[heading] += [functions[benchmark_name]] if benchmark_name else functions.values()
    return functions_by_heading


def run_benchmark(function, arguments, executables):
    """Call `function` with a temporary WORMTRAIL_HOME. Return its samples by operation, and its tables."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ["WORMTRAIL_HOME"] = f"{directory}/home"
        context = BenchmarkContext(function.spec.interface, Path(directory), executables)
        tables = function(context, *arguments)
        return context.samples, tables or []


def run_benchmark_module(functions, executables, *, small_only):
    """Run `functions` and print their tables. Return the names of the benchmarks that failed."""
    results, rows_by_header, failed_names = defaultdict(dict), defaultdict(list), []
    for function in functions:
        spec = function.spec
        sizes = spec.sizes[:1] if small_only else spec.sizes
        for variant, size in itertools.product(spec.variants or [None], sizes or [None]):
            arguments = [argument for argument in (size, variant) if argument is not None]
            try:
                samples_by_operation, tables = run_in_subprocess(
                    run_benchmark, function, arguments, executables
                )
            except BenchmarkSkipped as reason:
                print(f"Skipped {spec.name}: {reason}\n")
                break
            except Exception:
                traceback.print_exc()
                failed_names.append(spec.name)
                break
            for table in tables:
                rows_by_header[tuple(table.header)] += table.rows
            for operation, samples in samples_by_operation.items():
                results[operation, spec.unit][size] = samples
    for table in [report.build_timing_table(results), *itertools.starmap(Table, rows_by_header.items())]:
        if table.rows:
            compact_table = report.drop_empty_columns(table)
            report.print_table(compact_table.header, compact_table.rows)
    return failed_names


def main():
    arguments = parse_arguments()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    # An installed program starts from cached bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    executables = {Interface.CLI: Path(sys.executable).with_name("wormtrail")}
    if bundle := arguments.bundle:
        bundle_executable = bundle / "wormtrail" if bundle.is_dir() else bundle
        executables[Interface.BUNDLE] = bundle_executable.resolve(strict=True)
    functions_by_heading = collect_benchmarks(arguments.selectors or MODULE_NAMES)
    failed_names = []
    print(report.describe_environment(), report.LEGEND, "", sep="\n", flush=True)
    with tempfile.TemporaryDirectory() as temporary_directory:
        input_directory = Path(arguments.inputs or temporary_directory).resolve()
        input_directory.mkdir(parents=True, exist_ok=True)
        os.environ[INPUT_DIRECTORY_VARIABLE] = str(input_directory)
        for heading, functions in functions_by_heading.items():
            print(f"## {heading}\n", flush=True)
            failed_names += run_benchmark_module(functions, executables, small_only=arguments.small)
    if failed_names:
        sys.exit(f"These benchmarks failed: {', '.join(failed_names)}.")


if __name__ == "__main__":
    main()
