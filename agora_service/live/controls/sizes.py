"""The sizes that a control can name: those that a task has had, those on offer to it, and any that a person writes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from agora_service.dispatch import DagRun, PreparedRun
from agora_service.history.ids import is_calibration
from agora_service.history.live_runs import LiveRunStore
from agora_service.history.store import StoredHistory
from agora_service.live.controls.records import AS_WRITTEN, KeptSize
from agora_service.live.dag_params import dag_params_of
from agora_service.live.submission import LatestSubmissions
from agora_service.live.tasks import LiveTask, runs_of
from agora_service.model import Option, ProblemError
from agora_service.model.quantities import HOUR_S
from agora_service.settings import Settings
from agora_service.sizing.size import size_keys_of
from agora_service.storage.database import Database
from agora_service.text.errors import quoted, shortened
from agora_service.tuning.options import UNMEASURED, LiveTaskOptions, cutting_memory, within_timeout
from agora_service.tuning.sizer import LiveSizing

_MOST_RUNS = 60


class DagSizes:
    """From a DAG's stored runs, which have every size from the moment that it is granted."""

    def __init__(self, dag_id: str, database: Database, settings: Settings) -> None:
        self._dag_id, self._database, self._settings = dag_id, database, settings
        self._unread, self._read = LiveRunStore(database).latest_of(dag_id, _MOST_RUNS), list[DagRun]()

    @cached_property
    def latest(self) -> PreparedRun | None:
        return next((run.prepared for run in self._runs()), None)

    def had(self, task_id: str) -> Iterator[KeptSize | None]:
        """Newest first, with None for as written. Tries that failed, or only fell back on that, do not count."""
        for run in self._runs():
            for record in run.records(task_id) if task_id in run.graph.tasks else ():
                given, is_sure = (
                    record.admission,
                    record.outcome == "success" or (record.running and not record.is_trial),
                )
                if not (given and is_sure) or record.rescue or record.try_number > 1:
                    continue
                if name := record.report.option if record.report else given.option:
                    yield KeptSize.of(run.graph, task_id, run.graph.option(task_id, name))
                elif not record.overdraft and run.steps is not None:
                    yield None

    def named(self, task_id: str, name: str) -> KeptSize | None:
        if name == AS_WRITTEN:
            return None
        latest = self._knowing(task_id)
        for run in self._runs():
            if task_id in run.graph.tasks and (option := run.graph.tasks[task_id].option(name)):
                return KeptSize.of(run.graph, task_id, option)
        names = ", ".join([repr(AS_WRITTEN), *(repr(option.name) for option in latest.tasks[task_id].options)])
        raise ProblemError(shortened(f"Task {quoted(task_id)} has no size {quoted(name)}. Give one of {names}."))

    def with_config(self, task_id: str, config: Mapping[str, object]) -> KeptSize | None:
        latest, wanted = self._knowing(task_id), size_keys_of(config)
        if unknown := config.keys() - wanted.keys():
            example = "spark.executor.instances, spark.executor.memory, nodes or instance_type"
            raise ProblemError(f"{quoted(min(unknown))} is no setting of a size, or has no such value. Use {example}.")
        if nothing := [key for key, value in wanted.items() if not value.strip("0kmgtb") and "min" not in key]:
            raise ProblemError(f"{quoted(nothing[0])} is 0, with which no job can run. Give 1 or more.")
        traits = latest.traits_of(task_id)
        written = size_keys_of(traits.written)
        for option in latest.tasks[task_id].options:
            if written | size_keys_of(option.config) == written | wanted:
                return KeptSize.of(latest, task_id, option)
        if traits.is_stated or traits.as_written:
            cause = "Its params state its sizes." if traits.is_stated else traits.as_written
            raise ProblemError(f"Task {quoted(task_id)} can take no such size. {cause}")
        option, cuts_memory = self._worked_out(latest, task_id, wanted)
        return KeptSize(option=option, written=written, needs_retry=cuts_memory or "instance_type" in wanted)

    def _worked_out(self, latest: PreparedRun, task_id: str, config: Mapping[str, str]) -> tuple[Option, bool]:
        """Nothing predicts it, so it is taken to lose time in step with its cores, and to gain none."""
        if (live := self._live(task_id)) is None:
            raise ProblemError(f"The plugin can set no such settings on task {quoted(task_id)}. Pin a size by name.")
        today = latest.option(task_id) if latest.traits_of(task_id).is_timed else live.fixed_options().today
        if today.name == UNMEASURED:
            raise ProblemError(f"Task {quoted(task_id)} has had no good run to compare with. Let it run once.")
        name = ", ".join(f"{key.removeprefix('spark.')}={value}" for key, value in sorted(config.items()))
        option, rate = Option(name, today.duration_s, config=dict(config)), None
        with suppress(ValueError):
            rate = live.rate_of(option)
        if not (rate and rate.demand.get("vcpus")):
            raise ProblemError(
                f"What {quoted(task_id)} would hold with {quoted(name)} is not known. Pin a size by name."
            )
        duration_s = today.duration_s * max(today.demand.get("vcpus", 0) / rate.demand["vcpus"], 1)
        cost = rate.cost_per_hour * duration_s / HOUR_S if rate.cost_unit == latest.cost_unit else None
        option = replace(option, duration_s=duration_s, cost=cost, demand=rate.demand)
        both = within_timeout(LiveTaskOptions((today, option), today.name), live.task.timeout_s)
        if cause := both.ruled_out.get(name):
            raise ProblemError(f"{quoted(name)} is too small, since {cause}. Pin more cores.")
        sizes = {each.name: live.size_of(each) for each in both.options}
        return option, name in cutting_memory(both, sizes, live.sizing.known_types)

    def _live(self, task_id: str) -> LiveTask | None:
        submitted, history = LatestSubmissions(self._database).of(self._dag_id), StoredHistory(self._database)
        tasks = (task for task in submitted.submission.tasks if task.id == task_id) if submitted else iter(())
        if submitted is None or (task := next(tasks, None)) is None or not task.resizable or task.tiers:
            return None
        runs, sizing = runs_of(submitted.submission, task, history), LiveSizing(self._settings, history)
        own = dag_params_of(submitted.submission).sizing
        return LiveTask(self._dag_id, task, runs, sizing, own, self._settings.capacity)

    def _knowing(self, task_id: str) -> PreparedRun:
        if self.latest is None or task_id not in self.latest.tasks:
            raise ProblemError(
                f"No recent run of DAG {quoted(self._dag_id)} sizes a task {quoted(task_id)}. Check the names, "
                "or let it run once. A cluster has the name of the task that creates it."
            )
        return self.latest

    def _runs(self) -> Iterator[DagRun]:
        yield from self._read.copy()
        for run in self._unread:
            if run.prepared and not is_calibration(run.key.run_id):
                self._read.append(run)
                yield run
