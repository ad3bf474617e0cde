"""Decides whether a task can be tuned, is fixed or has to be left out, and says why."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median, median_low, quantiles
from typing import Any, Literal

from agora_service.app.scan.logs import LogVerdict
from agora_service.app.scan.operators import kind_of
from agora_service.app.scan.tuning import Evidence, Tuner, fault_in, from_params
from agora_service.formats.airflow_api import ApiTask, DagRecord, TaskTry
from agora_service.model import ProblemError
from agora_service.report.wording import count, duration

Status = Literal["tunable", "fixed", "left out"]

_MOST_INSTANCES = 256
_RUNS_FOR_A_SPREAD = 5
_LEAST_SPREAD_S = 10
_WHY_FIXED = {
    "spark": "No event log was matched to it, so its size is unknown and it holds no capacity",
    "sensor": "A sensor: it waits",
    "trigger": "It starts another DAG",
    "other": "Not known to run Spark",
}


@dataclass(frozen=True, slots=True)
class ScannedTask:
    id: str
    operator: str
    status: Status
    reason: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The keys of a problem's task that give its runtime."""
    instances: int | None = None
    """How many tasks it is written as, if it is mapped and tunable."""
    wants_logs: bool = False


def scan_task(record: DagRecord, task: ApiTask, matched: Sequence[LogVerdict], tuner: Tuner) -> ScannedTask:
    """The first evidence that can be used wins. A runtime is never made up."""
    successes = [each for each in record.tries_of(task.task_id) if each.state == "success" and each.window]
    instances = _usual_count(record.tries_of(task.task_id)) if task.is_mapped else None
    was_held = "agora" in record.dag.tags
    sources: list[tuple[Callable[[], Evidence | None], bool]] = [
        (lambda: from_params(task), False),
        (lambda: tuner.from_logs(task, matched, was_held=was_held), True),
        # The plugin's changes do not show in rendered fields.
        (lambda: tuner.from_conf(successes) if kind_of(task) == "spark" and not was_held else None, False),
    ]
    faults = []
    if instances and instances > _MOST_INSTANCES:
        faults, sources = [f"It has over {_MOST_INSTANCES} instances, which are too many to list."], []
    for find, may_open_files in sources:
        if evidence := find():
            try:
                options = tuner.count_options(task, evidence, may_open_files=may_open_files)
            except ProblemError as error:
                faults.append(f"Passed over {evidence.source}: {fault_in(error)}")
            else:
                return _with_faults(_from_evidence(task, evidence, options, instances), faults)
    return _with_faults(_from_history(record, task, successes, has_faults=bool(faults)), faults)


def _with_faults(scanned: ScannedTask, faults: Sequence[str]) -> ScannedTask:
    return replace(scanned, reason=" ".join([scanned.reason, *faults]))


def _from_evidence(task: ApiTask, evidence: Evidence, options: int, instances: int | None) -> ScannedTask:
    reason = f"{count(options, 'option')} from {evidence.source}."
    if task.is_mapped:
        reason += f" Mapped: usually {count(instances, 'instance')}." if instances else " Mapped: taken as 1 instance."
    if options > 1 and kind_of(task) != "spark":
        reason += " The plugin resizes this operator only if it is described to it."
    return ScannedTask(
        task.task_id, task.operator, "tunable" if options > 1 else "fixed", reason, evidence.fields, instances
    )


def _from_history(record: DagRecord, task: ApiTask, successes: Sequence[TaskTry], *, has_faults: bool) -> ScannedTask:
    kind = kind_of(task)
    if kind == "empty":
        return ScannedTask(task.task_id, task.operator, "fixed", "It does no work.", {"duration_s": 0})
    tries = record.tries_of(task.task_id)
    runtimes_s = list(_spans_s(tries)) if task.is_mapped else [each.duration_s for each in successes]
    if not runtimes_s:
        return ScannedTask(task.task_id, task.operator, "left out", _why_unknown(tries))
    measure = "from its first instance's start to its last one's end, " if task.is_mapped else ""
    runs = f"the median of {len(runtimes_s)} runs" if runtimes_s[1:] else "in its one good run"
    reason = f"It takes {duration(median(runtimes_s))}, {measure}{runs}."
    if not has_faults:
        reason = f"{_WHY_FIXED[kind]}. {reason}"
    if "agora" in record.dag.tags and kind != "sensor":
        reason += " That may include a hold by the plugin."
    wants_logs = kind == "spark" and not has_faults
    return ScannedTask(task.task_id, task.operator, "fixed", reason, _fixed(runtimes_s), wants_logs=wants_logs)


def _fixed(runtimes_s: Sequence[float]) -> dict[str, Any]:
    """With its spread, where that can be told and matters, for the chance of meeting a deadline."""
    fields = {"duration_s": duration(median(runtimes_s))}
    if len(runtimes_s) >= _RUNS_FOR_A_SPREAD:
        low_s, *_, high_s = quantiles(runtimes_s, n=10, method="inclusive")
        if high_s - low_s >= _LEAST_SPREAD_S:
            return {"options": [{"name": "fixed", **fields, "low_s": duration(low_s), "high_s": duration(high_s)}]}
    return fields


def _why_unknown(tries: Sequence[TaskTry]) -> str:
    if not any(each.start_date for each in tries):
        return "It has not run in the history that was read, so its runtime is unknown."
    if all(each.state == "skipped" for each in tries):
        return "It was skipped in every run that was read, so its runtime is unknown."
    return "It has not run to a good end in the history that was read, so its runtime is unknown."


def _by_run(tries: Sequence[TaskTry]) -> list[list[TaskTry]]:
    runs: dict[str, list[TaskTry]] = {}
    for each in tries:
        if each.map_index >= 0:
            runs.setdefault(each.dag_run_id, []).append(each)
    return list(runs.values())


def _whole_runs(tries: Sequence[TaskTry]) -> list[list[TaskTry]]:
    return [run for run in _by_run(tries) if all(each.state in ("success", "skipped") for each in run)]


def _usual_count(tries: Sequence[TaskTry]) -> int | None:
    runs = _whole_runs(tries) or _by_run(tries)
    return median_low(map(len, runs)) if runs else None


def _spans_s(tries: Sequence[TaskTry]) -> Iterator[float]:
    """A span keeps the effect of pools and of limits on how many instances run at once."""
    for run in _whole_runs(tries):
        if windows := [each.window for each in run if each.window and each.state == "success"]:
            yield (max(end for _, end in windows) - min(start for start, _ in windows)).total_seconds()
