"""The handling of SIGINT (Ctrl+C)."""

import ctypes
import os
import signal
import subprocess
import sys
import time

import pytest
from synthetic_files import SLICE_SPACING_MM, write_slice

from wormtrail.app.cli import info
from wormtrail.core.batch.journal import JOURNAL_FILE_NAME


def test_interrupt_in_c_callback_stops_command(tmp_path, run_cli, monkeypatch):
    @ctypes.CFUNCTYPE(None)
    def raise_interrupt():
        raise KeyboardInterrupt

    def run_command(_):
        raise_interrupt()
        for _ in range(500):
            time.sleep(0.01)
        return 0

    monkeypatch.setattr(info, "run_command", run_command)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert "interrupted" in run_cli("info", tmp_path, exit_code=130)
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no os.killpg")
def test_interrupt_stops_batch_and_subprocess_without_traceback(tmp_path, cohort, prior_path):
    write_slice(tmp_path / "a", 0, cohort.render_case(0)[0], SeriesInstanceUID="1.1", SeriesNumber=1)
    for series in range(2, 6):
        for z in range(60):
            uids = {"SeriesInstanceUID": f"1.{series}", "SeriesNumber": series}
            write_slice(
                tmp_path / "long" / f"{series}-{z}", z * SLICE_SPACING_MM, cohort.render_case(0)[0], **uids
            )
    script = (
        "import signal, sys; from wormtrail.app.cli.main import main; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main())"
    )
    argv = (
        "segment",
        tmp_path / "a",
        tmp_path / "long",
        "--prior",
        prior_path,
        "--jobs",
        "2",
        "-o",
        tmp_path / "out",
    )
    process = subprocess.Popen(
        [sys.executable, "-c", script, *argv], stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    while process.poll() is None and not any((tmp_path / "out").glob("*.png")):
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == ("wormtrail: interrupted.\n", 130)
    assert {file.name for file in (tmp_path / "out").iterdir() if file.suffix != ".png"} == {
        JOURNAL_FILE_NAME,
        "results.csv",
    }
