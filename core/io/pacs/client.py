"""The operations that both protocols provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from wormtrail.core.io.pacs.errors import PacsRequestError
from wormtrail.core.io.pacs.query import StudyQuery
from wormtrail.core.io.pacs.records import (
    SERIES_KEYWORDS,
    STUDY_KEYWORDS,
    Attributes,
    Matches,
    QueryLevel,
    SeriesRecord,
    StoreOutcome,
    StudyRecord,
    require_uid,
)
from wormtrail.core.io.pacs.servers import PacsLogin

type InstanceCallback = Callable[[bytes], bool]
"""Receives a DICOM file, and returns whether it belongs to the request. Calls never overlap."""

MAX_STUDY_COUNT = 500
_MAX_SERIES_COUNT = 10_000
_MAX_INSTANCE_COUNT = 200_000


class PacsClient(ABC):
    """A client of one server. The constructor opens no connection.

    Operations raise `PacsConnectionError` or `PacsRequestError`. They call `raise_if_cancelled` periodically,
    possibly in another thread, and propagate its exception.
    """

    def __init__(self, login: PacsLogin, raise_if_cancelled: Callable[[], None]) -> None:
        self.server, self._login, self._raise_if_cancelled = login.server, login, raise_if_cancelled

    def search_studies(self, query: StudyQuery) -> Matches[StudyRecord]:
        """Return at most `MAX_STUDY_COUNT` studies that match `query`, newest first."""
        matches = self._find_matches(QueryLevel.STUDY, query.to_keys(), STUDY_KEYWORDS, MAX_STUDY_COUNT)
        studies = filter(query.is_match, map(StudyRecord.from_attributes, matches.items))
        return Matches(
            sorted(studies, key=lambda study: study.study_date, reverse=True), matches.is_truncated
        )

    def list_series(self, study_uid: str) -> list[SeriesRecord]:
        """Return all series of the study `study_uid`, ordered by series number."""
        keys = {"StudyInstanceUID": require_uid("StudyInstanceUID", study_uid)}
        matches = self._find_matches(QueryLevel.SERIES, keys, SERIES_KEYWORDS, _MAX_SERIES_COUNT)
        if matches.is_truncated:
            raise PacsRequestError(
                t"{self.server.name} lists only the first {len(matches.items):,} series of the study."
            )
        all_series = (SeriesRecord.from_attributes(study_uid, attributes) for attributes in matches.items)
        return sorted(all_series, key=lambda series: series.series_number or 0)

    def list_instances(self, series: SeriesRecord, keyword: str = "SOPInstanceUID") -> list[str]:
        """Return the value of the attribute `keyword` for each instance of `series` that the server lists.

        A server may truncate the list. It is empty if the server fails the query or does not support it.
        """
        keys, keywords = series.to_keys(), list(dict.fromkeys(("SOPInstanceUID", keyword)))
        try:
            matches = self._find_matches(QueryLevel.IMAGE, keys, keywords, _MAX_INSTANCE_COUNT)
        except PacsRequestError:
            return []
        return [attributes[keyword] for attributes in matches.items]

    @abstractmethod
    def verify_connection(self) -> None:
        """Raise unless the server accepts a minimal request."""

    @abstractmethod
    def retrieve_instances(
        self, series: SeriesRecord, instance_uids: Sequence[str] | None, on_instance: InstanceCallback
    ) -> None:
        """Pass the instances `instance_uids` of `series`, or all if it is None, to `on_instance`."""

    @abstractmethod
    def store_instance(self, content: bytes) -> StoreOutcome:
        """Send the DICOM file `content`. A failure status is returned as an outcome, not raised."""

    @abstractmethod
    def close(self) -> None:
        """Close any connection that outlives an operation."""

    @abstractmethod
    def _find_matches(
        self, level: QueryLevel, keys: Attributes, keywords: Sequence[str], max_count: int
    ) -> Matches[Attributes]:
        """Return the attributes `keywords` of at most `max_count` matches of `keys`.

        An absent attribute is "". `keywords[0]` is the unique key of `level`, and identifies duplicates.
        """
