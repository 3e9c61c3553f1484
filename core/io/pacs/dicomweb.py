"""The DICOMweb client: QIDO-RS, WADO-RS and STOW-RS through dicomweb-client."""

import io
import re
import ssl
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, override

import requests
from dicomweb_client.web import DICOMwebClient
from pydicom import Dataset, dcmread
from pydicom.datadict import tag_for_keyword
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.client import InstanceCallback, PacsClient
from wormtrail.core.io.pacs.errors import (
    PacsConnectionError,
    PacsRequestError,
    create_disconnection_error,
    translate_socket_error,
)
from wormtrail.core.io.pacs.library_logs import disable_loggers
from wormtrail.core.io.pacs.records import (
    Attributes,
    Matches,
    QueryLevel,
    SeriesRecord,
    StoreOutcome,
    StoreStatus,
    require_uid,
)
from wormtrail.core.io.pacs.servers import Authentication, PacsLogin
from wormtrail.core.io.pacs.statuses import describe_status
from wormtrail.core.io.pacs.tls import create_tls_context
from wormtrail.core.messages import Message
from wormtrail.core.progress import Cancelled

_PAGE_SIZE = 1000
_READ_CHUNK_BYTES = 2**20
_MAX_TAIL_BYTES = 1024
"""The maximum size of a multipart body's closing delimiter and epilogue."""
# "*" requests the stored transfer syntax, so that the server does not transcode.
_STORED_MEDIA_TYPE = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_ESCAPED_PATTERN = re.compile(r"[^\w.~*?-]+", re.ASCII)
_PROCESSING_FAILURE = 0x0110
_NAME_GROUPS = ("Alphabetic", "Ideographic", "Phonetic")

disable_loggers("dicomweb_client", "urllib3")


class _TlsAdapter(HTTPAdapter):
    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context
        super().__init__()

    @override
    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, **kwargs, ssl_context=self._context)


class _PacsSession(requests.Session):
    """Contacts only the server's own address: it ignores proxy variables, .netrc and redirects."""

    def __init__(self, login: PacsLogin) -> None:
        super().__init__()
        self.last_response = requests.Response()
        self._server = server = login.server
        self.trust_env = False
        # On a local network, compressing pixel data takes the server longer than sending it.
        self.headers["Accept-Encoding"] = "identity"
        self.headers["Accept"] = "application/dicom+json"  # For STOW-RS. Other requests set their own.
        if server.use_tls:
            self.mount("https://", _TlsAdapter(create_tls_context(server)))
            self.verify = server.ca_file or True
        if server.authentication is Authentication.PASSWORD:
            self.auth = HTTPBasicAuth(server.user_name.encode(), login.secret.encode())
        elif server.authentication is Authentication.TOKEN:
            if not (login.secret.isascii() and login.secret.isprintable()):
                raise PacsConnectionError(t"The token for {server.name} must be one line of ASCII text.")
            self.headers["Authorization"] = f"Bearer {login.secret.strip()}"

    @override
    def send(self, request: requests.PreparedRequest, **kwargs: Any) -> requests.Response:
        request.headers.pop("Host", None)  # dicomweb-client omits the port.
        # RFC 3986 does not define "+" as a space. It allows unescaped wildcards, which some servers require.
        path, separator, query = str(request.url).partition("?")
        request.url = path + separator + query.replace("+", "%20").replace("%2A", "*").replace("%3F", "?")
        self.last_response = response = super().send(request, **kwargs | {"allow_redirects": False})
        if HTTPStatus.MULTIPLE_CHOICES <= response.status_code < HTTPStatus.BAD_REQUEST:
            response.close()
            raise PacsConnectionError(
                t"{self._server.name} redirects to another address (HTTP {response.status_code}), which "
                t"Wormtrail does not follow. Enter the final address in the server's settings."
            )
        return response


