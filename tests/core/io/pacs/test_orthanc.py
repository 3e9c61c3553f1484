"""Queries, retrieval and storage against Orthanc, by each protocol."""

import ipaddress
import signal
import ssl
import threading
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from orthanc_server import METHODS, STORE_ONLY_AE_TITLE, OrthancServer, is_port_open
from pacs_studies import build_result_objects, read_datasets, retrieve_study, write_study
from pydicom import uid
from resource_limits import posix_only
from synthetic_files import write_slice

from wormtrail.app.selftest.pacs_server import MemoryPacs, find_free_port
from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs import client as client_module
from wormtrail.core.io.pacs import dicomweb
from wormtrail.core.io.pacs.connection import open_client
from wormtrail.core.io.pacs.errors import PacsConnectionError
from wormtrail.core.io.pacs.query import StudyQuery
from wormtrail.core.io.pacs.records import StoreStatus
from wormtrail.core.io.pacs.sending import iter_store_outcomes
from wormtrail.core.io.pacs.servers import PacsLogin, PacsProtocol, PacsServer
from wormtrail.core.io.pacs.study_store import LocalSeries, StudyStore
from wormtrail.core.io.scan import scan
from wormtrail.core.progress import ignore_progress

PROTOCOLS = METHODS[:2]
PATIENTS = {
    "Q1": ("Quimby^Anna", "A 1+2", "19990301", "MR"),
    "Q2": ("Quimby^Bert", "A2", "19990302", "CT"),
    "Q*": ("Quigley^Cleo", "A&x=%41", "19990303", "CT"),
    "Q,1": ("Qu*^Dora", "A?", "19990304", "MR"),
    "Q5": ("Qüller^Émile", "A5", "19990305", "MR"),
}
"""(name, accession number, date, modality) by patient ID."""
# 24 MB, which exceeds the socket buffers, so that a transfer cannot finish after the server is killed.
LARGE_SLICE_COUNT, LARGE_SLICE_SHAPE = 12, (1024, 1024)


@pytest.fixture(scope="module")
def searchable_orthanc(orthanc, tmp_path_factory):
    directory = tmp_path_factory.mktemp("patients")
    for index, (patient_id, (name, accession, study_date, modality)) in enumerate(PATIENTS.items()):
        elements = {
            "PatientName": name,
            "AccessionNumber": accession,
            "StudyDate": study_date,
            "Modality": modality,
        }
        write_study(
            directory / str(index), [1], SpecificCharacterSet="ISO_IR 192", PatientID=patient_id, **elements
        )
    orthanc.upload_directory(directory)
    return orthanc


@pytest.fixture(scope="module")
def killable_orthanc(tmp_path_factory):
    """A server with the large study 1.2.3, whose files are in `directory`/images."""
    with OrthancServer(directory := tmp_path_factory.mktemp("killable")) as server:
        for z in range(LARGE_SLICE_COUNT):
            write_slice(directory / "images" / f"{z}.dcm", z, np.full(LARGE_SLICE_SHAPE, z, np.uint16))
        server.upload_directory(directory / "images")
        yield server


@pytest.fixture
def store(tmp_path):
    return StudyStore(tmp_path / "retrieved")


def search_patient_ids(login, **criteria):
    with open_client(login) as client:
        matches = client.search_studies(StudyQuery(**criteria))
    assert not matches.is_truncated
    return [study.patient_id for study in matches.items]


def write_certificate(path):
    """Write a self-signed certificate for 127.0.0.1 and its private key to `path`."""
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={path.stem}")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    encoding = serialization.Encoding.PEM
    key_bytes = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(key_bytes + certificate.public_bytes(encoding))
    return path


@pytest.mark.parametrize("method", PROTOCOLS)
@pytest.mark.parametrize(
    ("criteria", "expected_ids"),
    [
        ({"patient_name": "quimby"}, ["Q2", "Q1"]),
        ({"patient_name": " Quimby, B "}, ["Q2"]),
        ({"patient_name": "Qüller Émile"}, ["Q5"]),
        ({"patient_id": "Q1"}, ["Q1"]),
        ({"accession": "A 1+2"}, ["Q1"]),
        ({"first_date": date(1999, 3, 2), "last_date": date(1999, 3, 2)}, ["Q2"]),
        ({"first_date": date(1999, 3, 4), "patient_name": "Q"}, ["Q5", "Q,1"]),
        ({"last_date": date(1999, 3, 3), "modality": "ct"}, ["Q*", "Q2"]),
        ({"patient_id": "absent"}, []),
        # Wildcards, delimiters and URL syntax match only themselves.
        ({"patient_id": "Q*"}, ["Q*"]),
        ({"patient_id": "Q,1"}, ["Q,1"]),
        ({"patient_id": "Q1\\Q2"}, []),
        ({"patient_id": "*"}, []),
        ({"patient_name": "Qu*"}, ["Q,1"]),
        ({"accession": "A?"}, ["Q,1"]),
        ({"accession": "A&x=%41"}, ["Q*"]),
    ],
)
def test_search_matches_each_criterion_literally(searchable_orthanc, method, criteria, expected_ids):
    assert search_patient_ids(searchable_orthanc.create_login(method), **criteria) == expected_ids


