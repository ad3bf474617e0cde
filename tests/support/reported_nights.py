"""A task's nights, as they come to be stored."""

from datetime import UTC, datetime
from itertools import count

from agora_service.analysis.savings.measuring import measure_savings
from agora_service.dispatch import Attempt, Observation
from agora_service.history.store import StoredHistory
from agora_service.live.learning import learn
from agora_service.model import Option
from agora_service.settings import Settings
from tests.support.live_site import executors
from tests.support.samples import DAY_S, run, summary_of, worked_events

NOW = datetime.now(UTC)
HOUR_S = 3600
WRITTEN, SMALL = executors(8), executors(3)  # 16 cores and 6


class Nights:
    """Reports runs one after another, as the dispatcher does. A core costs `price` an hour, and a node ten times so."""

    def __init__(self, database):
        self.database, self.history, self.price = database, StoredHistory(database), 0.05
        self._numbers = count()

    def ran(self, hours, config=None, *, written=WRITTEN, task="job", days_ago=1, input_gb=None, index=-1, **fields):
        number, config = next(self._numbers), config or written
        key, planned = f"nightly/{task}#{number}", self._option(config, written)
        seen = {
            "outcome": "success",
            "option": None if config == written else "other",
            "planned": planned,
            "baseline": self._option(written, written),
            "predicted_s": planned.duration_s,
            "cost_unit": "USD",
        }
        observation = Observation(
            attempt=Attempt("nightly", fields.pop("run_id", f"night {number}"), task, index),
            ended_s=NOW.timestamp() - days_ago * DAY_S + number,
            runtime_s=hours and hours * HOUR_S,
            config=config,
            written=written,
            key=key,
            **seen | fields,
        )
        learn(observation, Settings(), self.database)
        if input_gb:
            stored = self.history.run(f"nightly/{task}", key)
            facts = stored.model_dump(include={"executors", "executor_cores", "runtime_s", "ended_at"})
            self.history.add_runs(f"nightly/{task}", [run(**facts, run_id=key, input_gb=input_gb)])
        return key

    def all_ran(self, minutes, config=None, **fields):
        for each in minutes:
            self.ran(each / 60, config, **fields)

    def logged(self, count, config=None, *, log=None, beyond_s=0, **fields):
        """A run on `count` executors. Unless `log` says otherwise, it holds 4,800 core-seconds at any size."""
        runtime_s = summary_of(worked_events("", count, **log or {})).observed_s + beyond_s
        key = self.ran(runtime_s / HOUR_S, config, **fields)
        self.history.add_log(summary_of(worked_events(key, count, **log or {})), "nightly/job")

    @property
    def figures(self):
        """The saving in core-seconds, and the runs that have none."""
        account = self.account
        return account.realised and round(account.realised.saving * HOUR_S), account.not_compared

    def _option(self, config, written):
        """It is predicted to take an hour as written, and an hour and a half otherwise."""
        hours = 1 if config == written else 1.5
        cores = int(config.get("nodes", 0)) * 10 or int(config.get("spark.executor.instances", 1)) * 2
        changes = {} if config == written else config
        return Option("other", hours * HOUR_S, hours * cores * self.price, {"vcpus": cores}, config=changes)

    def savings(self, days=30):
        return measure_savings(self.database, days, NOW)

    @property
    def account(self):
        (task,) = self.savings().tasks
        return task
