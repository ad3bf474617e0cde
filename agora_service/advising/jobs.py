"""Reads the event logs at some locations, and groups them into the jobs that they are runs of."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agora_predictor import EventLog, PredictorError, mask_url, read_event_log
from agora_service.history.ids import history_id_in
from agora_service.history.sources import FoundLog, Unlisted, find_logs, log_source

# What differs between the names of one job's runs. A short number, as in q17 or step_2, tells jobs apart.
_OF_ONE_RUN = re.compile(
    r"""(?<![a-z0-9])(?:
        [0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}
      | (?=[a-f]*[0-9])[0-9a-f]{8,}(?![a-z0-9])
      | (?:run|id|attempt|try|batch)[-_=\#\ ]?[0-9]+(?![a-z0-9])
    )
    | (?:(?:scheduled|manual|backfill)__)?(?<![0-9])(?:
        (?:19|20)[0-9]{2}(?:[-_./]?[0-9]{2}){1,2}(?:[-_:T\ ][0-9]{2}(?:[-_:.]?[0-9]{2}){0,2}(?:\.[0-9]+)?)?
        (?:Z\b|[-+][0-9]{2}:[0-9]{2})?
      | [0-9]{2}[-_./][0-9]{2}[-_./](?:19|20)[0-9]{2}
      | [0-9]{5,}(?:_[0-9]{4})?
    )(?![0-9])""",
    re.IGNORECASE | re.VERBOSE,
)
_SEPARATORS = " -_.:/=#,"
# The names that Spark gives when the author gives none.
_DEFAULT_NAMES = {"", "spark shell", "pysparkshell", "pyspark-shell", "databricks shell", "arrow-spark", "zeppelin"}


class ReadLog(NamedTuple):
    location: str
    """Without any login or query."""
    log: EventLog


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


def read_jobs(
    locations: Sequence[str], progress: Callable[[float, str], None]
) -> tuple[list[JobLogs], list[SkippedLog]]:
    found: dict[str, FoundLog] = {}
    skipped = []
    for source in map(log_source, locations):
        for each in find_logs(source.location):
            if isinstance(each, Unlisted):
                place = f"{source.shown}/{each.path}" if each.path else source.shown
                skipped.append(SkippedLog(place, f"It cannot be listed: {each.cause}"))
            else:
                found[each.location] = each
    read = []
    for done, (location, each) in enumerate(found.items()):
        progress(done / len(found), f"{done:,} of {len(found):,} event logs")
        try:
            read.append(ReadLog(mask_url(location), read_event_log(location, name=each.path)))
        except PredictorError as error:
            skipped.append(SkippedLog(mask_url(location), str(error)))
    return _grouped(_without_copies(read)), skipped


def job_name(app_name: str) -> str:
    """An application's name without the dates and ids in it."""
    parts = (part.strip(_SEPARATORS) for part in _OF_ONE_RUN.split(app_name))
    return re.sub(r" ?(\( ?\)|\[ ?\])", "", " ".join(filter(None, parts)))


def _without_copies(read: Sequence[ReadLog]) -> list[ReadLog]:
    """Of several logs of one application, such as one that is still being written, the fullest."""
    fullest: dict[Hashable, ReadLog] = {}
    for each in sorted(read, key=lambda each: (-each.log.observed_s, each.log.unreadable_lines)):
        log = each.log
        identity = (log.app_id, log.app_attempt, log.app_name, log.attempt_key, log.started_at)
        fullest.setdefault(identity if log.started_at else each.location, each)
    return sorted(fullest.values(), key=lambda each: each.log.started_at.timestamp() if each.log.started_at else 0)


def _grouped(read: Sequence[ReadLog]) -> list[JobLogs]:
    jobs: defaultdict[tuple[str, Hashable], list[ReadLog]] = defaultdict(list)
    for each in read:
        jobs[_job_of(each.log)].append(each)
    return [JobLogs(_shown_name(name, runs), runs) for (name, _), runs in jobs.items()]


def _job_of(log: EventLog) -> tuple[str, Hashable]:
    if log.attempt_key:
        return history_id_in(log.attempt_key), None
    name = job_name(log.app_name or "")
    if name.lower() not in _DEFAULT_NAMES:
        return name, None
    # Such a name says nothing, so only runs of the same stages are taken for one job.
    return name, (log.cluster_manager, log.spark_version, tuple(len(stage.parent_ids) for stage in log.stages))


def _shown_name(name: str, runs: Sequence[ReadLog]) -> str:
    latest = runs[-1]
    has_one_name = len({each.log.app_name for each in runs}) == 1 and not latest.log.attempt_key
    own_name = latest.log.app_name or latest.log.app_id or latest.location
    return own_name if has_one_name or not name else name
