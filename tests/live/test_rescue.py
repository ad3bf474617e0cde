"""From a submission to the answer that a retry gets, and to the next night's."""

import pytest

from agora_predictor import EventLog
from agora_service.dispatch import RESCUE, Ask, Attempt, Dispatcher, Report, RunKey, plan_together
from agora_service.history.live_runs import decode, encode
from agora_service.live.learning import learn
from agora_service.live.rescue import AwaitedLogs
from agora_service.model import TaskRef
from agora_service.settings import Settings
from tests.support.dispatching import PLANNER
from tests.support.live_site import INSTANCES, NOW_S, executors, keyed_events, nodes

HEAP, OVERHEAD, DRIVER = "spark.executor.memory", "spark.executor.memoryOverhead", "spark.driver.memory"
KEY = "nightly/job#1"
CLIENT_MODE = {"platform": "standalone", "max_memory_mb": {DRIVER: 8192}}


class Night:
    """One run of one task, by default on four executors of 4g."""

    def __init__(self, site, run_id="tonight", mode="apply", **task):
        self.site, self.key = site, RunKey("nightly", run_id)
        self.task = {"id": "job", "platform": "yarn", "written": executors(4)} | task
        self.dispatcher, self.tries, self.given = Dispatcher(site.settings.capacity), 0, None
        self.dispatcher.submit(self.key, mode, NOW_S)
        self.dispatcher.set_prepared(self.key, site.prepare(self.task, run_id=run_id), NOW_S)
        self.plan()

    @property
    def attempt(self):
        return Attempt(*self.key, "job", try_number=self.tries)

    def plan(self):
        self.dispatcher.adopt(plan_together(self.dispatcher.snapshot(NOW_S), PLANNER), NOW_S)

    def ask(self, **ask):
        self.tries += 1
        self.given = self.dispatcher.admit(self.attempt, NOW_S, Ask(written=self.task["written"], **ask))
        assert self.given.decision == "go"
        return self.given

    def end(self, outcome="failed", failure=None, **facts):
        told = {"config": self.task["written"] | dict(self.given.config), "option": self.given.option} | facts
        report = Report(outcome, 100, **{"out_of_memory": bool(failure), "memory_failure": failure} | told)
        learn(self.dispatcher.finish(self.attempt, report, NOW_S), self.site.settings, self.site.database)

    def retries_after(self, *failures):
        self.ask()
        configs = []
        for failure in failures:
            self.end(failure=failure)
            configs.append(self.ask().config)
        return configs


def sizing(**settings):
    return {"params": {"sizing": settings}}


@pytest.mark.parametrize(
    ("failure", "key", "sizes"),
    [
        ("heap", HEAP, ["8g", "16g", "16g"]),
        ("container", OVERHEAD, ["1433m", "2866m", "4g"]),
        ("driver", DRIVER, ["2g", "4g", "4g"]),
    ],
)
def test_what_ran_out_grows_with_each_try_up_to_the_cap(site, failure, key, sizes):
    night = Night(site)
    assert night.retries_after(*[failure] * 3) == [{key: size} for size in sizes]
    assert (night.given.for_retry, night.given.rescue, night.given.option) == (True, True, RESCUE)
    assert "AGORA_RESCUE_MAX_FACTOR" in night.given.reason


def test_a_factor_of_one_adds_nothing(site):
    site.settings = Settings(rescue_max_factor=1)
    assert Night(site).retries_after("heap", "container") == [{}, {}]


def test_what_was_given_is_kept_through_other_failures(site):
    assert Night(site).retries_after(None, "heap", None, "driver") == [
        {},
        {HEAP: "8g"},
        {HEAP: "8g"},
        {HEAP: "8g", DRIVER: "2g"},
    ]


def test_a_task_of_which_nothing_is_known_grows_from_sparks_default(site):
    assert Night(site, written={}).retries_after("heap") == [{HEAP: "2g"}]


