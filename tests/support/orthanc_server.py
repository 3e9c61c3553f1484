"""Orthanc, a real PACS, run from a temporary configuration and contacted on the loopback interface."""

import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import requests

from wormtrail.app.selftest.pacs_server import LOOPBACK_ADDRESS, find_free_port
from wormtrail.core.io.pacs.servers import (
    DEFAULT_AE_TITLE,
    Authentication,
    PacsLogin,
    PacsProtocol,
    PacsServer,
)

AE_TITLE = "ORTHANC"
STORE_ONLY_AE_TITLE = "SENDER"
USER_NAME, PASSWORD = "reader", "correct horse"
METHODS = ("dicomweb", "get", "move")
"""The ways to retrieve. Queries and storage are the same for "get" and "move"."""
_EXECUTABLE = Path("/usr/sbin/Orthanc")
_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
_START_TIMEOUT_SECONDS = 120


def find_dcmtk_program(name):
    """Return the path of DCMTK's program `name`, which pynetdicom's script of that name shadows on PATH."""
    if not (dcmdump := shutil.which("dcmdump")):
        pytest.skip("dcmtk is not installed")
    return Path(dcmdump).with_name(name)


class OrthancServer:
    """A context manager that runs Orthanc in `directory`. `certificate_path` turns on mutual DICOM TLS.

    Orthanc 1.10 cannot bind to one interface, so its configuration refuses all but loopback peers. Debian's
    build crashes on HTTPS requests, so DICOMweb is never encrypted.
    """

    def __init__(self, directory, certificate_path=None):
        if not (_EXECUTABLE.exists() and _PLUGIN.exists()):
            pytest.skip("orthanc and orthanc-dicomweb are not installed")
        self.directory, self._certificate_file = directory, str(certificate_path or "")
        self.http_port, self.dicom_port, self.move_port = _find_distinct_ports(3)
        self.url = f"http://{LOOPBACK_ADDRESS}:{self.http_port}"
        self.process = None

    def __enter__(self):
        self.start_process()
        return self

    def __exit__(self, *_):
        self.kill_process()

    def start_process(self):
        configuration_path = self.directory / "orthanc.json"
        configuration_path.write_text(json.dumps(self._create_configuration()))
        log_path = self.directory / "orthanc.log"
        with log_path.open("wb") as log_file:
            self.process = subprocess.Popen(
                [_EXECUTABLE, configuration_path], stdout=log_file, stderr=log_file
            )
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while b"Orthanc has started" not in log_path.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill_process()
                raise RuntimeError(f"Orthanc did not start: {log_path.read_text()}")
            time.sleep(0.02)

    def kill_process(self):
        self.process.kill()
        self.process.wait()

    def create_login(self, method, **overrides):
        """Return the login for one of `METHODS`. `overrides` are `PacsServer` fields."""
        if method == "dicomweb":
            settings = {"use_tls": False, "authentication": Authentication.PASSWORD, "user_name": USER_NAME}
            server = PacsServer(
                "Orthanc", PacsProtocol.DICOMWEB, f"{self.url}/dicom-web", **settings | overrides
            )
            return PacsLogin(server, PASSWORD)
        settings = {"called_ae_title": AE_TITLE, "move_port": self.move_port if method == "move" else 0}
        settings |= dict.fromkeys(("ca_file", "certificate_file"), self._certificate_file)
        settings["use_tls"] = bool(self._certificate_file)
        address = f"{LOOPBACK_ADDRESS}:{self.dicom_port}"
        return PacsLogin(PacsServer("Orthanc", PacsProtocol.DIMSE, address, **settings | overrides))

    def upload_directory(self, directory):
        for path in sorted(directory.rglob("*.dcm")):
            self._post_request("instances", path.read_bytes())

    def count_instances(self, study_uid, modality):
        query = {"Level": "Instance", "Query": {"StudyInstanceUID": study_uid, "Modality": modality}}
        return len(self._post_request("tools/find", json.dumps(query)))

    def _post_request(self, resource, body):
        with requests.Session() as session:
            session.trust_env, session.auth = False, (USER_NAME, PASSWORD)
            response = session.post(f"{self.url}/{resource}", body)
        response.raise_for_status()
        return response.json()

    def _create_configuration(self):
        use_tls = bool(self._certificate_file)
        client = {
            "AET": DEFAULT_AE_TITLE,
            "Host": LOOPBACK_ADDRESS,
            "Port": self.move_port,
            "UseDicomTls": use_tls,
        }
        tls_settings = ("DicomTlsCertificate", "DicomTlsPrivateKey", "DicomTlsTrustedCertificates")
        return {
            "StorageDirectory": str(self.directory / "storage"),
            "Plugins": [str(_PLUGIN)],
            "HttpPort": self.http_port,
            "HttpThreadsCount": 4,
            "RemoteAccessAllowed": False,
            "AuthenticationEnabled": True,
            "RegisteredUsers": {USER_NAME: PASSWORD},
            "DicomAet": AE_TITLE,
            "DicomPort": self.dicom_port,
            "DicomCheckCalledAet": True,
            "DicomCheckModalityHost": True,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomModalities": {
                "wormtrail": client,
                "sender": client | {"AET": STORE_ONLY_AE_TITLE, "AllowFind": False},
            },
            "DefaultEncoding": "Utf8",
            "SyncStorageArea": False,
            "DicomTlsEnabled": use_tls,
            **dict.fromkeys(tls_settings if use_tls else (), self._certificate_file),
        }


def _find_distinct_ports(count):
    ports = set()
    while len(ports) < count:
        ports.add(find_free_port())
    return ports


def is_port_open(port):
    with socket.socket() as connection:
        return connection.connect_ex((LOOPBACK_ADDRESS, port)) == 0