class DicomWebClient(PacsClient):
    def __init__(self, login: PacsLogin, raise_if_cancelled: Callable[[], None]) -> None:
        super().__init__(login, raise_if_cancelled)
        self._session = _PacsSession(login)
        self._client = DICOMwebClient(
            self.server.address.rstrip("/"),
            self._session,
            chunk_size=_READ_CHUNK_BYTES,
            timeout=self.server.timeout_seconds,
        )
        # By default, every exception is retried five times, which multiplies the timeout.
        self._client.set_http_retry_params(retry=False)

    @override
    def verify_connection(self) -> None:
        """Search for one study with an unused UID, because DICOMweb has no echo service."""
        self._fetch_page(QueryLevel.STUDY, {"StudyInstanceUID": "2.25.0"}, ["StudyInstanceUID"], 0, 1)

    @override
    def retrieve_instances(
        self, series: SeriesRecord, instance_uids: Sequence[str] | None, on_instance: InstanceCallback
    ) -> None:
        study_uid, series_uid = series.to_keys().values()
        series_path = f"studies/{study_uid}/series/{series_uid}"
        resource_paths = [series_path]
        if instance_uids is not None:
            resource_paths = [
                f"{series_path}/instances/{require_uid('SOPInstanceUID', uid)}" for uid in instance_uids
            ]
        request_error = None
        for resource_path in resource_paths:
            try:
                for content in self._iter_files(resource_path):
                    on_instance(content)
            except PacsRequestError as error:  # The other instances may still be available.
                request_error = error
        if request_error:
            raise request_error

    @override
    def store_instance(self, content: bytes) -> StoreOutcome:
        dataset = dcmread(io.BytesIO(content))
        # A body over the chunk size would use chunked transfer encoding, which many servers reject.
        self._client.set_chunk_size(sys.maxsize)
        try:
            with self._translate_errors():
                result = self._post_dataset(dataset)
        except PacsRequestError as error:
            return StoreOutcome(StoreStatus.FAILED, error.message)
        finally:
            self._client.set_chunk_size(_READ_CHUNK_BYTES)
        return _parse_store_response(result, self._session.last_response)

    @override
    def close(self) -> None:
        self._session.close()

    @override
    def _find_matches(
        self, level: QueryLevel, keys: Attributes, keywords: Sequence[str], max_count: int
    ) -> Matches[Attributes]:
        matches = self._fetch_all_pages(level, keys, keywords, max_count)
        # Debian's Orthanc does not decode percent escapes. `search_studies` removes the extra matches.
        unescaped_keys = {keyword: _ESCAPED_PATTERN.sub("*", value) for keyword, value in keys.items()}
        is_selective = all(value.strip("*?") for value in unescaped_keys.values())
        if matches.items or unescaped_keys == keys or not is_selective:
            return matches
        return self._fetch_all_pages(level, unescaped_keys, keywords, max_count)

    def _fetch_all_pages(
        self, level: QueryLevel, keys: Attributes, keywords: Sequence[str], max_count: int
    ) -> Matches[Attributes]:
        # A server may return a short page without a Warning header, so only an empty page ends the results.
        # dicomweb-client's `get_remaining` would loop forever on a server that ignores the offset.
        matches_by_uid: dict[str, Attributes] = {}
        offset, page_size = 0, min(_PAGE_SIZE, max_count + 1)
        while page := self._fetch_page(level, keys, keywords, offset, page_size):
            previous_count = len(matches_by_uid)
            matches_by_uid |= {attributes[keywords[0]]: attributes for attributes in page}
            if len(matches_by_uid) > max_count:
                return Matches(list(matches_by_uid.values())[:max_count], is_truncated=True)
            if len(matches_by_uid) == previous_count:
                warning = self._session.last_response.headers.get("Warning", "")
                is_truncated = len(page) == page_size or "additional results" in warning
                return Matches(list(matches_by_uid.values()), is_truncated)
            offset += len(page)
        return Matches(list(matches_by_uid.values()))

    def _fetch_page(
        self, level: QueryLevel, keys: Attributes, keywords: Sequence[str], offset: int, limit: int
    ) -> list[Attributes]:
        options: dict[str, Any] = {"limit": limit, "offset": offset, "fields": keywords}
        with self._translate_errors():
            if level is QueryLevel.STUDY:
                page = self._client.search_for_studies(search_filters=dict(keys), **options)
            elif level is QueryLevel.SERIES:
                page = self._client.search_for_series(keys["StudyInstanceUID"], **options)
            else:
                uids = keys["StudyInstanceUID"], keys["SeriesInstanceUID"]
                page = self._client.search_for_instances(*uids, **options)
            return [{keyword: _get_json_text(item, keyword) for keyword in keywords} for item in page]

    def _iter_files(self, resource_path: str) -> Iterator[bytes]:
        """Yield the DICOM files of the WADO-RS resource at `resource_path`, relative to the base URL."""
        # dicomweb-client's public methods parse each file with pydicom, which doubles the CPU time.
        url, headers = f"{self._client.base_url}/{resource_path}", {"Accept": _STORED_MEDIA_TYPE}
        with self._translate_errors(), self._client._http_get(url, headers=headers, stream=True) as response:
            if response.headers["Content-Type"].startswith("application/dicom"):
                yield response.content
            else:
                self._monitor_multipart_stream(response)
                yield from map(bytes, self._client._decode_multipart_message(response, stream=True))

    def _monitor_multipart_stream(self, response: requests.Response) -> None:
        """Make reading `response` check for cancellation, and raise if it ends before its closing delimiter.

        Without a Content-Length, dicomweb-client takes a broken connection for the end of the last part.
        """
        match = re.search(r'boundary="?([^";]+)', response.headers["Content-Type"], re.IGNORECASE)
        iter_content = response.iter_content

        def iter_checked_chunks(chunk_size: int) -> Iterator[bytes]:
            tail = b""
            for chunk in iter_content(chunk_size):
                self._raise_if_cancelled()
                tail = (tail + chunk[-_MAX_TAIL_BYTES:])[-_MAX_TAIL_BYTES:]
                yield chunk
            if match and f"--{match[1].strip()}--".encode() not in tail:
                raise create_disconnection_error(self.server)

        vars(response)["iter_content"] = iter_checked_chunks

    def _post_dataset(self, dataset: Dataset) -> Dataset:
        """Send `dataset`, and return the Store Instances Response module, or an empty data set."""
        # dicomweb-client does not parse the body of HTTP 409, or one whose media type has parameters.
        try:
            result = self._client.store_instances([dataset])
        except requests.HTTPError:
            if self._session.last_response.status_code != HTTPStatus.CONFLICT:
                raise
            result = Dataset()
        response = self._session.last_response
        is_json = response.content and "json" in response.headers.get("Content-Type", "")
        return Dataset.from_json(response.json()) if is_json else result

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Check for cancellation, and convert the block's exceptions, whose text can contain a query URL."""
        self._raise_if_cancelled()
        try:
            yield
        except Cancelled, WormtrailError:
            raise
        except requests.HTTPError:
            raise self._create_http_error(self._session.last_response.status_code) from None
        except requests.RequestException as error:
            if isinstance(error, requests.JSONDecodeError):
                raise self._create_format_error(error) from None
            raise translate_socket_error(self.server, _find_root_cause(error)) from None
        except Exception as error:  # The parsers raise arbitrary exception types on malformed input.
            raise self._create_format_error(error) from error

    def _create_http_error(self, status_code: int) -> WormtrailError:
        name = self.server.name
        if status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return PacsConnectionError(
                t"{name} denied access (HTTP {status_code}). Check the server's user name, password or token."
            )
        phrase = f" {HTTPStatus(status_code).phrase}" if status_code in HTTPStatus else ""
        return PacsRequestError(t"{name} returned HTTP {status_code}{phrase}.")

    def _create_format_error(self, error: Exception) -> PacsRequestError:
        return PacsRequestError(
            t"The response of {self.server.name} is truncated or is not DICOMweb ({type(error).__name__})."
        )


