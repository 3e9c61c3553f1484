"""A minimal in-memory PACS on the loopback interface, for both protocols."""

import io
import json
import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.parser import BytesParser
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, override
from urllib.parse import parse_qsl, urlsplit

from pydicom import Dataset, dcmread
from pynetdicom import AE, evt
from pynetdicom.status import STATUS_FAILURE, code_to_category

from wormtrail.core.io.dicom.derived_objects import create_dataset
from wormtrail.core.io.pacs import dimse
from wormtrail.core.io.pacs.association import POLL_INTERVAL_SECONDS
from wormtrail.core.io.pacs.listener import listen_for_associations
from wormtrail.core.io.pacs.records import SERIES_KEYWORDS, STUDY_KEYWORDS

LOOPBACK_ADDRESS = "127.0.0.1"
AE_TITLE = "SELFTEST"
_UNIQUE_KEYS = {"STUDY": "StudyInstanceUID", "SERIES": "SeriesInstanceUID", "IMAGE": "SOPInstanceUID"}
_LEVELS_BY_RESOURCE = {"studies": "STUDY", "series": "SERIES", "instances": "IMAGE"}
_RETURNED_KEYWORDS = (*STUDY_KEYWORDS, *SERIES_KEYWORDS, "SOPInstanceUID", "SOPClassUID")
# The storage SOP classes of MR images, SEG, RTSTRUCT, comprehensive SR and encapsulated PDF.
_SOP_CLASSES = [f"1.2.840.10008.5.1.4.1.1.{suffix}" for suffix in ("4", "66.4", "481.3", "88.33", "104.1")]
_PENDING = 0xFF00
_BOUNDARY = "selftest-boundary"


class MemoryPacs:
    """Matches only exact UIDs, and keeps every instance that it receives, even a duplicate."""

    def __init__(self, datasets: list[Dataset]) -> None:
        self.datasets = datasets
        self.move_port = 0
        """The port of the C-MOVE destination."""

    def select_instances(self, keys: Mapping[str, Any] | Dataset) -> list[Dataset]:
        """Return the instances that match each unique key in `keys`, which is a UID or a list of UIDs."""
        uids_by_keyword = {
            keyword: [value] if isinstance(value, str) else value
            for keyword in _UNIQUE_KEYS.values()
            if (value := keys.get(keyword))
        }
        return [
            dataset
            for dataset in self.datasets
            if all(dataset.get(keyword) in uids for keyword, uids in uids_by_keyword.items())
        ]

    def find_matches(self, level: str, keys: Mapping[str, Any] | Dataset) -> list[Dataset]:
        instances_by_uid: dict[str, list[Dataset]] = {}
        for dataset in self.select_instances(keys):
            instances_by_uid.setdefault(dataset[_UNIQUE_KEYS[level]].value, []).append(dataset)
        matches = []
        for first, *others in instances_by_uid.values():
            values = {keyword: first.get(keyword) for keyword in _RETURNED_KEYWORDS}
            if level != "IMAGE":
                values[f"NumberOf{level.capitalize()}RelatedInstances"] = 1 + len(others)
            matches.append(create_dataset(SpecificCharacterSet="ISO_IR 192", **values))
        return matches

    def store_instance(self, content: bytes) -> int:
        """Keep the DICOM file `content`, and return a DICOM status."""
        self.datasets.append(dcmread(io.BytesIO(content)))
        return 0

    @contextmanager
    def serve_dimse(self) -> Iterator[int]:
        """Answer DIMSE requests during the block, and yield the port."""
        entity = AE(AE_TITLE)
        entity.require_called_aet = True
        for sop_class in (
            dimse.VERIFICATION,
            dimse.STUDY_ROOT_FIND,
            dimse.STUDY_ROOT_GET,
            dimse.STUDY_ROOT_MOVE,
        ):
            entity.add_supported_context(sop_class)
        for sop_class in _SOP_CLASSES:
            entity.add_supported_context(sop_class, dimse.UNCOMPRESSED_SYNTAXES, scu_role=True, scp_role=True)
            entity.add_requested_context(sop_class, dimse.UNCOMPRESSED_SYNTAXES)
        handlers = [
            (evt.EVT_C_FIND, self.handle_find),
            (evt.EVT_C_GET, self.handle_get),
            (evt.EVT_C_MOVE, self.handle_move),
            (evt.EVT_C_STORE, lambda event: self.store_instance(event.encoded_dataset())),
        ]
        with listen_for_associations(entity, (LOOPBACK_ADDRESS, 0), handlers) as port:
            yield port

    @contextmanager
    def serve_dicomweb(
        self, tls_context: ssl.SSLContext | None = None, handler_class: type[DicomWebHandler] | None = None
    ) -> Iterator[int]:
        """Answer DICOMweb requests during the block, and yield the port."""
        with ThreadingTCPServer(
            (LOOPBACK_ADDRESS, 0), partial(handler_class or DicomWebHandler, self)
        ) as server:
            server.daemon_threads = True
            if tls_context:
                server.socket = tls_context.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(POLL_INTERVAL_SECONDS,), daemon=True).start()
            try:
                yield server.server_address[1]
            finally:
                server.shutdown()

    def handle_find(self, event: evt.Event) -> Iterator[tuple[int, Dataset]]:
        for match in self.find_matches(event.identifier.QueryRetrieveLevel, event.identifier):
            yield _PENDING, match

    def handle_get(self, event: evt.Event) -> Iterator[object]:
        instances = self.select_instances(event.identifier)
        yield len(instances)
        yield from ((_PENDING, dataset) for dataset in instances)

    def handle_move(self, event: evt.Event) -> Iterator[object]:
        yield LOOPBACK_ADDRESS, self.move_port
        yield from self.handle_get(event)