@pytest.mark.parametrize("method", PROTOCOLS)
def test_search_reads_all_pages_and_reports_truncation(searchable_orthanc, method, monkeypatch):
    monkeypatch.setattr(dicomweb, "_PAGE_SIZE", 2)
    login = searchable_orthanc.create_login(method)
    assert search_patient_ids(login, patient_name="Q") == list(PATIENTS)[::-1]
    monkeypatch.setattr(client_module, "MAX_STUDY_COUNT", 3)
    with open_client(login) as client:
        matches = client.search_studies(StudyQuery("Q"))
    assert (len(matches.items), matches.is_truncated) == (3, True)


@pytest.mark.parametrize("method", METHODS)
def test_retrieval_preserves_every_instance_and_its_transfer_syntax(orthanc, method, tmp_path, store):
    study_uid = write_study(tmp_path / "images", [3, 2])
    compressed = read_datasets(tmp_path / "images" / "2").popitem()[1]
    compressed.compress(uid.RLELossless, generate_instance_uid=False)
    compressed.save_as(compressed.filename)
    orthanc.upload_directory(tmp_path / "images")
    assert retrieve_study(orthanc.create_login(method), study_uid, store) == []
    retrieved, originals = read_datasets(store.root), read_datasets(tmp_path / "images")
    assert retrieved.keys() == originals.keys()
    for instance_uid, original in originals.items():
        np.testing.assert_array_equal(retrieved[instance_uid].pixel_array, original.pixel_array)
    assert retrieved[compressed.SOPInstanceUID].file_meta.TransferSyntaxUID == uid.RLELossless
    assert [series.slice_count for series in scan([store.root]).series] == [3, 2]


def test_port_is_open_only_during_a_move(orthanc, tmp_path, store):
    study_uid = write_study(tmp_path / "images", [1])
    orthanc.upload_directory(tmp_path / "images")
    port_states = []
    login = orthanc.create_login("move")
    retrieve_study(login, study_uid, store, lambda *_: port_states.append(is_port_open(orthanc.move_port)))
    assert port_states[0] is False
    assert port_states[-1] is True
    assert not is_port_open(orthanc.move_port)


@pytest.mark.parametrize("method", METHODS)
def test_retrieval_resumes_after_the_server_is_killed(killable_orthanc, method, store, monkeypatch):
    server, login = killable_orthanc, killable_orthanc.create_login(method)

    def kill_after_two_images(_, activity):
        if "retrieved 2 of" in activity:
            server.kill_process()

    try:
        with pytest.raises(
            WormtrailError, match=r"incomplete, with \d+ of 12 images. The connection .* lost"
        ):
            retrieve_study(login, "1.2.3", store, kill_after_two_images)
    finally:
        server.kill_process()
        server.start_process()
    partial_paths = list(store.root.rglob("*.dcm"))
    assert 2 <= len(partial_paths) < LARGE_SLICE_COUNT
    assert not is_port_open(server.move_port)
    for paths in ([store.root], [partial_paths[0].parent], partial_paths):
        result = scan(paths)
        assert not result.series
        assert ["is incomplete" in str(file) for file in result.unreadable_files] == [True]
    # A power failure can truncate a file that was already renamed.
    partial_paths[0].write_bytes(partial_paths[0].read_bytes()[:-10])
    transferred, add_instance = [], LocalSeries.add_instance
    monkeypatch.setattr(
        LocalSeries, "add_instance", lambda *args: transferred.append(1) or add_instance(*args)
    )
    assert retrieve_study(login, "1.2.3", store) == []
    assert len(transferred) == LARGE_SLICE_COUNT - len(partial_paths) + 1
    assert read_datasets(store.root) == read_datasets(server.directory / "images")
    assert [series.slice_count for series in scan([store.root]).series] == [LARGE_SLICE_COUNT]


