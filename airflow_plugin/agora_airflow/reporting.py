"""Callbacks that tell the service how a task or a DAG run ended, and send it event logs. None can fail a task."""

import os
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import zstandard

from agora_airflow.adapters import default_event_log_dir, hide_params
from agora_airflow.client import Attempt, Client, NotFoundError
from agora_airflow.compat import Context, Dag, Operator, has_skipped_itself, running_task
from agora_airflow.execution import Execution, Marker
from agora_airflow.safety import Attachment, task_log, tolerated
from agora_airflow.settings import OFF, load_settings, mode_of_tags
from agora_airflow.tasks import ends_cluster
from agora_airflow.transport import in_background, within

OUTCOME_OF_RUN_CALLBACK = {"on_success_callback": "success", "on_failure_callback": "failed"}

_RUN_NOT_REPORTED = "the end of a run was not reported"

# Spark's properties are in one of the first events, beside the class path.
_HEAD_BYTES = 2**20
_CLOCK_SKEW_S = 300.0
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class _Callback(Attachment):
    def stand_in(self) -> object:
        return id  # Any built-in that takes a context and does nothing with it.


@dataclass(frozen=True)
class ReportOutcome(_Callback):
    """Comes before the task's own callbacks, so that the next task gets its turn at once."""

    outcome: str

    def __call__(self, context: Context) -> None:
        with tolerated("the end of this task was not reported"):
            if context.get("test_mode") or not _has_ended_as(self.outcome, context):
                return
            if execution := Execution.find(context):
                _report_from_worker(context, execution, self.outcome)
            else:
                _report_from_elsewhere(context, self.outcome)


class ReportClusterEnd(ReportOutcome):
    """For a sensor, which reports only if a cluster's life is measured up to its end."""

    def __call__(self, context: Context) -> None:
        with tolerated("the end of the cluster was not reported"):
            if ends_cluster(running_task(context)):
                super().__call__(context)


@dataclass(frozen=True)
class UploadLog(_Callback):
    """Comes after the task's own callbacks, so that it never uses up the time that Airflow allows them."""

    outcome: str

    def __call__(self, context: Context) -> None:
        with tolerated("this try's event log was not sent"):
            if _has_ended_as(self.outcome, context) and (execution := Execution.find(context)):
                _upload_event_log(running_task(context), execution, failed=self.outcome == "failed")


@dataclass(frozen=True)
class HideParams(_Callback):
    """Not part of the gate, since it has to run when the gate does not. It uses no private name."""

    def __call__(self, context: Context) -> None:
        with tolerated("the job may be given params['agora']"):
            hide_params(running_task(context))


@dataclass(frozen=True)
class ReportRunEnd(_Callback):
    """A DAG's callback, for a run that the scheduler has ended. The DAG processor calls it."""

    outcome: str
    defaults: Sequence[tuple[Any, object]] = field(repr=False, compare=False)
    """Each `Param` of the DAG and its tasks, with the value that its author gave it."""

    @classmethod
    def of(cls, dag: Dag, outcome: str) -> "ReportRunEnd":
        params = (param for owner in (dag, *dag.tasks) for _, param in (owner.params or {}).items())
        return cls(outcome, [(param, param.value) for param in params if hasattr(param, "resolve")])

    def __call__(self, context: Context) -> None:
        # To call this, Airflow 2 writes the run's conf into the params, and then saves the DAG with those as defaults.
        with tolerated("the DAG's params may show this run's conf until it is next parsed"):
            for param, value in self.defaults:
                param.value = value
        with tolerated(_RUN_NOT_REPORTED):
            ended = getattr(context.get("dag_run"), "end_date", None)
            _report_run_end(context["dag"].dag_id, context["run_id"], self.outcome, ended)


@cache
def watch_marked_runs() -> None:
    """For the web server. Airflow calls no callback for a run that is marked by hand, but it does write its row."""
    from airflow.models import DagRun
    from sqlalchemy import event

    event.listen(DagRun, "after_update", _notice_update)


def _has_ended_as(outcome: str, context: Context) -> bool:
    return outcome != "success" or not has_skipped_itself(context)


def _report_from_worker(context: Context, execution: Execution, outcome: str) -> None:
    execution.notice_own_size()
    execution.stop()
    output, has_failed = execution.output, outcome == "failed"
    output.read_error(context.get("exception"))
    execution.client.report(
        execution.attempt,
        outcome=outcome,
        runtime_s=execution.running_s,
        out_of_memory=has_failed and output.out_of_memory,
        memory_failure=output.memory_failure if has_failed else None,
        got_no_executors=execution.got_no_executors,
        **_ran_on(execution.marker),
    )


