"""Nights of short jobs on a small standalone cluster, from the plan to the made-up log and back."""

import heapq
import random
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import count

import pytest

from agora_predictor import Environment, EventLog, Stage
from agora_service.analysis.savings.measuring import measure_savings
from agora_service.dispatch import RESCUE, Attempt, Observation
from agora_service.dispatch.planning import Planner, plan_alone
from agora_service.live.learning import learn
from agora_service.live.prepare import prepare_run
from agora_service.model import SolverSettings
from agora_service.sizing.size import (
    ALLOCATION_RATIO,
    DRIVER_HEAP,
    DYNAMIC,
    EXECUTOR_CORES,
    HEAP,
    MAX_EXECUTORS,
    PARTITIONS,
    TOTAL_CORES,
)
from agora_service.solve.registry import plan_problem
from tests.support.live_site import NOW_S, submission
from tests.support.samples import DAY_S

MB = 2**20
OVERSIZED = {TOTAL_CORES: "4", EXECUTOR_CORES: "1", HEAP: "4g", DRIVER_HEAP: "4g", PARTITIONS: "400"}
WELL_TUNED = {TOTAL_CORES: "2", EXECUTOR_CORES: "1", HEAP: "640m", DRIVER_HEAP: "1g", PARTITIONS: "4"}
TUNABLE = [HEAP, DRIVER_HEAP, PARTITIONS, ALLOCATION_RATIO]
PLANNER = Planner(plan_problem, SolverSettings(time_limit_s=0.2))


