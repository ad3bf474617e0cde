"""Finds what a task's options can be made from: its params, its event logs, or the size in its rendered `conf`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from agora_predictor.eventlog.masking import secret_values
from agora_predictor.eventlog.sources import is_url
from agora_service.app.problems import build_problem, logs_in
from agora_service.app.scan.logs import Application, LogVerdict
from agora_service.formats.airflow_api import ApiTask, TaskTry
from agora_service.model import ProblemError
from agora_service.report.wording import count, duration
from agora_service.sizing.configs import size_in
from agora_service.sizing.spark_properties import is_dynamic_in

_LATEST_LOGS = 5
_LATEST_RUNS = 10
_LEAST_OVERHEAD_S = 10
_STATED_KEYS = ("current", "options", "profile", "duration_s", "sizing")


class Evidence(NamedTuple):
    """Keys of a problem's task, and where they come from."""

    fields: Mapping[str, Any]
    source: str


@dataclass(frozen=True)
class Tuner:
    folder: Path
    """Where the problem file will be."""
    sizing: Mapping[str, Any]
    instance_type: str | None

    def count_options(self, task: ApiTask, evidence: Evidence, *, may_open_files: bool) -> int:
        """Size it as planning will, so that the file plans as it stands. Raises `ProblemError`."""
        document = {"sizing": self.sizing, "dags": [{"id": "-", "tasks": [{"id": task.task_id, **evidence.fields}]}]}
        problem = build_problem(document, open_log=lru_cache(logs_in(self.folder)) if may_open_files else None)
        return len(problem.dags[0].tasks[0].options)

    def from_logs(self, task: ApiTask, matched: Sequence[LogVerdict], *, was_held: bool) -> Evidence | None:
        """Of several applications in one try, the longest is tuned. The rest of the try's time stays as it is."""
        chosen = sorted(_longest_of_each_try(task, matched), key=lambda pair: pair[0].start)[-_LATEST_LOGS:]
        if not chosen:
            return None
        fields: dict[str, Any] = {"profile": self._profile(event_logs=[self._path(app) for app, _ in chosen])}
        source = count(len(chosen), "event log")
        overheads_s = [] if was_held or task.is_mapped else list(_overheads_s(chosen))
        if overheads_s and (overhead_s := median(overheads_s)) >= _LEAST_OVERHEAD_S:
            fields["sizing"] = {"startup_s": duration(overhead_s)}
            source += f", and {duration(overhead_s)} outside the Spark application"
        return Evidence(fields, source)

    def from_conf(self, successes: Sequence[TaskTry]) -> Evidence | None:
        """Only if the latest run's `conf` gives both the number of executors and their cores."""
        runs = [self._measured(each) for each in successes[-_LATEST_RUNS:]]
        if not (runs and runs[-1]):
            return None
        sized = [run for run in runs if run]
        source = f"{count(len(sized), 'run')} at the size in its rendered conf, which the operator's arguments can beat"
        return Evidence({"profile": self._profile(runs=sized)}, source)

    def _measured(self, task_try: TaskTry) -> dict[str, Any] | None:
        conf = task_try.rendered.conf
        if is_dynamic_in(conf) or "spark.executor.cores" not in conf:
            return None
        size = size_in(conf, self.sizing.get("platform"))
        runtime_s = max(round(task_try.duration_s, 1), 0.1)
        return size.model_dump(exclude_none=True) | {"runtime_s": runtime_s} if size else None

    def _profile(self, **evidence: object) -> dict[str, object]:
        return {"instance_type": self.instance_type, **evidence} if self.instance_type else evidence

    def _path(self, app: Application) -> str:
        """Relative only under the file's own folder, so that the two can move together."""
        if is_url(app.location):
            return app.location
        path = Path(os.path.realpath(app.location))
        folder = self.folder.resolve()
        if not path.is_relative_to(folder):
            return str(path)
        relative = str(path.relative_to(folder))
        return relative if relative[0] != "~" and ":" not in relative else f"./{relative}"


def from_params(task: ApiTask) -> Evidence | None:
    """What its author states for the plugin."""
    fields = {key: task.params[key] for key in _STATED_KEYS if key in task.params}
    if "runs" in task.params:
        fields.setdefault("profile", {"runs": task.params["runs"]})
    if isinstance(options := fields.get("options"), list):
        fields["options"] = [_without_secrets(option) for option in options]
    return Evidence(fields, "its params") if fields.keys() & {"options", "profile", "duration_s"} else None


def fault_in(error: ProblemError) -> str:
    """Without the name of the stand-in problem in which the task was tried."""
    return str(error).rpartition("cannot be used. ")[2].replace(" of DAG '-'", "")


def _without_secrets(option: object) -> object:
    if not (isinstance(option, dict) and isinstance(config := option.get("config"), dict)):
        return option
    secrets = secret_values(config)
    return option | {"config": {key: value for key, value in config.items() if str(value) not in secrets}}


def _longest_of_each_try(task: ApiTask, matched: Sequence[LogVerdict]) -> list[tuple[Application, TaskTry | None]]:
    longest: dict[object, tuple[Application, TaskTry | None]] = {}
    pairs = [(each.application, each.task_try) for each in matched if each.application]
    for app, task_try in sorted(pairs, key=lambda pair: pair[0].duration_s):
        # Which instance of a mapped task ran a log is a guess, so each counts by itself.
        one_try = (task_try.identity, task_try.try_number) if task_try and not task.is_mapped else app.location
        longest[app.key or one_try] = app, task_try
    return list(longest.values())


def _overheads_s(chosen: Sequence[tuple[Application, TaskTry | None]]) -> Iterator[float]:
    for app, task_try in chosen:
        if task_try and task_try.state == "success":
            yield min(task_try.duration_s - app.duration_s, 86_400)
