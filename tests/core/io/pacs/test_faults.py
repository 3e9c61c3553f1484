"""Faulty servers, invalid settings and local failures, with a server in this process."""

import copy
import logging
import socket
import threading
from contextlib import ExitStack
from dataclasses import replace
from datetime import date

import pytest
from orthanc_server import METHODS, is_port_open
from pacs_studies import build_result_objects, read_datasets, retrieve_study, use_memory_keyring, write_study
from resource_limits import limit_file_size, posix_only
from synthetic_files import make_dataset, write_slice

from wormtrail.app.selftest.pacs_server import AE_TITLE, DicomWebHandler, MemoryPacs, find_free_port
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.connection import open_client
from wormtrail.core.io.pacs.errors import PacsConnectionError, PacsRequestError
from wormtrail.core.io.pacs.query import StudyQuery, parse_date
from wormtrail.core.io.pacs.records import StoreStatus
from wormtrail.core.io.pacs.sending import ResultObject, iter_store_outcomes
from wormtrail.core.io.pacs.servers import Authentication, PacsLogin, PacsProtocol, PacsServer
from wormtrail.core.io.pacs.study_store import StudyStore
from wormtrail.core.io.scan import scan
from wormtrail.core.progress import Cancelled, ignore_progress
from wormtrail.core.project.user_data import get_user_data_directory
from wormtrail.core.workflows import pacs as workflow

PROTOCOLS = METHODS[:2]
SHORT_TIMEOUT_SECONDS = 0.3


def create_login(method, port, move_port=0, secret="", **settings):
    if method == "dicomweb":
        server = PacsServer(
            "Test", PacsProtocol.DICOMWEB, f"http://127.0.0.1:{port}", use_tls=False, **settings
        )
    else:
        settings |= {"called_ae_title": AE_TITLE, "move_port": move_port if method == "move" else 0}
        server = PacsServer("Test", PacsProtocol.DIMSE, f"127.0.0.1:{port}", use_tls=False, **settings)
    return PacsLogin(server, secret)


@pytest.fixture
def study_uid(tmp_path):
    return write_study(tmp_path / "images", [3, 2], Modality="CT")


@pytest.fixture
def pacs(tmp_path, study_uid):
    memory_pacs = MemoryPacs(list(read_datasets(tmp_path / "images").values()))
    memory_pacs.move_port = find_free_port()
    return memory_pacs


@pytest.fixture
def start_server(pacs):
    """A function that serves `pacs` for one of `METHODS` until the test ends, and returns its login."""
    with ExitStack() as stack:

        def serve_method(method, handler_class=None, **settings):
            is_web = method == "dicomweb"
            port = stack.enter_context(
                pacs.serve_dicomweb(None, handler_class) if is_web else pacs.serve_dimse()
            )
            return create_login(method, port, pacs.move_port, **settings)

        yield serve_method


@pytest.fixture
def store(tmp_path):
    return StudyStore(tmp_path / "retrieved")


def alter_retrieved_instances(pacs, alter):
    """Make `pacs` deliver `alter(instances)`, while its queries still describe the original instances."""
    pacs.find_matches = MemoryPacs(pacs.datasets).find_matches
    select_instances = MemoryPacs(pacs.datasets).select_instances
    pacs.select_instances = lambda keys: alter(select_instances(keys))


def list_slice_counts(store):
    return [series.slice_count for series in scan([store.root]).series]


def search_studies(login, query=None):
    with open_client(login) as client:
        return client.search_studies(query or StudyQuery("Doe"))


def send_objects(login, objects):
    with open_client(login) as client:
        return [outcome for _, outcome in iter_store_outcomes(client, objects, ignore_progress)]


@pytest.mark.parametrize("method", PROTOCOLS)
def test_refused_connection_is_named(method):
    with pytest.raises(PacsConnectionError, match=r"Cannot connect to Test at .*refused"):
        search_studies(create_login(method, find_free_port()))


