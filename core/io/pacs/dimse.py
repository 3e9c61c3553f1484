"""The classic DICOM client: C-ECHO, C-FIND, C-GET, C-MOVE and C-STORE through pynetdicom."""

import io
import threading
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import override

from pydicom import Dataset, dcmread, uid
from pydicom.multival import MultiValue
from pynetdicom import (
    StoragePresentationContexts,
    build_context,
    build_role,
    evt,
    status,
)
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import StorageServiceClass, VerificationServiceClass
from pynetdicom.sop_class import uid_to_service_class

from wormtrail.core.io.dicom.derived_objects import create_dataset
from wormtrail.core.io.pacs.association import Watchdog, create_application_entity, open_association
from wormtrail.core.io.pacs.client import InstanceCallback, PacsClient
from wormtrail.core.io.pacs.errors import PacsRequestError, create_disconnection_error
from wormtrail.core.io.pacs.listener import listen_for_associations
from wormtrail.core.io.pacs.records import (
    Attributes,
    Matches,
    QueryLevel,
    SeriesRecord,
    StoreOutcome,
    StoreStatus,
    require_uid,
)
from wormtrail.core.io.pacs.statuses import describe_status
from wormtrail.core.io.pacs.tls import create_tls_context
from wormtrail.core.messages import Message

VERIFICATION = "1.2.840.10008.1.1"
STUDY_ROOT_FIND, STUDY_ROOT_MOVE, STUDY_ROOT_GET = (f"1.2.840.10008.5.1.4.1.2.2.{n}" for n in (1, 2, 3))
UNCOMPRESSED_SYNTAXES: list[str] = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
# In order of preference. The lossy ones are last, so that they are used only for images stored that way.
_COMPRESSED_SYNTAXES: list[str] = [
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless),
    *(uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL),
    *(uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K),
]
_DECODABLE_SYNTAXES = [*UNCOMPRESSED_SYNTAXES, *_COMPRESSED_SYNTAXES]
_LISTENER_SERVICES = (StorageServiceClass, VerificationServiceClass)
_MAX_CONTEXT_COUNT = 128
# A list of UIDs must fit the 16-bit length of an explicit VR element.
_MAX_UIDS_PER_REQUEST = 500
_SUCCESS, _NOT_AUTHORIZED, _OUT_OF_RESOURCES = 0x0000, 0x0124, 0xA700
_MOVE_DESTINATION_UNKNOWN, _MATCHING_CANCELLED = 0xA801, 0xFE00