@pytest.mark.parametrize("platform", ["standalone", "kubernetes", None])
@pytest.mark.parametrize(("failure", "config"), [("heap", {}), ("container", {}), ("driver", {DRIVER: "3g"})])
def test_a_try_that_nobody_watches_gets_no_more_than_is_known_to_fit(site, platform, failure, config):
    night = Night(site, platform=platform, written=executors(4, memory="3g"), max_memory_mb={})
    assert night.retries_after(failure, failure, failure)[-1] == config
    assert "sizing.node" in night.given.reason


def test_an_executor_that_it_has_lately_run_on_is_known_to_fit(site):
    site.ran(executors(4, memory="6g"), 100)
    night = Night(site, platform="standalone", max_memory_mb={})
    assert (night.retries_after("heap"), night.given.fits) == ([{HEAP: "6g"}], True)


@pytest.mark.parametrize(
    ("task", "failure", "fits"),
    [
        (CLIENT_MODE, "heap", False),
        (CLIENT_MODE, "driver", True),
        (CLIENT_MODE | sizing(node={"vcpus": 4, "memory_gb": 16}), "heap", True),
        (CLIENT_MODE | {"platform": "yarn"}, "heap", True),
        ({"platform": "fixed", "max_memory_mb": {HEAP: 30_000}}, "heap", True),
    ],
)
def test_the_answer_says_whether_a_rescue_can_only_be_queueing(site, task, failure, fits):
    night = Night(site, **task)
    night.retries_after(failure)
    assert (night.given.rescue, night.given.fits) == (True, fits)


@pytest.mark.parametrize(
    ("task", "heap"),
    [
        (sizing(node={"vcpus": 4, "memory_gb": 7}), "6400m"),
        (sizing(node={"vcpus": 4, "memory_gb": 4}), None),
        ({"tunable": [HEAP], "max_memory_mb": {HEAP: 6200}}, "6g"),
        (sizing(pinned=["executor_memory"]), None),
        (sizing(pinned=["executor_memory", "misspelt"]), None),
        ({"tunable": []}, None),
        ({"mode": "observe"}, None),
    ],
)
def test_a_rescue_stays_within_what_is_allowed(site, task, heap):
    assert Night(site, **task).retries_after("heap") == [{HEAP: heap} if heap else {}]


@pytest.mark.parametrize(
    ("task", "config", "demand"),
    [
        ({}, {HEAP: "8g", INSTANCES: "2"}, {"vcpus": 5, "memory_gb": 18.475}),
        (sizing(pinned=["executors"]), {HEAP: "5376m"}, {"vcpus": 9, "memory_gb": 23.97}),
    ],
)
def test_it_fits_the_capacity_and_is_booked_as_it_is(site, task, config, demand):
    site.settings = Settings(capacity={"vcpus": 16, "memory_gb": 24})
    night = Night(site, **task)
    assert night.retries_after("heap") == [config]
    night.plan()
    assert night.dispatcher.load.in_use == pytest.approx(demand, abs=0.05)


def test_the_next_night_fits_the_capacity_too(site):
    site.settings = Settings(capacity={"memory_gb": 24})
    first = Night(site)
    first.retries_after("heap")
    first.end("success")
    second = Night(site, "second")
    assert second.ask().config.items() >= {HEAP: "8g", INSTANCES: "2"}.items()


def test_a_plugin_that_does_not_take_it_is_booked_as_written(site):
    site.settings = Settings(capacity={"memory_gb": 100})
    night = Night(site)
    night.ask()
    as_written = night.dispatcher.load.in_use
    night.end(failure="container")
    night.ask()
    assert night.dispatcher.load.in_use["memory_gb"] == pytest.approx(as_written["memory_gb"] + 4, abs=0.01)
    night.dispatcher.heartbeat(night.attempt, NOW_S, config=executors(4))
    assert night.dispatcher.load.in_use == as_written


