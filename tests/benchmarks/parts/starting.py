"""Start-up, and the time to the first result."""

import os
import subprocess
import sys
import time

import inputs
from harness import Interface, Sample, read_peak_memory_mb, register_benchmark, time_process

_FILM_SIDE_PX = 950
_REPEAT_COUNT = 3
_PAINT_LOGGING_VARIABLES = {"QT_LOGGING_RULES": "qt.widgets.painting=true", "QT_FORCE_STDERR_LOGGING": "1"}


@register_benchmark(Interface.CLI)
def benchmark_window(context):
    """Time the first paint, as reported by Qt's log, which is also available in the bundle."""
    environment = os.environ | _PAINT_LOGGING_VARIABLES
    for interface, executable in [*context.executables.items()] * _REPEAT_COUNT:
        start_time = time.perf_counter()
        with subprocess.Popen([executable], stderr=subprocess.PIPE, env=environment) as process:
            try:
                assert any(b"Flushing top level" in line for line in process.stderr)
                sample = Sample(time.perf_counter() - start_time, read_peak_memory_mb(process.pid))
            finally:
                process.kill()
        context.record_sample("To the painted window", sample, interface=interface)


@register_benchmark(Interface.CLI)
def benchmark_commands(context):
    film_directory, prior_path = inputs.generate_film(_FILM_SIDE_PX), inputs.generate_priors() / "lung.prior"
    commands = {
        "`--version`": ["--version"],
        "`segment --help`": ["segment", "--help"],
        "`info` of one film": ["info", film_directory],
        "`segment` of one film": ["segment", film_directory, "--prior", prior_path, "-o", "out"],
    }
    for name, arguments in commands.items():
        context.time_command(name, *arguments, repeat_count=_REPEAT_COUNT)


@register_benchmark(Interface.API)
def benchmark_scripts(context):
    image_expression = f"core.open_series('{inputs.generate_film(_FILM_SIDE_PX)}').image()"
    prior_expression = f"core.load_prior('{inputs.generate_priors() / 'lung.prior'}')"
    statements = {
        "A script that reads one film": image_expression,
        "A script that outlines one film": f"core.find_outline({image_expression}, {prior_expression})",
    }
    for name, statement in statements.items():
        argv = [sys.executable, "-c", f"from wormtrail import core; {statement}"]
        for _ in range(_REPEAT_COUNT):
            context.record_sample(name, time_process(argv, context.directory))