class DimseClient(PacsClient):
    """Uses one association per operation, and the Study Root information model."""

    @override
    def verify_connection(self) -> None:
        with open_association(
            self._login, self._create_watchdog(), [build_context(VERIFICATION)]
        ) as association:
            response = association.send_c_echo()
            if self._get_status_code(response) != _SUCCESS:
                raise PacsRequestError(_describe_response(response, status.VERIFICATION_SERVICE_CLASS_STATUS))

    @override
    def retrieve_instances(
        self, series: SeriesRecord, instance_uids: Sequence[str] | None, on_instance: InstanceCallback
    ) -> None:
        watchdog, lock = self._create_watchdog(), threading.Lock()

        def handle_store(event: evt.Event) -> int:
            # A server may deliver one C-MOVE over several concurrent associations.
            with lock:
                try:
                    return _SUCCESS if on_instance(event.encoded_dataset()) else _NOT_AUTHORIZED
                except Exception as error:  # pynetdicom would only log it.
                    watchdog.report_error(error)
                    return _OUT_OF_RESOURCES

        identifiers = _create_retrieve_identifiers(series, instance_uids)
        handler = (evt.EVT_C_STORE, handle_store)
        if self.server.move_port:
            responses = self._request_move(identifiers, watchdog, handler)
        else:
            responses = self._request_get(series, identifiers, watchdog, handler)
        for response in responses:
            self._check_retrieve_response(response)

    @override
    def store_instance(self, content: bytes) -> StoreOutcome:
        dataset = dcmread(io.BytesIO(content))
        # A separate context lets pynetdicom use the file's own transfer syntax if the server accepts it.
        syntaxes = dict.fromkeys((dataset.file_meta.TransferSyntaxUID, uid.ImplicitVRLittleEndian))
        contexts = [build_context(dataset.SOPClassUID, syntax) for syntax in syntaxes]
        try:
            with open_association(self._login, self._create_watchdog(), contexts) as association:
                try:
                    response = association.send_c_store(dataset)
                except ValueError:
                    syntax = dataset.file_meta.TransferSyntaxUID
                    raise PacsRequestError(t"{self.server.name} does not accept {syntax.name}.") from None
                code = self._get_status_code(response)
        except PacsRequestError as error:
            return StoreOutcome(StoreStatus.FAILED, error.message)
        if code == _SUCCESS:
            return StoreOutcome(StoreStatus.STORED)
        is_warning = status.code_to_category(code) == status.STATUS_WARNING
        return StoreOutcome(
            StoreStatus.STORED_WITH_WARNING if is_warning else StoreStatus.FAILED,
            _describe_response(response, status.STORAGE_SERVICE_CLASS_STATUS),
        )

    @override
    def close(self) -> None:
        """Do nothing, because no association outlives its operation."""

    @override
    def _find_matches(
        self, level: QueryLevel, keys: Attributes, keywords: Sequence[str], max_count: int
    ) -> Matches[Attributes]:
        identifier = create_dataset(
            QueryRetrieveLevel=level.value, **dict.fromkeys(keywords, "") | dict(keys)
        )
        if not all(value.isascii() for value in keys.values()):
            identifier.SpecificCharacterSet = "ISO_IR 192"
        matches_by_uid: dict[str, Attributes] = {}
        contexts = [build_context(STUDY_ROOT_FIND, UNCOMPRESSED_SYNTAXES)]
        with open_association(self._login, self._create_watchdog(), contexts) as association:
            is_cancelled = False
            for response, match in association.send_c_find(identifier, STUDY_ROOT_FIND):
                code = self._get_status_code(response)
                if is_cancelled or status.code_to_category(code) != status.STATUS_PENDING:
                    continue
                attributes = self._parse_match(match, keywords)
                matches_by_uid[attributes[keywords[0]]] = attributes
                if is_cancelled := len(matches_by_uid) > max_count:
                    association.send_c_cancel(1, query_model=STUDY_ROOT_FIND)
        # Servers end the matching with one of these statuses at their own result limit.
        is_truncated = is_cancelled or code == _MATCHING_CANCELLED
        is_truncated |= bool(matches_by_uid) and code != _SUCCESS
        if code != _SUCCESS and not is_truncated:
            raise PacsRequestError(_describe_response(response, status.QR_FIND_SERVICE_CLASS_STATUS))
        return Matches(list(matches_by_uid.values())[:max_count], is_truncated)

    def _parse_match(self, match: Dataset | None, keywords: Sequence[str]) -> Attributes:
        try:
            if match is not None:
                return {keyword: _format_value(match.get(keyword)) for keyword in keywords}
        except Exception:  # pydicom decodes on access, and raises arbitrary exception types.
            pass
        raise PacsRequestError(t"{self.server.name} returned a C-FIND match that cannot be decoded.")

    def _request_get(
        self, series: SeriesRecord, identifiers: list[Dataset], watchdog: Watchdog, store_handler: object
    ) -> list[Dataset]:
        """Send a C-GET for each of `identifiers`, and return the final responses."""
        storage_contexts = _create_get_contexts(self.list_instances(series, "SOPClassUID"))
        sop_classes = dict.fromkeys(str(context.abstract_syntax) for context in storage_contexts)
        roles = [build_role(sop_class, scp_role=True) for sop_class in sop_classes]
        contexts = [build_context(STUDY_ROOT_GET, UNCOMPRESSED_SYNTAXES), *storage_contexts]
        with open_association(self._login, watchdog, contexts, roles, [store_handler]) as association:
            return [
                self._wait_for_final_response(association.send_c_get(identifier, STUDY_ROOT_GET))
                for identifier in identifiers
            ]

    def _request_move(
        self, identifiers: list[Dataset], watchdog: Watchdog, store_handler: object
    ) -> list[Dataset]:
        """Send a C-MOVE for each of `identifiers` while the port is open, and return the final responses."""
        server = self.server
        entity = create_application_entity(server)
        entity.require_called_aet = True
        entity.add_supported_context(VERIFICATION)
        tls_context = create_tls_context(server, is_listener=True) if server.use_tls else None
        contexts = [build_context(STUDY_ROOT_MOVE, UNCOMPRESSED_SYNTAXES)]
        with open_association(self._login, watchdog, contexts) as association:
            # Listen only on the interface that leads to the server.
            address = association.requestor.address, server.move_port
            handlers = [
                *watchdog.event_handlers,
                (evt.EVT_REQUESTED, _accept_storage_contexts),
                store_handler,
            ]
            with listen_for_associations(entity, address, handlers, tls_context):
                return [
                    self._wait_for_final_response(
                        association.send_c_move(identifier, server.calling_ae_title, STUDY_ROOT_MOVE)
                    )
                    for identifier in identifiers
                ]

    def _wait_for_final_response(self, responses: Iterable[tuple[Dataset, Dataset | None]]) -> Dataset:
        *_, (response, _) = responses
        self._get_status_code(response)
        return response

    def _check_retrieve_response(self, response: Dataset) -> None:
        """Raise unless the final C-GET or C-MOVE `response` reports that every instance was sent."""
        code, failed_count = response.Status, response.get("NumberOfFailedSuboperations")
        is_warning = status.code_to_category(code) == status.STATUS_WARNING
        if not failed_count and (code == _SUCCESS or is_warning):
            return
        if not self.server.move_port:
            raise PacsRequestError(_describe_response(response, status.QR_GET_SERVICE_CLASS_STATUS))
        reason = _describe_response(response, status.QR_MOVE_SERVICE_CLASS_STATUS)
        if code != _MOVE_DESTINATION_UNKNOWN and response.get("NumberOfCompletedSuboperations"):
            raise PacsRequestError(reason)
        raise PacsRequestError(
            t"{reason} Check that {self.server.name} can reach the AE title {self.server.calling_ae_title} "
            t"at port {self.server.move_port} of this computer."
        )

    def _get_status_code(self, response: Dataset) -> int:
        """Return the status of `response`. pynetdicom returns an empty one if the association has ended."""
        if "Status" not in response:
            raise create_disconnection_error(self.server)
        return response.Status

    def _create_watchdog(self) -> Watchdog:
        return Watchdog(self.server, self._raise_if_cancelled)