@pytest.mark.parametrize("method", PROTOCOLS)
def test_silent_server_times_out(method):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        login = create_login(method, listener.getsockname()[1], timeout_seconds=SHORT_TIMEOUT_SECONDS)
        with pytest.raises(PacsConnectionError, match=r"Test did not respond within 0\.3 seconds"):
            search_studies(login)


@pytest.mark.parametrize("method", ["get", "move"])
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_stalled_transfer_ends_on_timeout_or_cancellation(
    pacs, start_server, study_uid, store, method, is_cancelled
):
    has_stalled, may_continue = threading.Event(), threading.Event()

    def stall_after_one_instance(event):
        responses = MemoryPacs.handle_get(pacs, event)
        yield from (next(responses), next(responses))
        has_stalled.set()
        may_continue.wait()

    def raise_if_cancelled():
        if is_cancelled and has_stalled.is_set():
            raise Cancelled
        if has_stalled.is_set():  # Shortened only now, so that a slow machine cannot time out earlier.
            vars(login.server)["timeout_seconds"] = SHORT_TIMEOUT_SECONDS

    pacs.handle_get = stall_after_one_instance
    login = start_server(method)
    error_type, message = (Cancelled, None) if is_cancelled else (WormtrailError, "1 of 3 .* did not respond")
    try:
        with pytest.raises(error_type, match=message):
            retrieve_study(login, study_uid, store, raise_if_cancelled=raise_if_cancelled)
    finally:
        may_continue.set()
    assert not is_port_open(pacs.move_port)
    assert list_slice_counts(store) == []


@pytest.mark.parametrize("method", METHODS)
def test_missing_instance_leaves_only_its_series_incomplete(pacs, start_server, study_uid, store, method):
    missing = pacs.datasets[1]
    is_missing = True
    alter_retrieved_instances(
        pacs, lambda items: [item for item in items if item is not missing or not is_missing]
    )
    login = start_server(method)
    (error,) = retrieve_study(login, study_uid, store)
    assert (
        error == "Series 1 is incomplete, with 2 of 3 images. Test did not send all the images that it lists."
    )
    assert list_slice_counts(store) == [2]
    is_missing = False
    assert retrieve_study(login, study_uid, store) == []
    assert list_slice_counts(store) == [3, 2]


@pytest.mark.parametrize("method", METHODS)
def test_duplicate_or_foreign_instances_do_not_complete_a_series(
    pacs, start_server, study_uid, store, method
):
    foreign = copy.deepcopy(pacs.datasets[2])
    foreign.StudyInstanceUID, foreign.PatientName = "1.2.999", "Other^Patient"
    alter_retrieved_instances(pacs, lambda items: [*items[:2], items[0], foreign])
    (error,) = retrieve_study(start_server(method), study_uid, store)[:1]
    assert error.startswith("Series 1 is incomplete, with 2 of 3 images.")
    assert {str(dataset.PatientName) for dataset in read_datasets(store.root).values()} == {"Doe^Jane"}


def test_series_without_a_count_is_verified_by_its_instance_list(pacs, start_server, study_uid, store):
    alter_retrieved_instances(pacs, lambda items: items[:2])
    find_matches = pacs.find_matches

    def find_without_counts(level, keys):
        matches = find_matches(level, keys)
        for match in matches:
            match.NumberOfSeriesRelatedInstances = None
        return matches

    pacs.find_matches = find_without_counts
    login = start_server("dicomweb")
    assert ["Series 1 is incomplete" in error for error in retrieve_study(login, study_uid, store)] == [True]
    assert list_slice_counts(store) == [2]


def test_truncated_instance_list_cannot_complete_a_resumed_series(pacs, start_server, study_uid, store):
    alter_retrieved_instances(pacs, lambda items: items[:2])
    find_matches = pacs.find_matches
    pacs.find_matches = lambda level, keys: find_matches(level, keys)[:2]
    login = start_server("dicomweb")
    for _ in range(2):
        assert ["with 2 of 3 images" in error for error in retrieve_study(login, study_uid, store)] == [True]