@posix_only
@pytest.mark.parametrize("method", PROTOCOLS)
def test_retry_after_the_server_is_killed_during_a_send_adds_no_duplicate(killable_orthanc, method, tmp_path):
    server, study_uid = killable_orthanc, write_study(tmp_path / "images")
    with open_client(server.create_login(method)) as client:
        store_instance = client.store_instance

        def kill_during_second_request(content):
            if server.count_instances(study_uid, "SEG"):
                server.process.send_signal(signal.SIGSTOP)
                threading.Timer(0.1, server.process.kill).start()
            return store_instance(content)

        client.store_instance = kill_during_second_request
        objects = build_result_objects(tmp_path / "images")
        outcomes = [outcome for _, outcome in iter_store_outcomes(client, objects, ignore_progress)]
    server.kill_process()
    server.start_process()
    assert [outcome.status for outcome in outcomes] == [StoreStatus.STORED, *[StoreStatus.FAILED] * 2]
    assert all("Orthanc" in str(outcome.reason) for outcome in outcomes[1:])
    with open_client(server.create_login(method)) as client:
        rebuilt_objects = build_result_objects(tmp_path / "images")
        statuses = [
            outcome.status for _, outcome in iter_store_outcomes(client, rebuilt_objects, ignore_progress)
        ]
    assert statuses == [StoreStatus.ALREADY_STORED, *[StoreStatus.STORED] * 2]
    assert [server.count_instances(study_uid, modality) for modality in ("SEG", "RTSTRUCT", "SR")] == [
        1,
        1,
        1,
    ]


def test_server_that_permits_only_storage_receives_the_object(orthanc, tmp_path):
    study_uid = write_study(tmp_path / "images")
    seg, *_ = build_result_objects(tmp_path / "images")
    with open_client(orthanc.create_login("get", calling_ae_title=STORE_ONLY_AE_TITLE)) as client:
        ((_, outcome),) = iter_store_outcomes(client, [seg], ignore_progress)
    assert (outcome.status, orthanc.count_instances(study_uid, "SEG")) == (StoreStatus.STORED, 1)


def test_wrong_password_and_ae_title_are_named(orthanc):
    login = orthanc.create_login("dicomweb")
    for invalid_login, message in (
        (replace(login, secret="wrong"), r"Orthanc denied access \(HTTP 401\)"),
        (
            orthanc.create_login("get", called_ae_title="OTHER"),
            "refused the association from WORMTRAIL to OTHER",
        ),
    ):
        with open_client(invalid_login) as client, pytest.raises(PacsConnectionError, match=message):
            client.verify_connection()


def test_unreachable_move_destination_is_named(orthanc, tmp_path, store):
    study_uid = write_study(tmp_path / "images", [1])
    orthanc.upload_directory(tmp_path / "images")
    port = find_free_port()
    (error,) = retrieve_study(orthanc.create_login("move", move_port=port), study_uid, store)
    assert f"can reach the AE title WORMTRAIL at port {port}" in error


def test_tls_requires_a_trusted_certificate_for_the_host(tmp_path):
    certificate_path, other_path = (write_certificate(tmp_path / name) for name in ("pacs.pem", "other.pem"))
    study_uid = write_study(tmp_path / "images", [1])
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.load_cert_chain(certificate_path)
    web_pacs = MemoryPacs(list(read_datasets(tmp_path / "images").values()))
    with OrthancServer(tmp_path, certificate_path) as server, web_pacs.serve_dicomweb(tls_context) as port:
        server.upload_directory(tmp_path / "images")
        url = f"https://127.0.0.1:{port}"
        web_login = PacsLogin(PacsServer("Web", PacsProtocol.DICOMWEB, url, ca_file=str(certificate_path)))
        logins = [web_login, server.create_login("get"), server.create_login("move")]
        for method, login in zip(METHODS, logins, strict=True):
            store = StudyStore(tmp_path / method)
            assert retrieve_study(login, study_uid, store) == []
            assert store.count_instances(study_uid) == 1
        for login in logins[:2]:
            for overrides, reason in (
                ({"ca_file": ""}, "self-signed"),
                ({"ca_file": str(other_path)}, "self-signed"),
                ({"address": login.server.address.replace("127.0.0.1", "localhost")}, "Hostname mismatch"),
            ):
                with (
                    open_client(PacsLogin(replace(login.server, **overrides))) as client,
                    pytest.raises(PacsConnectionError, match=f"is not trusted: {reason}"),
                ):
                    client.verify_connection()