def _find_root_cause(error: BaseException) -> BaseException:
    """Return the innermost exception in the chain of `error`, which requests and urllib3 both wrap."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _get_json_text(item: dict[str, Any], keyword: str) -> str:
    """Return the attribute `keyword` of the DICOM JSON object `item`, in its DICOM string form."""
    values = item.get(f"{tag_for_keyword(keyword):08X}", {}).get("Value") or []
    return "\\".join(
        "=".join(value.get(group) or "" for group in _NAME_GROUPS) if isinstance(value, dict) else str(value)
        for value in values
        if value is not None
    ).strip(" \0")


def _parse_store_response(result: Dataset, response: requests.Response) -> StoreOutcome:
    """Return the outcome of a STOW-RS request for one instance. `result` is the parsed body of `response`."""
    if failures := result.get("FailedSOPSequence"):
        reason_code = failures[0].get("FailureReason") or _PROCESSING_FAILURE
        return StoreOutcome(StoreStatus.FAILED, describe_status(reason_code))
    references = result.get("ReferencedSOPSequence")
    if references and (warning_code := references[0].get("WarningReason")):
        return StoreOutcome(StoreStatus.STORED_WITH_WARNING, describe_status(warning_code))
    # HTTP 200 with an unrelated body can be a gateway's login page.
    if response.status_code == HTTPStatus.OK and (references or not response.content):
        return StoreOutcome(StoreStatus.STORED)
    if references and response.status_code == HTTPStatus.ACCEPTED:
        return StoreOutcome(StoreStatus.STORED_WITH_WARNING, Message("The server returned HTTP 202."))
    reason = Message(t"The server returned HTTP {response.status_code} without confirming the storage.")
    return StoreOutcome(StoreStatus.FAILED, reason)
