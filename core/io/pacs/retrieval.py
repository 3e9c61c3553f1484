"""Resumable retrieval of a study's series, each of which is verified against the server's instance count."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wormtrail.core.errors import WormtrailError
from wormtrail.core.io.dicom.stacks import group_by
from wormtrail.core.io.pacs.client import PacsClient
from wormtrail.core.io.pacs.errors import PacsRequestError
from wormtrail.core.io.pacs.records import SeriesRecord
from wormtrail.core.io.pacs.study_store import LocalSeries, StudyStore
from wormtrail.core.messages import Message
from wormtrail.core.progress import ProgressCallback

_NON_IMAGE_MODALITIES = ("SEG", "RTSTRUCT", "RTPLAN", "RTDOSE", "SR", "DOC", "PR", "KO")


@dataclass(frozen=True)
class RetrievedGroup:
    """The outcome for series that must be opened together. Usually it is a single series."""

    directories: tuple[Path, ...]
    """The complete series. Empty if there are `errors`."""
    instance_count: int
    errors: tuple[Message, ...]


def iter_retrieved_groups(
    client: PacsClient, store: StudyStore, all_series: Sequence[SeriesRecord], progress: ProgressCallback
) -> Iterator[RetrievedGroup]:
    """Retrieve the instances of `all_series`, from one study, that `store` lacks. Images come first.

    A series that the server fails to deliver is yielded as an error. A connection or disk error is raised.
    """
    weights = {series: series.instance_count or 1 for series in all_series}
    total_weight, finished_weight = sum(weights.values()), 0

    def report_progress(local: LocalSeries) -> None:
        series, count = local.series, len(local.instance_uids)
        total_text = f" of {series.instance_count:,}" if series.instance_count else ""
        fraction = (finished_weight + min(count, weights[series])) / total_weight
        progress(fraction, f"{series.label}: retrieved {count:,}{total_text} images")

    ordered_series = sorted(all_series, key=lambda series: series.modality in _NON_IMAGE_MODALITIES)
    for group in group_by(ordered_series, _get_stack_key):
        local_group, errors = [], []
        for series in group:
            local_group.append(local := LocalSeries(store, series))
            report_progress(local)
            try:
                _retrieve_series(client, local, report_progress)
            except PacsRequestError as error:
                errors.append(_describe_incomplete_series(local, error))
            except WormtrailError as error:
                raise WormtrailError(_describe_incomplete_series(local, error)) from error
            finished_weight += weights[series]
        if errors:
            yield RetrievedGroup((), 0, tuple(errors))
            continue
        for local in local_group:
            local.mark_complete()
        instance_count = sum(len(local.instance_uids) for local in local_group)
        yield RetrievedGroup(tuple(local.directory for local in local_group), instance_count, ())


def _get_stack_key(series: SeriesRecord) -> Hashable:
    """Return the key shared by the MR series that `scan` may join into one cine, at one series per slice."""
    if series.modality != "MR":
        return series
    return re.sub(r"\d+", "", series.description), series.instance_count


def _retrieve_series(
    client: PacsClient, local: LocalSeries, on_change: Callable[[LocalSeries], None]
) -> None:
    """Complete `local`. Raise `PacsRequestError` if it still lacks an instance that the server reports."""
    series, expected_count = local.series, local.series.instance_count
    if local.is_marked_complete and len(local.instance_uids) == expected_count:
        return
    # A listing is slow, and a first retrieval can be verified by the count alone.
    listed_uids = set(client.list_instances(series)) if local.instance_uids or not expected_count else set()
    if local.is_marked_complete and not expected_count and listed_uids and listed_uids <= local.instance_uids:
        return
    local.mark_incomplete()
    # Servers can truncate a listing silently, so a resumed transfer relies on it only if the count agrees.
    is_resumable = len(listed_uids) == expected_count
    local.discard_instances(local.instance_uids - (listed_uids if is_resumable else set()))
    rejected_count = 0

    def handle_instance(content: bytes) -> bool:
        nonlocal rejected_count
        is_accepted = local.add_instance(content)
        rejected_count += not is_accepted
        on_change(local)
        return is_accepted

    missing_uids = sorted(listed_uids - local.instance_uids) if is_resumable and local.instance_uids else None
    if missing_uids != []:
        client.retrieve_instances(series, missing_uids, handle_instance)
    if len(local.instance_uids) >= (expected_count or 1) and listed_uids <= local.instance_uids:
        if expected_count or listed_uids:
            return
        raise PacsRequestError(t"{client.server.name} reports neither a count nor a list of its images.")
    if rejected_count:
        raise PacsRequestError(t"Files that were damaged or from another series: {rejected_count:,}.")
    raise PacsRequestError(t"{client.server.name} did not send all the images that it lists.")


def _describe_incomplete_series(local: LocalSeries, error: WormtrailError) -> Message:
    series = local.series
    total_text = f" of {series.instance_count:,}" if series.instance_count else ""
    return Message(
        t"{series.label} is incomplete, with {len(local.instance_uids):,}{total_text} images. {error}"
    )
