"""Reads the event logs at some locations, and groups them into the jobs that they are runs of."""

import logging
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from agora_predictor import EventLog, PredictorError, mask_url, read_event_log
from agora_service.advising.cache import SummaryCache
from agora_service.advising.names import job_names
from agora_service.history.ids import history_id_in
from agora_service.history.sources import FoundLog, Unlisted, find_logs, log_source
from agora_service.sizing.advice import is_whole
from agora_service.text.wording import printable

# The names that Spark gives when the author gives none.
_DEFAULT_NAME = re.compile(
    r"|(spark|databricks) shell|pyspark-?shell|arrow-spark|zeppelin|livy-session(-[0-9]+)?", re.I
)
_FEWEST_TELLING_STAGES = 3
_STILL_RUNNING = "Spark is still writing it, or was killed. The job's finished runs are used."

_log = logging.getLogger(__name__)


class ReadLog(NamedTuple):
    """What grouping needs. The summary stays packed, since thousands of unpacked ones would fill the memory."""

    location: str
    """Without any login or query."""
    summary: bytes
    app_id: str | None
    app_attempt: str | None
    app_name: str | None
    attempt_key: str | None
    started_at: datetime | None
    fullness: tuple[bool, float, int]
    shape: Hashable
    is_good: bool
    is_running: bool


@dataclass(frozen=True, slots=True)
class JobLogs:
    name: str
    runs: Sequence[ReadLog]
    """Oldest first."""


@dataclass(frozen=True, slots=True)
class SkippedLog:
    """A log or a folder that is of no use, and why."""

    location: str
    reason: str


def list_logs(locations: Sequence[str]) -> tuple[list[FoundLog], list[SkippedLog]]:
    """Each log once, largest first, so that no process is left with a large one at the end."""
    found: dict[str, FoundLog] = {}
    skipped = []
    for source in map(log_source, locations):
        for each in find_logs(source.location):
            if isinstance(each, Unlisted):
                place = f"{source.shown}/{each.path}" if each.path else source.shown
                skipped.append(SkippedLog(printable(place), f"It cannot be listed: {each.cause}"))
            else:
                found[each.location] = each
    return sorted(found.values(), key=lambda each: -(each.size or 0)), skipped


def read_log(cache: SummaryCache, reread: bool, found: FoundLog) -> ReadLog | SkippedLog:
    location = printable(mask_url(found.location))  # A file's name may be bytes that JSON cannot hold.
    try:
        log, summary = _summary_of(found, cache, reread)
    except PredictorError as error:
        return SkippedLog(location, str(error))
    except Exception as error:
        _log.debug("Reading %r failed.", location, exc_info=True)
        return SkippedLog(location, f"Reading it failed with {type(error).__name__}.")
    if log.observed_s <= 0 and not log.failed:  # It would spoil its whole job.
        return SkippedLog(location, "It ends before anything ran, so it has no runtime.")
    return ReadLog(
        *(location, summary, log.app_id, log.app_attempt, log.app_name, log.attempt_key, log.started_at),
        fullness=(log.complete, log.observed_s, -log.unreadable_lines),
        shape=_shape_of(log),
        is_good=is_whole(log),
        is_running=found.in_progress and not (log.complete or log.out_of_memory),
    )


def group_logs(read: Iterable[ReadLog]) -> tuple[list[JobLogs], list[SkippedLog]]:
    """A run that is under way says less than any that has ended, so it counts only where there is no other."""
    logs = _without_copies(read)
    names = job_names([(log.app_name or "", log.started_at) for log in logs])
    by_job: defaultdict[tuple[str, Hashable], list[ReadLog]] = defaultdict(list)
    for log, name in zip(logs, names, strict=True):
        by_job[_job_of(log, name)].append(log)
    jobs, skipped = [], []
    for (name, _), runs in by_job.items():
        if ended := [run for run in runs if not run.is_running]:
            skipped += [SkippedLog(run.location, _STILL_RUNNING) for run in runs if run.is_running]
        jobs.append(JobLogs(_shown_name(name, runs), ended or runs))
    return jobs, skipped


def _shape_of(log: EventLog) -> Hashable | None:
    """None for one so simple that unrelated jobs would share it."""
    stages = tuple((len(each.parent_ids), each.input_bytes > 0, each.shuffle_write_bytes > 0) for each in log.stages)
    return (log.cluster_manager, log.spark_version, stages) if len(stages) >= _FEWEST_TELLING_STAGES else None


def _summary_of(found: FoundLog, cache: SummaryCache, reread: bool) -> tuple[EventLog, bytes]:
    if not reread and (summary := cache.get(found)):
        with suppress(PredictorError):
            return EventLog.from_bytes(summary), summary
    log = read_event_log(found.location, name=found.path)
    summary = log.to_bytes()
    if not found.in_progress:  # Not every store tells at once that such a log has grown.
        cache.put(found, summary)
    return log, summary


def _without_copies(read: Iterable[ReadLog]) -> list[ReadLog]:
    """Of several logs of one application, such as one that is still being written, the fullest."""
    fullest: dict[Hashable, ReadLog] = {}
    for log in sorted(sorted(read, key=lambda log: log.location), key=lambda log: log.fullness, reverse=True):
        identity = (log.app_id, log.app_attempt, log.app_name, log.attempt_key, log.started_at)
        fullest.setdefault(identity if log.started_at else log.location, log)
    return sorted(fullest.values(), key=lambda log: log.started_at.timestamp() if log.started_at else 0)


def _job_of(log: ReadLog, name: str) -> tuple[str, Hashable]:
    if log.attempt_key:
        return history_id_in(log.attempt_key), None
    if _DEFAULT_NAME.fullmatch(name):  # It says nothing, so only runs of the same stages are taken for one job.
        return re.sub("-[0-9]+$", "", name), log.shape or log.location
    return name, None


def _shown_name(name: str, runs: Sequence[ReadLog]) -> str:
    latest = runs[-1]
    has_one_name = len({each.app_name for each in runs}) == 1 and not latest.attempt_key
    own_name = latest.app_name or latest.app_id or latest.location
    return own_name if has_one_name or not name else name
