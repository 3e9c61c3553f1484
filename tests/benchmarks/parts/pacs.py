"""Retrieving a CT from Orthanc on the loopback interface, compared with DCMTK's getscu."""

import os
import shutil
import time

import inputs
import pytest
from harness import BenchmarkSkipped, Interface, Table, register_benchmark, time_process
from orthanc_server import AE_TITLE, LOOPBACK_ADDRESS, OrthancServer, find_dcmtk_program
from pacs_studies import retrieve_study

from wormtrail.core.io.pacs.servers import DEFAULT_AE_TITLE
from wormtrail.core.io.pacs.study_store import StudyStore

STUDY_UID = "1.2.3"
METHOD_TITLES = {"dicomweb": "DICOMweb", "get": "C-GET", "move": "C-MOVE"}


@register_benchmark(Interface.API, (100, 1000), "slices")
def benchmark_retrieval(context, slice_count):
    """Time each client on the same server. Wormtrail's time includes its queries and its verification."""
    try:
        server, getscu = OrthancServer(context.directory), find_dcmtk_program("getscu")
    except pytest.skip.Exception as error:
        raise BenchmarkSkipped(error.msg) from None
    output_directory = context.directory / "retrieved"
    # Without this variable, DCMTK, and so Orthanc, waits for a delayed TCP acknowledgment after each slice.
    os.environ["TCP_NODELAY"] = "1"
    samples = {}
    with server:
        server.upload_directory(inputs.generate_ct(slice_count))
        # The first run fills the server's caches.
        for _ in range(2):
            output_directory.mkdir()
            options = ["-S", "-aet", DEFAULT_AE_TITLE, "-aec", AE_TITLE, "-k", "QueryRetrieveLevel=STUDY"]
            options += ["-k", f"StudyInstanceUID={STUDY_UID}", LOOPBACK_ADDRESS, str(server.dicom_port)]
            samples["getscu"] = time_process([getscu, *options], output_directory)
            assert len(list(output_directory.iterdir())) == slice_count
            shutil.rmtree(output_directory)
        for method, title in METHOD_TITLES.items():
            store, start_cpu_seconds = StudyStore(output_directory), time.process_time()
            with context.time_block(f"Retrieving a CT by {title}") as samples[title]:
                assert retrieve_study(server.create_login(method), STUDY_UID, store) == []
            samples[title].note = f"{time.process_time() - start_cpu_seconds:.2f} s of CPU"
            assert store.count_instances(STUDY_UID) == slice_count
            shutil.rmtree(output_directory)
    rows = [
        [slice_count, title, f"{sample.seconds:.2f}", f"{sample.seconds / samples['getscu'].seconds:.2f}"]
        for title, sample in samples.items()
    ]
    return [Table(["Slices", "Client", "Seconds", "Relative to getscu"], rows)]
