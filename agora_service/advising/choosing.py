"""Picks one of each job's options, and states it as changes to today's settings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pydantic import BaseModel, Field

from agora_predictor import EventLog, PredictorError, Run
from agora_service.advising.findings import Finding, findings_in, spare_heap
from agora_service.advising.jobs import JobLogs, SkippedLog, read_jobs
from agora_service.model import Option, ProblemError
from agora_service.model.plan import Result
from agora_service.model.quantities import HOUR_S
from agora_service.sizing import Catalogue, Measurements, SizedTask, SizingSettings, size_task
from agora_service.sizing.advice import SettingChange, is_whole
from agora_service.sizing.profile import MAX_LOGS
from agora_service.sizing.size import (
    IGNORED_COUNT,
    INSTANCES,
    MAX_EXECUTORS,
    MAX_NODES,
    STARTS,
    TOTAL_CORES,
    ClusterLayout,
    is_same_setting,
    lower_ceiling,
)
from agora_service.text.wording import amount, count, duration

# A smaller predicted gain is within the noise between two runs, and not worth an edit.
_LEAST_SAVING = 0.05
_DIGITS = 6
_UNSET = "unset"
_FLAGS = {
    "the profile's 'instance_type'": "--instance-type",
    "'sizing.platform'": "--platform",
    "'sizing.prices'": "--prices",
    "'sizing.core_hour_price'": "--core-hour-price",
}


class Effect(BaseModel):
    """One run, as predicted. On a rented cluster it includes the start-up."""

    runtime_s: float
    low_s: float = Field(description="The 10th percentile of the runtime.")
    high_s: float = Field(description="The 90th.")
    cost: float
    core_hours: float
    gb_hours: float


class JobAdvice(BaseModel):
    """What to change in one job."""

    name: str
    runs: int
    cost: float = Field(description="Of one run today.")
    saving: float = Field(description="Predicted, for one run. It is negative where the job needs more than it has.")
    cost_unit: str
    changes: list[SettingChange]
    conf: dict[str, str] = Field(description="The Spark properties among the changes.")
    today: Effect
    advised: Effect | None = Field(description="None without a change, or without a whole run to predict from.")
    findings: list[Finding]
    warnings: list[str]
    logs: list[str]


class Advice(Result):
    """The jobs, largest saving first."""

    jobs: list[JobAdvice]
    skipped: list[SkippedLog]


class AdviceRequest(NamedTuple):
    settings: SizingSettings
    catalogue: Catalogue
    instance_type: str | None
    max_slowdown: float


def advise(locations: Sequence[str], request: AdviceRequest, progress: Callable[[float, str], None]) -> Advice:
    """Raises `ProblemError` only if there is no job to advise on."""
    jobs, skipped = read_jobs(locations, progress)
    advised = []
    for job in jobs:
        try:
            advised.append(_job_advice(job, request))
        except (ProblemError, PredictorError) as error:
            skipped.append(SkippedLog(job.runs[-1].location, _in_flags(str(error))))
    if not advised:
        raise ProblemError(_why_no_job(skipped))
    return Advice(jobs=sorted(advised, key=lambda job: (-job.saving, -_freed_gb_hours(job), job.name)), skipped=skipped)


def _why_no_job(skipped: Sequence[SkippedLog]) -> str:
    if not skipped:
        return "There are no event logs there. Give a log, or the folder that spark.eventLog.dir names."
    others = f" Nor are {count(len(skipped) - 1, 'other log')} of use." if skipped[1:] else ""
    return f"{skipped[0].location} is of no use. {skipped[0].reason}{others}"


def _freed_gb_hours(job: JobAdvice) -> float:
    return job.today.gb_hours - job.advised.gb_hours if job.advised else 0


def _job_advice(job: JobLogs, request: AdviceRequest) -> JobAdvice:
    logs = [each.log for each in job.runs[-MAX_LOGS:]]
    good = [log for log in logs if not log.failed]
    runs = [Run.from_log(log, even_if_failed=not good and log is logs[-1]) for log in logs]
    sized = size_task(
        Measurements(runs, instance_type=request.instance_type), request.settings, catalogue=request.catalogue
    )
    latest = (good or logs)[-1]
    is_predictable = any(is_whole(log) and log.stages for log in logs)
    may_resize = is_predictable and not logs[-1].out_of_memory and latest.cluster_manager != "local"
    chosen = _cheapest(sized, request.max_slowdown) if may_resize else _at_todays_size(sized)
    today, advised = (_effect(sized, option, latest) for option in (sized.today, chosen))
    changes = [*sized.changes[chosen.name], *_size_changes(sized, chosen, latest, today, advised)]
    layout = sized.layouts[chosen.name]
    keeps_its_heap = layout.node and not layout.is_reshaped and "executor_memory" not in request.settings.pinned
    has_effect = bool(changes) and is_predictable
    return JobAdvice(
        name=job.name,
        runs=len(job.runs),
        cost=today.cost,
        saving=round(today.cost - advised.cost, _DIGITS) if has_effect else 0,
        cost_unit=sized.cost_unit,
        changes=changes,
        conf={each.setting: each.advised for each in changes if each.setting.startswith("spark.")},
        today=today,
        advised=advised if has_effect else None,
        findings=[*findings_in(logs[-1], request.settings), *(spare_heap(logs) if keeps_its_heap else ())],
        warnings=list(map(_in_flags, sized.warnings)),
        logs=[each.location for each in job.runs],
    )


def _cheapest(sized: SizedTask, max_slowdown: float) -> Option:
    """Among the options that follow the rules, since a price by the core does not show memory that is freed."""
    base = _at_todays_size(sized)
    longest_s = sized.today.duration_s * (1 + max_slowdown)
    options = [option for option in sized.options if option.duration_s <= longest_s and option.name not in sized.risky]
    if base is not sized.today:
        options = [option for option in options if sized.layouts[option.name].is_tuned]
    elif any(sized.changes.values()):
        # Another shape that ignores the logs may give more memory to a job that needs less.
        options = [
            option for option in options if sized.changes[option.name] or not sized.layouts[option.name].is_reshaped
        ]
    cheapest = min(options, key=lambda option: (_cost(option), option.demand["memory_gb"]), default=base)
    return cheapest if _cost(cheapest) <= (1 - _LEAST_SAVING) * min(_cost(base), _cost(sized.today)) else base


def _at_todays_size(sized: SizedTask) -> Option:
    """Today's option, with whatever the rules change in it."""
    today = sized.layouts[sized.current]

    def distance(option: Option) -> tuple[int, int]:
        layout = sized.layouts[option.name]
        return abs(_cores(layout) - _cores(today)), -len(sized.changes[option.name])

    def is_like_today(layout: ClusterLayout) -> bool:
        if today.node:
            return (layout.node, layout.nodes) == (today.node, today.nodes)
        return layout.executors == today.executors or _cores(layout) == _cores(today)

    tuned = [option for option in sized.options if sized.changes[option.name]]
    return min(
        (option for option in tuned if is_like_today(sized.layouts[option.name])), key=distance, default=sized.today
    )