@dataclass
class Job:
    """A scan and a join. The machine has two real cores, so more executors only contend."""

    written: dict
    tunable: list = field(default_factory=lambda: TUNABLE)
    in_its_code: dict = field(default_factory=dict)
    params: dict = field(default_factory=dict)
    live_mb: int = 300

    def log(self, config, key, started_s, rng):
        properties = config | self.in_its_code
        settings = Environment(properties)
        executors, shape = settings.count(TOTAL_CORES) or settings.count(MAX_EXECUTORS), settings.executor(1)
        pace, stages, now_s = max(executors / 2, 1) * rng.lognormvariate(0, 0.04), [], 4.0
        peak_mb = min(self.live_mb + shape.heap_mb // 8, shape.heap_mb)
        for number, (tasks, work_s) in enumerate([(8, 10.0), (settings.count(PARTITIONS), 4.0)]):
            task_ms, free = round((work_s / tasks + 0.03) * pace * 1000), [0] * executors
            launches = [heapq.heapreplace(free, free[0] + task_ms) for _ in range(tasks)]
            read = {"shuffle_read_bytes": 13 * MB, "max_task_shuffle_read_bytes": 13 * MB // tasks}
            stage = Stage(now_s, now_s, now_s + max(free) / 1000, 0, [task_ms] * tasks, launches, list(range(tasks)))
            data = read if number else {"input_bytes": 100 * MB, "shuffle_write_bytes": 13 * MB}
            stages.append(
                replace(stage, stage_id=number, follows_partitions=bool(number), peak_heap_mb=peak_mb, **data)
            )
            now_s = stage.end_s
        ran_out = shape.heap_mb < self.live_mb
        return EventLog(
            *("4.0.1", now_s + 1, now_s + 1, 2, sum(stage.tasks for stage in stages), 0, 0, executors, executors),
            *(shape, 1, "standalone", None, None, properties, tuple(stages)),
            executor_counts=((2.0, executors),),
            app_id=key,
            started_at=datetime.fromtimestamp(started_s, UTC),
            failed=ran_out,
            out_of_memory=ran_out,
            memory_failure="heap" if ran_out else None,
            peak_heap_mb=peak_mb,
            peak_driver_heap_mb=350,
            attempt_key=key,
            partitions_decide_files=False,
            depends_on_partitioning=False,
        )


class Nights:
    def __init__(self, site, *jobs, seed=0):
        self.site, self.jobs, self._rng, self._numbers = site, jobs, random.Random(seed), count()
        self.logs, self.trials, self.night = [], [], 0

    def prepare(self):
        tasks = (
            {"id": f"job{at}", "upstream": [f"job{at - 1}"][:at], "platform": "standalone"}
            | {"written": job.written, "tunable": job.tunable, "params": job.params}
            for at, job in enumerate(self.jobs)
        )
        return prepare_run(
            submission(*tasks, run_id=f"night {self.night}"), self.now_s, self.site.settings, self.site.database
        )

    @property
    def now_s(self):
        return NOW_S + self.night * DAY_S

    def run(self, nights):
        for _ in range(nights):
            prepared = self.prepare()
            chosen = {task.task: task.option for task in plan_alone(prepared, {}, self.now_s, PLANNER).tasks}
            trials = {name for name, option in chosen.items() if option in prepared.traits[name].trials}
            self.trials.append(trials)
            self.logs.append([])
            for at in range(len(self.jobs)):
                option, own = prepared.option(f"job{at}", chosen[f"job{at}"]), prepared.option(f"job{at}")
                planned = {"planned": option, "baseline": own, "trial": f"job{at}" in trials}
                expected = {"predicted_s": option.duration_s, "low_s": option.low_s, "high_s": option.high_s}
                self.logs[-1].append(self.attempt(at, option.name, option.config, **planned, **expected))
            self.night += 1
        return self

    def attempt(self, at, option, changes, try_number=1, **fields):
        job, number = self.jobs[at], next(self._numbers)
        key, config, started_s = f"nightly/job{at}#{number}", job.written | changes, self.now_s + number * 60
        log = job.log(config, key, started_s, self._rng)
        observation = Observation(
            *("failed" if log.failed else "success", log.observed_s + 4, config, "standalone", option),
            out_of_memory=log.out_of_memory,
            key=key,
            attempt=Attempt("nightly", f"night {self.night}", f"job{at}", try_number=try_number),
            ended_s=started_s + log.observed_s,
            written=job.written,
            cost_unit="core-hours",
            **fields,
        )
        learn(observation, self.site.settings, self.site.database)
        self.site.history.add_log(log, f"nightly/job{at}")
        return log

    def totals(self, nights):
        """The core-seconds, GB-seconds and seconds of each of these nights, on average."""
        logs = [log for night in self.logs[nights] for log in night]
        figures = ((log.core_seconds, log.memory_mb_seconds / 1024, log.observed_s) for log in logs)
        return [sum(each) / len(self.logs[nights]) for each in zip(*figures, strict=True)]

    def settings(self, key, at=0):
        return [night[at].properties.get(key) for night in self.logs]


def test_oversized_jobs_shrink_and_stay_and_the_saving_is_what_the_logs_show(site):
    nights = Nights(site, Job(OVERSIZED), Job(OVERSIZED | {PARTITIONS: "200"}), Job(WELL_TUNED)).run(10)
    as_written, lately = nights.totals(slice(1)), nights.totals(slice(5, None))
    cores, memory, seconds = (now / before for now, before in zip(lately, as_written, strict=True))
    assert (cores < 0.75, memory < 0.5, seconds <= 1) == (True, True, True)
    assert nights.logs[-1][0].driver_heap_mb < 2048
    assert len(set(nights.settings(HEAP)[-4:])) == 1
    assert all(set(nights.settings(key, at=2)) == {WELL_TUNED[key]} for key in (HEAP, DRIVER_HEAP, PARTITIONS))
    (total,) = measure_savings(site.database, now=datetime.fromtimestamp(nights.now_s, UTC)).totals
    saved = [10 * (before - now) / 3600 for now, before in zip(nights.totals(slice(None)), as_written, strict=True)]
    assert not total.not_compared
    assert [total.realised.saving, total.memory.saving_gb_hours] == pytest.approx(saved[:2], rel=0.1)


def test_less_memory_is_first_a_trial_and_keeps_its_name(site):
    nights = Nights(site, Job(OVERSIZED, params={"sizing": {"pinned": ["executors"]}})).run(1)
    traits = nights.prepare().traits["job0"]
    (name,) = traits.trials
    assert re.fullmatch(r"4 executors of 1 core and 2g, driver of 2g, \d partitions", name)
    assert traits.needs_retry_for(name)
    traits = nights.run(1).prepare().traits["job0"]
    assert (traits.search.best, traits.needs_retry_for(name)) == (name, False)


@pytest.mark.parametrize(
    ("job", "changed"),
    [
        (Job(OVERSIZED, tunable=[]), {HEAP}),
        (Job(OVERSIZED, params={"sizing": {"pinned": ["executor_memory", "partitions"]}}), {DRIVER_HEAP}),
        (Job(OVERSIZED, in_its_code={PARTITIONS: "400", HEAP: "4g"}), {DRIVER_HEAP}),
    ],
)
def test_only_what_can_and_may_be_set_is_offered(site, job, changed):
    (task,) = Nights(site, job).run(2).prepare().dag.tasks
    offered = {key for option in task.options for key, value in option.config.items() if value != OVERSIZED[key]}
    assert offered - {TOTAL_CORES} == changed


def test_a_task_on_dynamic_allocation_is_tuned_under_its_ceiling(site):
    written = {key: value for key, value in OVERSIZED.items() if key != TOTAL_CORES}
    nights = Nights(site, Job(written | {DYNAMIC: "true", MAX_EXECUTORS: "4"})).run(5)
    assert nights.logs[-1][0].executor.heap_mb <= 1024
    assert max(map(int, nights.settings(MAX_EXECUTORS))) == 4


def test_the_next_night_starts_from_what_rescued_it_until_other_memory_is_written(site):
    nights = Nights(site, job := Job(WELL_TUNED, live_mb=900))
    assert nights.attempt(0, None, {}).failed
    nights.attempt(0, RESCUE, {HEAP: "1280m"}, try_number=2)
    nights.night += 1
    prepared = nights.run(2).prepare()
    assert {option.config[HEAP] for option in prepared.dag.tasks[0].options} == {"1280m"}
    assert "ran out of memory and then succeeded with spark.executor.memory=1280m" in prepared.traits["job0"].note
    (total,) = measure_savings(site.database, now=datetime.fromtimestamp(nights.now_s, UTC)).totals
    assert (total.realised.saving < 0, total.realised.failures) == (True, 0)
    job.params = {"sizing": {"pinned": ["executor_memory"]}}
    assert not nights.prepare().option("job0").config
    job.params, job.written = {}, WELL_TUNED | {HEAP: "2g"}
    assert not nights.prepare().option("job0").config