def test_series_that_has_grown_on_the_server_is_completed(pacs, start_server, study_uid, store):
    late_instance, login = pacs.datasets.pop(2), start_server("dicomweb")
    assert retrieve_study(login, study_uid, store) == []
    pacs.datasets.append(late_instance)
    assert retrieve_study(login, study_uid, store) == []
    assert list_slice_counts(store) == [3, 2]


def test_cine_stored_as_one_series_per_slice_opens_only_when_whole(pacs, start_server, store, tmp_path):
    for z in range(3):
        elements = {"SeriesInstanceUID": f"1.2.3.4.{z}", "SeriesNumber": z, "SeriesDescription": f"sax_b{z}"}
        for phase in range(2):
            write_slice(tmp_path / "cine" / f"{z}{phase}.dcm", 5 * z, TriggerTime=40 * phase, **elements)
    pacs.datasets = list(read_datasets(tmp_path / "cine").values())
    alter_retrieved_instances(pacs, lambda items: [item for item in items if item.SeriesNumber < 2])
    login = start_server("dicomweb")
    assert len(retrieve_study(login, "1.2.3", store)) == 1
    assert list_slice_counts(store) == []
    del pacs.select_instances
    assert retrieve_study(login, "1.2.3", store) == []
    assert list_slice_counts(store) == [3]


@posix_only
@pytest.mark.parametrize("method", METHODS)
def test_full_disk_is_named_and_leaves_no_partial_file(start_server, study_uid, store, method):
    login = start_server(method)
    with (
        pytest.raises(WormtrailError, match=r"0 of 3 images. Cannot write to .*: File too large"),
        limit_file_size(1000),
    ):
        retrieve_study(login, study_uid, store)
    assert list(store.root.glob("*/*/*")) == []


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_text_from_the_server_never_becomes_a_path(pacs, start_server, study_uid, store, tmp_path):
    for index, dataset in enumerate(pacs.datasets):
        dataset.PatientName = dataset.SeriesDescription = "../../name"
        if index < 3:
            dataset.SOPInstanceUID = f"../../../instance{index}"
        else:
            dataset.SeriesInstanceUID = "../../series"
    (error,) = retrieve_study(start_server("dicomweb"), study_uid, store)
    assert 'SeriesInstanceUID="../../series" is not a valid UID' in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["images", "retrieved"]
    assert len(list(store.root.glob("study-*/series-*/????????????.dcm"))) == 3
    assert "is not a valid UID" in retrieve_study(start_server("get"), "*", store)[0]


def test_clearing_deletes_only_retrieved_studies_and_not_during_a_retrieval(start_server, study_uid, store):
    def try_clearing(*_):
        with pytest.raises(WormtrailError, match="is running"):
            store.delete_studies()

    retrieve_study(
        start_server("dicomweb"), study_uid, store, lambda fraction, _: fraction < 1 or try_clearing()
    )
    (store.root / "study-notes").mkdir()
    assert store.describe_usage() == "1 study (1 MB)"
    store.delete_studies()
    assert [path.name for path in store.root.glob("study-*")] == ["study-notes"]


class ShortPageHandler(DicomWebHandler):
    def send_matches(self, matches, offset, limit):
        super().send_matches(matches, offset, 1)


class NoOffsetHandler(DicomWebHandler):
    def send_matches(self, matches, offset, limit):
        super().send_matches(matches, 0, 1)

    def end_headers(self):
        self.send_header("Warning", "299 test: There are 1 additional results that can be requested")
        super().end_headers()


def test_short_pages_are_followed_and_an_ignored_offset_is_reported(start_server, study_uid):
    with open_client(start_server("dicomweb", ShortPageHandler)) as client:
        assert [series.instance_count for series in client.list_series(study_uid)] == [3, 2]
    with open_client(start_server("dicomweb", NoOffsetHandler)) as client:
        with pytest.raises(PacsRequestError, match="lists only the first 1 series"):
            client.list_series(study_uid)
        assert client.search_studies(StudyQuery("Doe")).is_truncated


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (204, b"", None),
        (200, b"<html>Log in</html>", "is not DICOMweb"),
        (200, b'["text"]', "is not DICOMweb"),
        (503, b"", "Test returned HTTP 503 Service Unavailable"),
        (302, b"", "redirects to another address"),
    ],
)
def test_http_response_is_reported_after_one_request(start_server, status, body, message):
    request_paths = []

    class FixedResponseHandler(DicomWebHandler):
        def do_GET(self):
            request_paths.append(self.path)
            self.send_body(body, status=status)

        def end_headers(self):
            self.send_header("Location", "/moved")
            super().end_headers()

    login = start_server("dicomweb", FixedResponseHandler)
    if message:
        with pytest.raises(WormtrailError, match=message):
            search_studies(login)
    else:
        assert search_studies(login).items == []
    assert len(request_paths) == 1


