"""`segment --scheduler`, on a cluster in this process that listens on the loopback interface."""

import logging
import pickle
import zipfile

import numpy as np
import pydicom
import pytest
from synthetic_files import write_raster_image, write_slice

from wormtrail.core.batch import dask_executor

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    # Closing a cluster whose scheduler has stopped waits for this timeout.
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            processes=False,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
            local_directory=str(tmp_path / "dask"),
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def traffic(monkeypatch):
    """The pickled arguments and results of the tasks that workers run."""
    messages = []
    capture_failure = dask_executor.capture_failure
    submit = distributed.Client.submit

    def record_result(task, compute_outcome):
        outcome = capture_failure(task, compute_outcome)
        if task.case.name.startswith("case-"):
            messages.append(pickle.dumps(outcome))
        return outcome

    def record_arguments(client, function, *arguments, **options):
        messages.extend(
            pickle.dumps(value) for value in arguments if not isinstance(value, distributed.Future)
        )
        return submit(client, function, *arguments, **options)

    monkeypatch.setattr(dask_executor, "capture_failure", record_result)
    monkeypatch.setattr(distributed.Client, "submit", record_arguments)
    return messages


@pytest.mark.parametrize("output_format", ["seg", "rtstruct"])
def test_patient_identifiers_are_not_sent_to_cluster(
    tmp_path, cohort, cluster, traffic, run_cli, output_format
):
    pixels, _, (x, y) = cohort.render_case(0)
    write_slice(
        tmp_path / "Smithson" / "ID4711.dcm", 0, pixels.astype(np.uint16), PatientName="Smithson^Jane"
    )
    options = "--format", output_format, "--scheduler", cluster.scheduler_address, "-o", tmp_path / "out"
    run_cli("segment", tmp_path / "Smithson", "--at", f"{x:.0f},{y:.0f}", *options)
    assert len(traffic) == 4
    assert not any(b"Smithson" in message or b"ID4711" in message for message in traffic)
    (path,) = (tmp_path / "out").glob("*.dcm")
    assert pydicom.dcmread(path).PatientName == "Smithson^Jane"


def test_file_names_are_not_sent_to_cluster(tmp_path, cohort, cluster, traffic, run_cli):
    pixels, _, (x, y) = cohort.render_case(0)
    content = write_raster_image(tmp_path / "a.png", pixels).read_bytes()
    with zipfile.ZipFile(tmp_path / "images.zip", "w") as archive:
        archive.writestr("Smithson.png", content)
        archive.writestr("Smithson truncated.png", content[:200])
    options = "--scheduler", cluster.scheduler_address, "-o", tmp_path / "out"
    output = run_cli("segment", tmp_path / "images.zip", "--at", f"{x:.0f},{y:.0f}", *options, exit_code=1)
    assert traffic and not any(b"Smithson" in message for message in traffic)
    assert "Smithson truncated.png" in output and (tmp_path / "out" / "Smithson.png").exists()


@pytest.mark.parametrize(("component", "cause"), [("worker", "All workers"), ("scheduler", "connection")])
def test_stopped_cluster_gives_one_message_and_batch_resumes(
    tmp_path, cohort, cluster, run_cli, monkeypatch, component, cause
):
    monkeypatch.setattr(dask_executor, "_WORKER_RESTART_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(dask_executor, "_MIN_ASSUMED_THREAD_COUNT", 1)
    monkeypatch.setattr(dask_executor, "MAX_PENDING_PER_WORKER", 1)
    restore_names = dask_executor.restore_names

    def stop_component(outcome, case):
        cluster.sync(cluster.workers[0].close)
        if component == "scheduler":
            cluster.sync(cluster.scheduler.close)
        return restore_names(outcome, case)

    monkeypatch.setattr(dask_executor, "restore_names", stop_component)
    client_records = []
    monkeypatch.setattr(logging.getLogger("distributed.client"), "handle", client_records.append)
    argv = "segment", cohort.images, "--clicks", cohort.clicks, "-o", tmp_path / "out"
    output = run_cli(*argv, "--scheduler", cluster.scheduler_address, exit_code=2)
    (message,) = [line for line in output.splitlines() if "Segmenting" not in line]
    assert cause in message and "resume" in message
    assert not client_records
    assert "1 case kept" in run_cli(*argv)
