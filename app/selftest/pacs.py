"""The check of querying, retrieving and sending, against a server in this process."""

import sys
from dataclasses import replace
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
from pydicom import dcmread

from wormtrail.app.selftest.assertions import require_condition
from wormtrail.app.selftest.pacs_server import AE_TITLE, LOOPBACK_ADDRESS, MemoryPacs, find_free_port
from wormtrail.core.io.annotations.conversion import create_imported_outline
from wormtrail.core.io.annotations.export import ExportFormat, encode_outlines
from wormtrail.core.io.dicom.pdf_writer import encode_pdf
from wormtrail.core.io.pacs.connection import open_client
from wormtrail.core.io.pacs.query import StudyQuery
from wormtrail.core.io.pacs.records import StoreStatus
from wormtrail.core.io.pacs.sending import ResultObject, iter_store_outcomes
from wormtrail.core.io.pacs.servers import PacsLogin, PacsProtocol, PacsServer
from wormtrail.core.io.pacs.study_store import StudyStore
from wormtrail.core.io.pacs.tls import create_tls_context
from wormtrail.core.io.scan import open_series
from wormtrail.core.messages import Message
from wormtrail.core.model.series import Outlined, Series
from wormtrail.core.phantoms.dicom_writer import write_heart_cine
from wormtrail.core.phantoms.heart import HeartCine
from wormtrail.core.phantoms.structure_names import ENDOCARDIUM
from wormtrail.core.progress import ignore_progress
from wormtrail.core.workflows.pacs import RetrievalRequest, iter_retrievals
from wormtrail.core.workflows.structured_report import measure_for_report

# The module that the keyring backend needs, by platform. keyring ignores a backend whose import fails.
_KEYRING_MODULES = {
    "linux": "secretstorage",
    "darwin": "keyring.backends.macOS.api",
    "win32": "win32ctypes.pywin32.win32cred",
}


def check_pacs(directory: Path) -> str:
    """Require a round trip by each protocol, and the presence of the TLS and keyring libraries."""
    image_directory = directory / "pacs images"
    frames = write_heart_cine(HeartCine(0, 2, 1), image_directory)
    series = open_series(image_directory)
    outlines = {
        index: create_imported_outline([frame.ground_truth[ENDOCARDIUM]]) for index, frame in frames.items()
    }
    objects = _encode_results(series, [Outlined(ENDOCARDIUM, outlines)])
    pacs = MemoryPacs([])
    pacs.move_port = find_free_port()
    with pacs.serve_dicomweb() as http_port, pacs.serve_dimse() as dimse_port:
        url, address = f"http://{LOOPBACK_ADDRESS}:{http_port}", f"{LOOPBACK_ADDRESS}:{dimse_port}"
        get_server = PacsServer("C-GET", PacsProtocol.DIMSE, address, use_tls=False, called_ae_title=AE_TITLE)
        servers = (
            PacsServer("DICOMweb", PacsProtocol.DICOMWEB, url, use_tls=False),
            get_server,
            replace(get_server, name="C-MOVE", move_port=pacs.move_port),
        )
        for server in servers:
            pacs.datasets = [dcmread(path) for path in image_directory.iterdir()]
            _check_retrieval(PacsLogin(server), series, StudyStore(directory / f"retrieved by {server.name}"))
            if not server.move_port:
                _check_sending(PacsLogin(server), objects, pacs)
    create_tls_context(get_server)
    _check_keyring_backend()
    return f"{', '.join(server.name for server in servers)} and C-STORE on loopback"


def _encode_results(series: Series, structures: list[Outlined]) -> list[ResultObject]:
    files = encode_outlines(series, structures, ExportFormat.SR, "result", measure=measure_for_report)
    files |= encode_outlines(series, structures, ExportFormat.RTSTRUCT, "result")
    pdf = encode_pdf(series, structures, b"%PDF-1.4\n%%EOF\n", "self-test")
    return [ResultObject.from_content(content) for content in (*files.values(), pdf)]


def _check_retrieval(login: PacsLogin, expected_series: Series, store: StudyStore) -> None:
    with open_client(login) as client:
        client.verify_connection()
        (study,) = client.search_studies(StudyQuery(patient_id=expected_series.metadata.patient_id)).items
    (group,) = iter_retrievals([RetrievalRequest(login, study.study_uid)], store, ignore_progress)
    require_condition(not group.errors, t"{login.server.name}: {Message.join(' ', group.errors)}")
    actual_pixels, expected_pixels = (
        [image.pixels for _, image in series.images()]
        for series in (open_series(group.directories[0]), expected_series)
    )
    require_condition(
        np.array_equal(actual_pixels, expected_pixels), t"{login.server.name} changed the images."
    )


def _check_sending(login: PacsLogin, objects: list[ResultObject], pacs: MemoryPacs) -> None:
    """Send `objects`, and then the first one again. Require that `pacs` has each exactly once."""
    expected_uids = [dataset.SOPInstanceUID for dataset in pacs.datasets] + [
        item.instance_uid for item in objects
    ]
    with open_client(login) as client:
        for result, outcome in iter_store_outcomes(client, [*objects, objects[0]], ignore_progress):
            require_condition(
                outcome.status is not StoreStatus.FAILED,
                t"{login.server.name}, {result.title}: {outcome.message}",
            )
    require_condition(
        sorted(dataset.SOPInstanceUID for dataset in pacs.datasets) == sorted(expected_uids),
        t"{login.server.name} left {len(pacs.datasets)} instances on the server, not {len(expected_uids)}.",
    )


def _check_keyring_backend() -> None:
    """Load the keyring backends without opening the user's keyring."""
    backends = [entry_point.load() for entry_point in entry_points(group="keyring.backends")]
    require_condition(backends, "The keyring library has no backends.")
    import_module(_KEYRING_MODULES.get(sys.platform, "keyring"))