def test_request_has_the_token_and_escaped_text_and_ignores_the_proxy(start_server, monkeypatch):
    requests = []

    class RecordingHandler(DicomWebHandler):
        def do_GET(self):
            requests.append((self.path, self.headers))
            super().do_GET()

    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{find_free_port()}")
    monkeypatch.setenv("no_proxy", "")
    login = start_server("dicomweb", RecordingHandler, secret="abc", authentication=Authentication.TOKEN)
    assert search_studies(login, StudyQuery(patient_id="é 1+&limit#")).items == []
    path, headers = requests[0]
    assert "PatientID=%C3%A9%201%2B%26limit%23&" in path
    assert (headers["Authorization"], f"http://{headers['Host']}") == ("Bearer abc", login.server.address)


@pytest.mark.parametrize(("status", "is_truncated"), [(0xFE00, True), (0xA700, True), (0x0000, False)])
def test_find_that_ends_early_is_truncated(pacs, start_server, status, is_truncated):
    pacs.handle_find = lambda event: iter(
        [(0xFF01, next(MemoryPacs.handle_find(pacs, event))[1]), (status, None)]
    )
    matches = search_studies(start_server("get"))
    assert (len(matches.items), matches.is_truncated) == (1, is_truncated)


def test_find_failure_is_not_an_empty_result(pacs, start_server):
    pacs.handle_find = lambda _: iter([(make_dataset(Status=0xA700, ErrorComment="Busy"), None)])
    with pytest.raises(PacsRequestError, match=r"status 0xA700 \(Refused: Out of Resources\): Busy"):
        search_studies(start_server("get"))


@pytest.mark.parametrize("method", PROTOCOLS)
def test_each_object_has_its_own_outcome_and_a_retry_sends_only_the_rest(
    pacs, start_server, tmp_path, method
):
    statuses = iter([0xA700, 0xB000, 0, 0])

    def store_with_next_status(content):
        if (status := next(statuses)) != 0xA700:
            MemoryPacs.store_instance(pacs, content)
        return status

    pacs.store_instance = store_with_next_status
    login = start_server(method)
    seg, rtstruct, report = send_objects(login, build_result_objects(tmp_path / "images" / "1"))
    assert str(seg.message) == "Failed: The server returned status 0xA700 (Refused: Out of Resources)."
    assert str(rtstruct.message).startswith(
        "Stored with a warning: The server returned status 0xB000 (Coercion"
    )
    assert str(report.message) == "Failed: The SEG to which it refers was not stored."
    outcomes = send_objects(login, build_result_objects(tmp_path / "images" / "1"))
    assert [item.status for item in outcomes] == [
        StoreStatus.STORED,
        StoreStatus.ALREADY_STORED,
        StoreStatus.STORED,
    ]
    assert sorted(dataset.Modality for dataset in pacs.datasets[5:]) == ["RTSTRUCT", "SEG", "SR"]