def _create_retrieve_identifiers(series: SeriesRecord, instance_uids: Sequence[str] | None) -> list[Dataset]:
    if instance_uids is None:
        return [create_dataset(QueryRetrieveLevel=QueryLevel.SERIES.value, **series.to_keys())]
    valid_uids = [require_uid("SOPInstanceUID", instance_uid) for instance_uid in instance_uids]
    return [
        create_dataset(
            QueryRetrieveLevel=QueryLevel.IMAGE.value, SOPInstanceUID=list(batch), **series.to_keys()
        )
        for batch in batched(valid_uids, _MAX_UIDS_PER_REQUEST, strict=False)
    ]


def _create_get_contexts(sop_classes: Sequence[str]) -> list[PresentationContext]:
    """Return the storage contexts of a C-GET for instances of `sop_classes`, in which "" is an unknown class.

    A server accepts one transfer syntax per context, so each compressed one needs its own.
    """
    distinct_classes = list(dict.fromkeys(sop_classes))
    if not distinct_classes or not all(uid.UID(sop_class).is_valid for sop_class in distinct_classes):
        return [
            build_context(str(context.abstract_syntax), UNCOMPRESSED_SYNTAXES)
            for context in StoragePresentationContexts
        ]
    syntax_lists = [UNCOMPRESSED_SYNTAXES, *([syntax] for syntax in _COMPRESSED_SYNTAXES)]
    contexts = [
        build_context(sop_class, syntaxes) for syntaxes in syntax_lists for sop_class in distinct_classes
    ]
    return contexts[: _MAX_CONTEXT_COUNT - 1]


def _accept_storage_contexts(event: evt.Event) -> None:
    """Support the proposed storage and verification contexts, which is faster than offering all of them."""
    syntaxes_by_class: dict[str, set[str]] = {}
    for context in event.assoc.requestor.requested_contexts:
        syntaxes_by_class.setdefault(str(context.abstract_syntax), set()).update(context.transfer_syntax)
    event.assoc.acceptor.supported_contexts = [
        build_context(sop_class, syntaxes)
        for sop_class, proposed_syntaxes in syntaxes_by_class.items()
        if uid_to_service_class(sop_class) in _LISTENER_SERVICES
        and (syntaxes := [syntax for syntax in _DECODABLE_SYNTAXES if syntax in proposed_syntaxes])
    ]


def _format_value(value: object) -> str:
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value).strip(" \0")


def _describe_response(response: Dataset, descriptions: status.StatusDictType) -> Message:
    return describe_status(response.Status, descriptions, _format_value(response.get("ErrorComment")))
