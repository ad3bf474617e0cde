"""The service's side of a DAG named `nightly`, without a server or a solver."""

from itertools import count

from agora_service.dispatch import Attempt, Observation
from agora_service.history.store import StoredHistory
from agora_service.live.learning import learn
from agora_service.live.prepare import prepare_run
from agora_service.live.submission import Submission
from agora_service.settings import Settings
from tests.support.samples import log_events, summary_of

NOW_S = 1_782_864_000.0  # 1 July 2026, 00:00 UTC
INSTANCES = "spark.executor.instances"


def executors(number, cores=2, memory="4g"):
    return {INSTANCES: str(number), "spark.executor.cores": str(cores), "spark.executor.memory": memory}


def nodes(number, instance_type="m5.2xlarge"):
    return {"instance_type": instance_type, "nodes": str(number)}


def keyed_events(key, app_id="app-1", properties=None, **keywords):
    events = log_events(app_id, "anything", **keywords)
    events[1]["Spark Properties"] |= {"spark.agora.key": key, **(properties or {})}
    return events


def submission(*tasks, **fields):
    return Submission.model_validate({"dag_id": "nightly", "run_id": "tonight", "tasks": tasks} | fields)


class Site:
    def __init__(self, database, **settings):
        self.database, self.settings, self.history = database, Settings(**settings), StoredHistory(database)
        self._nights = count(1)

    def prepare(self, *tasks, **fields):
        return prepare_run(submission(*tasks, **fields), NOW_S, self.settings, self.database)

    def options(self, task_fields):
        """One task's options by name, and the name of today's."""
        (task,) = self.prepare({"id": "job", **task_fields}).dag.tasks
        return {option.name: option for option in task.options}, task.current

    def carry_out(self, order):
        return order(self.settings, self.database)

    def observation(self, config, runtime_s, *, task="job", outcome="success", run_id=None, map_index=-1, **fields):
        night = next(self._nights)
        attempt = Attempt("nightly", run_id or f"night {night}", task, map_index)
        return Observation(outcome, runtime_s, config, attempt=attempt, ended_s=NOW_S - 10_000 + night, **fields)

    def ran(self, config, runtime_s, **fields):
        learn(observation := self.observation(config, runtime_s, **fields), self.settings, self.database)
        return observation

    def logged(self, events, task="job"):
        return self.history.add_log(summary_of(events), f"nightly/{task}")

    def runs(self, task="job"):
        return self.history.latest_runs(f"nightly/{task}", 100)