def test_storage_counts_only_if_the_http_response_confirms_it(start_server, tmp_path):
    confirmation = make_dataset(
        ReferencedSOPSequence=[make_dataset(ReferencedSOPInstanceUID="1.2")]
    ).to_json()
    responses = [
        (confirmation.encode(), "application/dicom+json; charset=utf-8", 200),
        (b"", "text/plain", 200),
        (b"<html>Log in</html>", "text/html", 200),
        (b"", "text/plain", 409),
        (b"", "text/plain", 507),
    ]

    class ScriptedHandler(DicomWebHandler):
        def send_store_status(self, status):
            self.send_body(*responses.pop(0))

    seg, *_ = build_result_objects(tmp_path / "images" / "1")
    with open_client(start_server("dicomweb", ScriptedHandler)) as client:
        assert [str(client.store_instance(seg.content).message) for _ in range(5)] == [
            "Stored.",
            "Stored.",
            "Failed: The server returned HTTP 200 without confirming the storage.",
            "Failed: The server returned HTTP 409 without confirming the storage.",
            "Failed: Test returned HTTP 507 Insufficient Storage.",
        ]
    with pytest.raises(WormtrailError, match="truncated"):
        ResultObject.from_content(seg.content[:-2])


def test_libraries_log_nothing_at_any_level(start_server, study_uid, store, caplog):
    logins = [
        start_server(method, authentication=Authentication.TOKEN, secret="hunter2") for method in PROTOCOLS
    ]
    with caplog.at_level(logging.DEBUG):
        for login in logins:
            assert len(search_studies(login).items) == 1
            assert retrieve_study(login, study_uid, store) == []
    assert {record.name for record in caplog.records} <= {"filelock"}
    assert "hunter2" not in repr(logins)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"address": "http://pacs.test/"}, "is not encrypted"),
        ({"address": "https://pacs.test/", "use_tls": False}, "always uses TLS"),
        ({"address": "https://user:hunter2@pacs.test/"}, "entered separately"),
        ({"address": "https://pacs.test/?token=hunter2"}, "entered separately"),
        ({"address": "https://pacs.test:port/"}, "must have the form https"),
        ({"protocol": PacsProtocol.DIMSE, "address": "pacs.test"}, "host:port"),
        ({"protocol": PacsProtocol.DIMSE, "address": "pacs.test:104", "called_ae_title": "A\\B"}, "AE title"),
        (
            {"protocol": PacsProtocol.DIMSE, "address": "pacs.test:104", "move_port": 1},
            "requires a certificate",
        ),
        ({"timeout_seconds": float("nan")}, "timeout"),
    ],
)
def test_unsafe_or_invalid_server_is_refused(settings, message):
    server = PacsServer("Test", PacsProtocol.DICOMWEB, "https://pacs.test/", called_ae_title="PACS")
    with pytest.raises(WormtrailError, match=message) as error:
        replace(server, **settings)
    assert "hunter2" not in str(error.value)


def test_secret_goes_only_to_the_keyring_and_only_for_its_address(monkeypatch):
    secrets = use_memory_keyring(monkeypatch)
    server = PacsServer(
        "Test", PacsProtocol.DICOMWEB, "https://pacs.test", authentication=Authentication.TOKEN
    )
    assert workflow.save_server(PacsLogin(server, "hunter2"))
    assert workflow.load_login(workflow.find_server("test")) == PacsLogin(server, "hunter2")
    assert [b"hunter2" in path.read_bytes() for path in get_user_data_directory().iterdir()] == [False]
    moved_server = replace(server, address="https://other.test")
    assert workflow.load_login(moved_server) is None
    workflow.save_server(PacsLogin(moved_server), server)
    assert (workflow.load_servers(), secrets) == ([moved_server], {})


@pytest.mark.parametrize("text", ["2024-03-05", "20240305", "2024/3/5", " 2024.03.05 "])
def test_date_spellings_are_equivalent(text):
    assert parse_date(text) == date(2024, 3, 5)


@pytest.mark.parametrize(
    ("create_value", "message"),
    [
        (lambda: parse_date("03/05/2024"), "YYYY-MM-DD"),
        (lambda: StudyQuery(" , "), "Specify a patient name"),
        (lambda: StudyQuery(patient_id="a\nb"), "one line"),
        (lambda: StudyQuery(modality="CT\\MR"), "not a single code"),
        (lambda: StudyQuery(first_date=date(2024, 1, 2), last_date=date(2024, 1, 1)), "after the last date"),
    ],
)
def test_invalid_query_is_refused(create_value, message):
    with pytest.raises(WormtrailError, match=message):
        create_value()