class DicomWebHandler(BaseHTTPRequestHandler):
    def __init__(self, pacs: MemoryPacs, *args: Any) -> None:
        self.pacs = pacs
        super().__init__(*args)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        components = url.path.strip("/").split("/")
        keys = dict(zip(_UNIQUE_KEYS.values(), components[1::2], strict=False))
        if level := _LEVELS_BY_RESOURCE.get(components[-1]):
            query = dict(parse_qsl(url.query))
            matches = self.pacs.find_matches(level, query | keys)
            self.send_matches(matches, int(query["offset"]), int(query["limit"]))
        else:
            self.send_instances(self.pacs.select_instances(keys))

    def do_POST(self) -> None:
        header = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        message = BytesParser().parsebytes(header + self.rfile.read(int(self.headers["Content-Length"])))
        _, part = message.walk()
        content = part.get_payload(decode=True)
        assert isinstance(content, bytes)
        self.send_store_status(self.pacs.store_instance(content))

    def send_matches(self, matches: list[Dataset], offset: int, limit: int) -> None:
        page = [match.to_json_dict() for match in matches[offset : offset + limit]]
        self.send_body(json.dumps(page).encode())

    def send_instances(self, datasets: list[Dataset]) -> None:
        body = io.BytesIO()
        for dataset in datasets:
            dataset.save_as(content := io.BytesIO())
            body.write(f"--{_BOUNDARY}\r\nContent-Type: application/dicom\r\n\r\n".encode())
            body.write(content.getvalue() + b"\r\n")
        body.write(f"--{_BOUNDARY}--".encode())
        self.send_body(body.getvalue(), f'multipart/related; type="application/dicom"; boundary={_BOUNDARY}')

    def send_store_status(self, status: int) -> None:
        if code_to_category(status) == STATUS_FAILURE:
            response = create_dataset(FailedSOPSequence=[create_dataset(FailureReason=status)])
            self.send_body(response.to_json().encode(), status=HTTPStatus.CONFLICT)
        else:
            response = create_dataset(ReferencedSOPSequence=[create_dataset(WarningReason=status or None)])
            self.send_body(response.to_json().encode())

    def send_body(
        self, body: bytes, content_type: str = "application/dicom+json", status: int = HTTPStatus.OK
    ) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    @override
    def log_message(self, format: str, *args: Any) -> None:
        """Discard the request log, which the base class prints."""


def find_free_port() -> int:
    with socket.create_server((LOOPBACK_ADDRESS, 0)) as listener:
        return listener.getsockname()[1]