def _cores(layout: ClusterLayout) -> int:
    return layout.executors * layout.executor.cores


def _cost(option: Option) -> float:
    return option.cost or 0.0


def _effect(sized: SizedTask, option: Option, log: EventLog) -> Effect:
    def core_hours_of(each: Option) -> float:
        return (each.demand["vcpus"] + each.demand.get("spot_vcpus", 0)) * each.duration_s / HOUR_S

    core_hours = whole = core_hours_of(option)
    if sized.cost_unit == "core-hours":
        core_hours = _cost(option)
    elif log.scales and not sized.layouts[option.name].node:
        # It gives back the executors that it does not use.
        held_share = min(log.core_seconds / (log.cluster.cores * log.runtime_s), 1) or 1
        core_hours = min(whole, core_hours_of(sized.today) * held_share)
    gb_hours = option.demand["memory_gb"] * option.duration_s / HOUR_S * core_hours / whole
    return Effect(
        runtime_s=option.duration_s,
        low_s=option.low_s or option.duration_s,
        high_s=option.high_s or option.duration_s,
        cost=round(_cost(option), _DIGITS),
        core_hours=round(core_hours, _DIGITS),
        gb_hours=round(gb_hours, _DIGITS),
    )


def _size_changes(
    sized: SizedTask, chosen: Option, log: EventLog, today: Effect, advised: Effect
) -> list[SettingChange]:
    """What differs besides the changes of the rules: the machines, the counts, and a shape that suits the machines."""
    if chosen is sized.today:
        return []
    before, after = _settings_of(sized, sized.today, log), _settings_of(sized, chosen, log)
    explained = {each.setting for each in sized.changes[chosen.name]}
    busy = sum(sum(stage.tasks_ms) for stage in log.stages) / 1000 * log.cores_per_task / (log.core_seconds or 1)
    reason = (
        f"Tasks kept its {count(log.cluster.cores, 'core')} busy {min(busy, 1):.0%} of the time. "
        f"On {_described(sized.layouts[chosen.name])} it should take {duration(advised.runtime_s)} against "
        f"{duration(today.runtime_s)}, and cost {amount(advised.cost)} against {amount(today.cost)} {sized.cost_unit}."
    )
    return [
        SettingChange(key, before.get(key, _UNSET), value, reason)
        for key, value in after.items()
        if key not in explained and not is_same_setting(key, value, before.get(key, _UNSET))
    ]


def _settings_of(sized: SizedTask, option: Option, log: EventLog) -> dict[str, str]:
    layout, today = sized.layouts[option.name], sized.layouts[sized.current]
    machines = {"instance_type": layout.node.name, "nodes": str(layout.nodes)} if layout.node else {}
    if log.vendor == "databricks":
        # It runs one executor on each node, whatever Spark's properties say.
        return {"nodes": str(layout.executors)} | machines
    config = {key: str(value) for key, value in option.config.items()}
    if log.scales:
        # A count would only raise its start, and a ceiling at what it takes anyway would save nothing.
        config = {key: value for key, value in config.items() if key not in (*STARTS, MAX_EXECUTORS, TOTAL_CORES)}
        if layout.executors < today.executors or layout.executor.cores != today.executor.cores:
            config |= lower_ceiling(log.properties, layout.executors)
    if option is sized.today:
        # Today's count is known even where the cluster's defaults set it.
        config = ({} if log.scales else {INSTANCES: str(layout.executors)}) | dict(log.properties) | config
    ignored = (IGNORED_COUNT.get(log.cluster_manager) if not log.scales else None, MAX_NODES)
    return machines | {key: value for key, value in config.items() if key not in ignored}


def _in_flags(warning: str) -> str:
    """Sizing names the keys of a problem file."""
    for key, flag in _FLAGS.items():
        warning = warning.replace(key, flag)
    return warning


def _described(layout: ClusterLayout) -> str:
    executors = f"{count(layout.executors, 'executor')} of {count(layout.executor.cores, 'core')}"
    return f"{layout.nodes:,} {layout.node.name} with {executors}" if layout.node else executors