def _report_from_elsewhere(context: Context, outcome: str) -> None:
    """As in the DAG processor, for a task that the scheduler has failed or that a trigger has ended."""
    if (settings := load_settings()).mode == OFF:
        return
    ti = context["ti"]
    marker = Marker(ti.try_number)
    with tolerated("what this try ran on is not known"):
        marker = Marker.read(context)
    # A failure is noticed some minutes late, so only a success has a true end.
    ended = getattr(ti, "end_date", None) if outcome == "success" else None
    runtime_s = max(0.0, ended.timestamp() - marker.started_s) if ended and marker.started_s else None
    Client(settings).report(Attempt.of(ti), outcome=outcome, runtime_s=runtime_s, **_ran_on(marker))


def _ran_on(marker: Marker) -> dict[str, object]:
    return {name: getattr(marker, name) for name in ("config", "platform", "option", "key", "sized_itself")}


def _notice_update(_mapper: object, _connection: object, run: Any) -> None:
    """Called inside Airflow's transaction, which must neither wait nor fail."""
    with tolerated(_RUN_NOT_REPORTED):
        if outcome := next((each for each in OUTCOME_OF_RUN_CALLBACK.values() if each == run.state), None):
            end = run.dag_id, run.run_id, outcome, run.end_date
            in_background(lambda: _report_marked(*end))


def _report_marked(dag_id: str, run_id: str, outcome: str, ended: datetime | None) -> None:
    with tolerated(_RUN_NOT_REPORTED):
        if mode_of_tags(_tags_of(dag_id)) != OFF:
            _report_run_end(dag_id, run_id, outcome, ended)


def _tags_of(dag_id: str) -> Iterable[str]:
    from airflow.models import DagTag
    from airflow.utils.session import create_session

    with create_session() as session:
        return [tag.name for tag in session.query(DagTag).filter_by(dag_id=dag_id)]


def _report_run_end(dag_id: str, run_id: str, outcome: str, ended: datetime | None) -> None:
    if (settings := load_settings()).mode != OFF:
        age_s = max(0.0, time.time() - ended.timestamp()) if ended else 0.0
        with suppress(NotFoundError):  # An older service.
            Client(settings).report_run_end(dag_id, run_id, outcome, age_s)


def _upload_event_log(task: Operator, execution: Execution, *, failed: bool) -> None:
    settings, key = execution.client.settings, execution.marker.key
    if key is None or settings.upload_timeout_s == 0:
        return

    def upload() -> str:
        named = (execution.event_log_dir, settings.event_log_dir)
        places = [place for place in named if place] or [default_event_log_dir(task) or ""]
        folders = [folder for place in places if (folder := _local_folder(place))]
        if not folders:
            return "this worker sees no folder of event logs, so it sends none"
        since_s = (execution.marker.started_s or 0.0) - _CLOCK_SKEW_S
        logs = (log for folder in folders for log in _logs_since(folder, since_s) if failed or _is_complete(log))
        if (log := next((log for log in logs if _has_key(log, key)), None)) is None:
            return f"no event log of this try is in {folders[0]}"
        with _as_one_file(log) as body:
            execution.client.upload_log(execution.attempt, key, body)
        return f"sent the event log {log}"

    # A network file system can hang, so the search is within the limit too.
    task_log.info("AGORA: %s.", within(settings.upload_timeout_s, upload))


def _local_folder(place: str) -> Path | None:
    url = urlsplit(place)
    folder = Path(unquote(url.path) if url.scheme else place)
    return folder if place and url.scheme in ("", "file") and folder.is_dir() else None


def _logs_since(folder: Path, since_s: float) -> list[Path]:
    """Newest first, since this try has only just ended."""
    found = []
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                if not entry.name.startswith(".") and (changed_s := entry.stat().st_mtime) >= since_s:
                    found.append((changed_s, Path(entry.path)))
            except OSError:
                continue  # Renamed or cleaned away since it was listed.
    return [path for _, path in sorted(found, reverse=True)]


def _is_complete(log: Path) -> bool:
    return log.suffix != ".inprogress" and not any(log.glob("appstatus_*.inprogress"))


def _has_key(log: Path, key: str) -> bool:
    # The part after # is unique, and the same however the rest is escaped.
    wanted = key[key.rindex("#") :].encode()
    try:
        first = next(log.glob("events_1_*"), None) if log.is_dir() else log
        return first is not None and first.is_file() and wanted in _head(first)
    except (OSError, zstandard.ZstdError):
        return False  # Someone else's log, or one that is being written.


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        if not stream.peek(len(_ZSTD_MAGIC)).startswith(_ZSTD_MAGIC):
            return stream.read(_HEAD_BYTES)
        return zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True).read(_HEAD_BYTES)


@contextmanager
def _as_one_file(log: Path) -> Iterator[IO[bytes]]:
    """A rolling log is a folder, which goes as a zip."""
    if not log.is_dir():
        with log.open("rb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as packed:
        with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
            for part in sorted(log.glob("events_*")):
                archive.write(part, f"{log.name}/{part.name}")
        packed.seek(0)
        yield packed
