"""AGORA's arm: the service's own preparing, planning, dispatch and learning, told what the plugin would tell it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from agora_predictor import Cluster
from agora_service.dispatch import (
    LIVE,
    LOSSLESS,
    Admission,
    Ask,
    Attempt,
    Dispatcher,
    Planner,
    PreparedRun,
    Report,
    RunKey,
    plan_together,
)
from agora_service.live.learning import learn
from agora_service.live.prepare import prepare_run
from agora_service.live.submission import Submission, SubmittedTask
from agora_service.model import TaskRef
from agora_service.settings import Settings
from agora_service.sizing.size import EXECUTOR_CORES, HEAP, INSTANCES
from agora_service.solve.registry import plan_problem
from agora_service.storage.database import Database, open_database
from benchmarks.nights.clock import TRIES, Ended, Launch, Night, Try
from benchmarks.nights.workloads import Case, NightlyDag, NightlyTask, name_of
from benchmarks.paper.setting import repeatable

# The service's holds, without the heartbeats that a task would have to send every few seconds.
_TIMING = replace(LOSSLESS, margin=LIVE.margin, longest_hold_s=LIVE.longest_hold_s)
_WORK_LIMIT = 0.02


class Service:
    """Planning takes no simulated time, and is limited by its work so that a run is repeatable."""

    def __init__(self, case: Case, database: Database) -> None:
        self.case, self.database = case, database
        self.now_s = 0.0
        self._settings = Settings.model_construct(capacity=case.capacity)
        self._planner = Planner(plan_problem, repeatable("agora", _WORK_LIMIT, case.seed))
        self._dispatcher = Dispatcher(case.capacity, _TIMING, goal_scope=self._settings.goal_scope)
        self._run_id = ""
        self.prepared: dict[str, PreparedRun] = {}
        self._options: dict[Try, str | None] = {}

    def begin(self, night: Night) -> None:
        self.now_s, self._run_id = night.start_s, f"night-{night.number}"
        for key in self._dispatcher.run_keys():
            self._dispatcher.forget(key, self.now_s)
        for dag in self.case.dags:
            key = RunKey(dag.id, self._run_id)
            self.prepared[dag.id] = self.prepare(self._submission(dag, night))
            self._dispatcher.submit(key, "apply", self.now_s)
            self._dispatcher.set_prepared(key, self.prepared[dag.id], self.now_s)

    def prepare(self, submission: Submission) -> PreparedRun:
        return prepare_run(submission, self.now_s, self._settings, self.database)

    def launches(self, ready: Sequence[Try], now_s: float) -> Iterator[Launch]:
        self.now_s, dispatcher = now_s, self._dispatcher
        for each in ready:
            ask = Ask(last_try=each.number == TRIES, written=_on_tier(self.case.tasks[each.task].written))
            if (admission := dispatcher.admit(self._attempt(each), now_s, ask)).decision == "go":
                yield self._launch(self._attempt(each), admission)
        while True:
            yield from (self._launch(*admitted) for admitted in dispatcher.start_held(now_s))
            if dispatcher.next_plan_s <= now_s:
                self._plan()
            elif dispatcher.next_alarm_s > now_s:
                return

    def end(self, ended: Ended) -> None:
        self.now_s, (attempt, size, _) = ended.end_s, ended.launch
        task = self.case.tasks[attempt.task]
        report = Report(
            "failed" if ended.failed else "success",
            ended.runtime_s,
            _on_tier(size),
            _platform_of(task),
            self._options.pop(attempt),
        )
        if observation := self._dispatcher.finish(self._attempt(attempt), report, self.now_s):
            learn(observation, self._settings, self.database)

    @property
    def wake_s(self) -> float:
        return min(self._dispatcher.next_plan_s, self._dispatcher.next_alarm_s)

    def _plan(self) -> None:
        plan = plan_together(self._dispatcher.snapshot(self.now_s), self._planner)
        if failures := [part.failure for part in plan.values() if part.failure]:
            raise RuntimeError(f"{self.case.name} has no plan for {self._run_id}. {failures[0]}")
        self._dispatcher.adopt(plan, self.now_s)

    def _attempt(self, attempt: Try) -> Attempt:
        return Attempt(attempt.task.dag, self._run_id, attempt.task.task, try_number=attempt.number)

    def _launch(self, attempt: Attempt, admission: Admission) -> Launch:
        launched = Try(TaskRef(attempt.dag_id, attempt.task_id), attempt.try_number)
        task, tier = self.case.tasks[launched.task], admission.config.get("tier")
        self._options[launched] = admission.option
        size = next(size for size in task.sizes if name_of(size) == tier) if tier else task.written
        search = self.prepared[attempt.dag_id].traits_of(attempt.task_id).search
        return Launch(launched, size, admission.reason + (f" [{search.outlook}]" if search else ""))

    def _submission(self, dag: NightlyDag, night: Night) -> Submission:
        params: Mapping[str, str] = {"goal": "balanced"} if self.case.terms == "balanced" else {}
        if self.case.terms == "deadline":
            params = {"goal": "cost", "deadline": f"{math.floor(night.limits_s[dag.id])}s"}
        tasks = [
            SubmittedTask(
                id=task.id,
                upstream=list(task.upstream),
                platform=_platform_of(task),
                written=_on_tier(task.written),
                tiers={name_of(size): _config_of(size) for size in task.sizes},
            )
            for task in dag.tasks
        ]
        return Submission(dag_id=dag.id, run_id=self._run_id, run_type="scheduled", params=params, tasks=tasks)


@contextmanager
def installed(case: Case) -> Iterator[Service]:
    """A new installation, in which whatever is stored bears the simulated time."""
    with TemporaryDirectory() as folder, closing(open_database(f"sqlite:///{Path(folder, 'agora.db')}")) as database:
        service = Service(case, database)
        with patch("time.time", lambda: service.now_s):
            yield service


def _platform_of(task: NightlyTask) -> str:
    """The measurements have no driver's node, start-up or fee."""
    return "simple" if task.written.instance_type else "yarn"


def _config_of(size: Cluster) -> dict[str, str]:
    if size.instance_type:
        return {"instance_type": size.instance_type, "nodes": str(size.workers)}
    return {INSTANCES: str(size.workers), EXECUTOR_CORES: str(size.cores_per_worker), HEAP: f"{size.memory_gb}g"}


def _on_tier(size: Cluster) -> dict[str, str]:
    return {**_config_of(size), "tier": name_of(size)}
