"""The user's PACS servers, and retrieving studies into the user's directory of retrieved studies."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.pacs.connection import open_client
from wormtrail.core.io.pacs.errors import PacsRequestError
from wormtrail.core.io.pacs.retrieval import RetrievedGroup, iter_retrieved_groups
from wormtrail.core.io.pacs.server_list import read_server_list, write_server_list
from wormtrail.core.io.pacs.servers import Authentication, PacsLogin, PacsServer
from wormtrail.core.io.pacs.study_store import StudyStore
from wormtrail.core.progress import ProgressCallback, iter_with_subprogress
from wormtrail.core.project.user_data import get_user_data_directory


@dataclass(frozen=True)
class RetrievalRequest:
    login: PacsLogin
    study_uid: str
    series_uids: Collection[str] = ()
    """The series to retrieve. Empty selects the whole study."""


def get_study_store() -> StudyStore:
    return StudyStore(get_user_data_directory() / "retrieved studies")


def load_servers() -> list[PacsServer]:
    return read_server_list(_get_server_list_path())


def find_server(name: str | None) -> PacsServer:
    """Return the server `name`, in any letter case. None selects the only server."""
    servers = load_servers()
    if not servers:
        raise WormtrailError("No PACS server has been added. Add one with `wormtrail pacs add`.")
    matches = [server for server in servers if name is None or server.name.casefold() == name.casefold()]
    if len(matches) != 1:
        problem = "Select a server with --server" if name is None else f'No server is named "{name}"'
        raise WormtrailError(t"{problem}. The servers are: {', '.join(server.name for server in servers)}.")
    return matches[0]


def save_server(login: PacsLogin, previous: PacsServer | None = None) -> bool:
    """Add the server of `login` to the user's list, or let it replace `previous`. Names must be unique.

    Return whether `login` has a secret that is now in the system's keyring.
    """
    server = login.server
    servers = load_servers()
    if any(other != previous and other.name.casefold() == server.name.casefold() for other in servers):
        raise WormtrailError(t'A server named "{server.name}" already exists.')
    if previous in servers:
        servers[servers.index(previous)] = server
    else:
        servers.append(server)
    write_server_list(_get_server_list_path(), servers)
    if previous and previous.keyring_account != server.keyring_account:
        _delete_stored_secret(previous)
    if not login.secret:
        return False
    from wormtrail.core.io.pacs.credentials import save_secret  # Deferred: keyring is slow to import.

    return save_secret(login)


def remove_server(server: PacsServer) -> None:
    """Remove `server` from the user's list, and its secret from the keyring."""
    write_server_list(_get_server_list_path(), [other for other in load_servers() if other != server])
    _delete_stored_secret(server)


def load_login(server: PacsServer) -> PacsLogin | None:
    """Return the login for `server`, or None if the user must enter a secret that the keyring lacks."""
    if server.authentication is Authentication.NONE:
        return PacsLogin(server)
    from wormtrail.core.io.pacs.credentials import load_secret  # Deferred: keyring is slow to import.

    secret = load_secret(server)
    return PacsLogin(server, secret) if secret else None


def iter_retrievals(
    requests: Sequence[RetrievalRequest],
    store: StudyStore,
    progress: ProgressCallback,
    raise_if_cancelled: Callable[[], None] = lambda: None,
) -> Iterator[RetrievedGroup]:
    """Retrieve `requests` into `store`, and yield each group of series as soon as it is complete or fails.

    Raise `WormtrailError` on a connection or disk error. Repeating the call resumes the transfer.
    """
    with store.acquire_lock(lambda: progress(0, "Waiting for another retrieval")):
        for request, study_progress in iter_with_subprogress(requests, progress, "Retrieving the studies"):
            with open_client(request.login, raise_if_cancelled) as client:
                try:
                    all_series = client.list_series(request.study_uid)
                    selected_series = [
                        series
                        for series in all_series
                        if not request.series_uids or series.series_uid in request.series_uids
                    ]
                    if len(selected_series) < max(len(request.series_uids), 1):
                        raise PacsRequestError(t"{client.server.name} does not list the requested series.")
                except PacsRequestError as error:
                    yield RetrievedGroup((), 0, (error.message,))
                    continue
                yield from iter_retrieved_groups(client, store, selected_series, study_progress)


def _get_server_list_path() -> Path:
    return get_user_data_directory() / "pacs-servers.json"


def _delete_stored_secret(server: PacsServer) -> None:
    if server.authentication is not Authentication.NONE:
        from wormtrail.core.io.pacs.credentials import delete_secret  # Deferred: keyring is slow to import.

        delete_secret(server)