def test_a_try_with_less_than_its_authors_memory_goes_back_to_that(site):
    night = Night(site)
    night.ask()
    night.end(failure="heap", config=executors(4, memory="1g"), option="lean")
    assert night.ask().config == {}


@pytest.mark.parametrize(
    ("failure", "cut"), [("container", {HEAP: "1g"}), ("heap", {"spark.sql.shuffle.partitions": "8"})]
)
def test_a_failure_that_another_cut_may_explain_goes_back_to_its_authors_settings(site, failure, cut):
    written = executors(4) | {OVERHEAD: "1g"}
    night = Night(site, written=written)
    night.ask()
    night.end(failure=failure, config=written | cut, option="lean")
    assert night.ask().config == {}


def test_a_rescue_that_found_no_room_is_not_repeated(site):
    night = Night(site)
    night.retries_after("heap")
    night.end(got_no_executors=True)
    assert night.ask().config == {}


def test_a_retry_that_may_not_be_held_is_rescued_all_the_same(site):
    site.settings = Settings(capacity={"vcpus": 9})
    night = Night(site, mapped=True, map_count=2)
    night.ask()
    night.end(failure="heap")
    night.dispatcher.admit(Attempt(*night.key, "job", 1), NOW_S, Ask(hold_s=0))
    assert (night.ask(hold_s=0).config, night.dispatcher.load.overdrafts) == ({HEAP: "8g"}, 1)


@pytest.mark.parametrize("log_is_first", [True, False])
def test_the_cause_may_come_from_the_log_and_outlasts_a_restart(site, log_is_first):
    night = Night(site)
    night.ask()
    steps = [
        lambda: night.end(key=KEY),
        lambda: night.dispatcher.note_memory_failure(TaskRef("nightly", "job"), KEY, "driver"),
    ]
    for step in reversed(steps) if log_is_first else steps:
        step()
    saved = encode(night.dispatcher.take_unsaved()[night.key])
    night.dispatcher = Dispatcher({})
    night.dispatcher.restore([decode(night.key, 2, saved)], NOW_S)
    assert night.ask().config == {DRIVER: "2g"}


def test_a_failed_trys_log_is_looked_for_until_it_comes(site):
    told = []
    awaited = AwaitedLogs(site.history, lambda task, key, log: told.append((task, key, type(log))))
    awaited.add(site.ran(executors(4), 10, outcome="failed", key=KEY))
    awaited.look(0)
    site.logged(keyed_events(KEY))
    awaited.look(0)
    awaited.look(0)
    assert told == [(TaskRef("nightly", "job"), KEY, EventLog)]


def test_it_is_shown_as_a_rescue_and_is_no_failed_resize(site):
    night = Night(site)
    night.retries_after("heap", None)
    status = night.dispatcher.status(night.key)
    (task,) = status.tasks
    assert (status.failed_resizes, task.failed_resizes, task.attempts[0].rescue) == (0, [], True)
    assert f"set {HEAP} to 8g in the DAG" in task.earlier_attempts[1].reason
    assert [ban.option for ban in site.history.bans.of("nightly/job")] == [None]


def test_a_driver_that_ran_out_bans_no_executor_size(site):
    Night(site).retries_after("driver")
    assert site.history.bans.of("nightly/job") == []


@pytest.mark.parametrize(
    ("task", "failure", "config"),
    [
        ({}, "heap", {HEAP: "8g"}),
        ({}, "driver", {DRIVER: "2g"}),
        ({"as_written": "It runs in local mode.", "tunable": [DRIVER]}, "driver", {DRIVER: "2g"}),
        ({"platform": "emr", "written": nodes(4), "tunable": []}, "heap", {"instance_type": "r5.2xlarge"}),
    ],
)
def test_the_next_night_starts_from_what_worked(site, task, failure, config):
    first = Night(site, **task)
    assert first.retries_after(failure) == [config]
    first.end("success")
    for run_id in ("second", "third"):
        night = Night(site, run_id, **task)
        assert config.items() <= night.ask(last_try=True).config.items()
        night.end("success")
