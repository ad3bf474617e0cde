"""Controls and reasons, from the desk to the admission, with a real database and planner but no server."""

from itertools import count
from unittest.mock import Mock

import pytest
from sqlalchemy import select

from agora_service.dispatch import Ask, Attempt, Dispatcher, Report, RunKey, plan_together
from agora_service.history.live_runs import LiveRunStore
from agora_service.live.controls.applying import LiveOversight
from agora_service.live.controls.desk import ControlDesk
from agora_service.live.controls.records import Actor, ControlRequest, Scope
from agora_service.live.controls.store import ControlStore
from agora_service.live.controls.watch import ControlWatch
from agora_service.live.decisions import explain_task
from agora_service.live.learning import learn
from agora_service.live.planner import PLANNER, prepared_run
from agora_service.live.prepared_ahead import PreparedAhead
from agora_service.live.shared_dispatcher import SharedDispatcher
from agora_service.live.submission import LatestSubmissions
from agora_service.model import ProblemError
from agora_service.storage.database import DatabaseUnavailableError
from agora_service.storage.tables import alerts
from tests.support.live_site import INSTANCES, NOW_S, Site, executors, submission

DAG, JOB = Scope("nightly"), Scope("nightly", "job")
SIZES = {"today": (32, 600, 20), "lean": (16, 620, 12), "slow": (4, 3000, 8)}
LEARNT = {"id": "job", "written": executors(16), "platform": "yarn"}


def stated(task_id="job", **params):
    options = [
        {"name": name, "duration_s": time_s, "cost": cost, "demand": {"vcpus": 2 * size}, "config": executors(size)}
        for name, (size, time_s, cost) in SIZES.items()
    ]
    return {"id": task_id, "written": executors(32), "params": {"options": options, "current": "today", **params}}


class Nights:
    """What the leader does, one step at a time."""

    def __init__(self, site):
        self.site, self.now_s, self._numbers = site, NOW_S, count(1)
        site.settings.capacity = {"vcpus": 64}
        self.desk = ControlDesk(site.database, site.settings, Actor("ana", "a test"))
        self.store, self.dispatcher = LiveRunStore(site.database), Dispatcher(site.settings.capacity)
        self.hear()

    def hear(self, *, plans=True):
        controls = ControlStore(self.site.database).read()
        self.dispatcher.set_oversight(LiveOversight(controls, self.site.settings, {}))
        for key in self.dispatcher.runs_under_way():
            self.dispatcher.apply_controls(key, self.now_s)
        if plans:
            self.dispatcher.adopt(plan_together(self.dispatcher.snapshot(self.now_s), PLANNER), self.now_s)

    def set(self, scope, mode=None, *, plans=True, **fields):
        state = self.desk.set(scope, ControlRequest(mode=mode, **fields))
        self.hear(plans=plans)
        return state

    def submit(self, *tasks, **fields):
        self.run_id = f"night {next(self._numbers)}"
        submitted = submission(*tasks, run_id=self.run_id, **fields)
        LatestSubmissions(self.site.database).keep(submitted, self.now_s)
        self.dispatcher.submit(submitted.key, submitted.mode, self.now_s)
        prepared = prepared_run(submitted, self.now_s, self.site.settings, self.site.database)
        self.dispatcher.set_prepared(submitted.key, prepared, self.now_s)
        self.hear()

    def ask(self, task_id="job", try_number=1, **fields):
        answer = self.dispatcher.admit(self._attempt(task_id, try_number), self.now_s, Ask(**fields))
        self._save()
        return answer

    def finish(self, answer, written, outcome="success", **fields):
        config = {**written, **answer.config}
        runtime_s = 500 + 1600 / int(config[INSTANCES])
        report = Report(outcome, runtime_s, config, "yarn", answer.option, **fields)
        self.now_s += 30
        learn(
            self.dispatcher.finish(self._attempt("job", 1), report, self.now_s), self.site.settings, self.site.database
        )
        self._save()

    def night(self, task=None, **fields):
        task = task or stated()
        self.now_s += 3600
        self.submit(task, **fields)
        self.finish(answer := self.ask(), task["written"])
        return answer

    def status(self):
        return self.dispatcher.status(RunKey("nightly", self.run_id))

    def _attempt(self, task_id, try_number):
        return Attempt("nightly", self.run_id, task_id, try_number=try_number)

    def _save(self):
        self.store.save([run for run in self.dispatcher.take_unsaved().values() if run])


@pytest.fixture
def nights(site):
    return Nights(site)


def test_the_last_known_controls_hold_while_they_cannot_be_read(nights, monkeypatch):
    nights.desk.set(DAG, ControlRequest(mode="off"))
    store, shared = ControlStore(nights.site.database), SharedDispatcher(nights.dispatcher, lambda: nights.now_s)
    watch = ControlWatch(store, shared, lambda known: LiveOversight(known, nights.site.settings, {}), lambda: 0.0)
    watch.look()
    assert store.not_in_effect() == set()
    monkeypatch.setattr(nights.site.database, "reading", Mock(side_effect=DatabaseUnavailableError("It is away.")))
    with pytest.raises(DatabaseUnavailableError):
        watch.look()
    nights.dispatcher.submit(RunKey("nightly", "unprepared"), "apply", nights.now_s)
    answer = nights.dispatcher.admit(Attempt("nightly", "unprepared", "job"), nights.now_s)
    assert (answer.decision, "set to 'off'" in answer.reason) == ("go", True)


def test_the_nearest_control_wins_and_each_change_is_recorded(database):
    nights = Nights(Site(database))
    nights.set(Scope(), "off")
    nights.set(Scope("None"), "pin")
    assert nights.night().option is None
    nights.set(DAG, "auto")
    assert nights.night().option == "lean"
    nights.set(JOB, "observe")
    answer = nights.night()
    assert (answer.option, "set to 'observe' by ana" in answer.reason) == (None, True)
    assert "The advice is 'lean'" in answer.why
    assert nights.desk.clear(JOB).source == "dag"
    assert nights.desk.clear(DAG).mode == "off"
    changes = nights.desk.changes(JOB, 10).changes
    assert [(each.scope.name, each.action, each.by) for each in changes] == [
        ("nightly", "clear", "ana"),
        ("nightly/job", "clear", "ana"),
        ("nightly/job", "set", "ana"),
        ("nightly", "set", "ana"),
        ("everything", "set", "ana"),
    ]


def test_off_starts_a_held_task_at_once_as_written_and_books_it(nights):
    nights.submit(stated("job"), stated("other"), stated("third"), params={"goal": "runtime"})
    answers = {task: nights.ask(task) for task in ("job", "other", "third")}
    (held, *_) = (task for task, answer in answers.items() if answer.decision == "wait")
    before = nights.dispatcher.load.in_use["vcpus"]
    nights.set(Scope("nightly", held), "off", plans=False)
    ((attempt, answer),) = nights.dispatcher.start_held(nights.now_s)
    assert (attempt.task_id, answer.decision, answer.option) == (held, "go", None)
    assert nights.dispatcher.load.in_use["vcpus"] == before + 64


@pytest.mark.parametrize(("mode", "is_rescued"), [("off", False), ("observe", False), ("pin", True)])
def test_a_task_that_is_left_alone_is_not_rescued(nights, mode, is_rescued):
    nights.set(DAG, mode)
    nights.submit(LEARNT)
    nights.finish(nights.ask(), LEARNT["written"], "failed", out_of_memory=True)
    assert nights.ask(try_number=2).rescue is is_rescued


def test_a_tasks_own_opt_out_overrules_every_control(nights):
    nights.set(JOB, "auto")
    answer = nights.night(stated(mode="off"))
    assert (answer.option, answer.reason) == (None, "its params set its mode to 'off'")
    assert "Make it 'off' or 'observe'" in nights.night(stated(mode="of")).reason


def test_a_pin_overrules_a_plan_that_is_made_and_is_booked(nights):
    nights.night()
    nights.submit(stated())
    nights.set(JOB, "pin", size="slow", plans=False)
    answer = nights.ask()
    assert (answer.option, nights.dispatcher.load.in_use["vcpus"]) == ("slow", 8)
    nights.finish(answer, executors(32), "failed")
    assert nights.ask(try_number=2).option is None
    nights.dispatcher.forget(RunKey("nightly", nights.run_id), nights.now_s)
    nights.submit(stated())
    assert "option 'slow' kept failing" in nights.ask().reason


def test_a_pin_with_no_size_keeps_the_present_one_and_makes_no_trial(nights):
    answers = [nights.night(LEARNT, params={"goal": "cost"}) for _ in range(3)]
    assert answers[-1].trial
    nights.set(Scope(), "pin")
    assert nights.desk.state(JOB).config == answers[-1].config != {}
    pinned = [nights.night(LEARNT, params={"goal": "cost"}) for _ in range(3)]
    assert [(each.config, each.trial) for each in pinned] == [(answers[-1].config, False)] * 3
    stored = nights.site.runs()[-1].attempt
    assert (stored.resized, stored.trial, stored.baseline.demand["vcpus"]) == (
        True,
        False,
        33,
    )  # With YARN's application master.
    rewritten = nights.night(LEARNT | {"written": executors(20)})
    assert (rewritten.option, "has written another size since" in rewritten.reason) == (None, True)


def test_settings_that_are_on_no_offer_can_be_pinned_within_the_guard_rails(nights):
    nights.night(LEARNT | {"timeout_s": 4000})
    with pytest.raises(ProblemError, match="50% of the task's timeout"):
        nights.set(JOB, "pin", config={INSTANCES: 2})
    nights.set(JOB, "pin", config={INSTANCES: 7, "spark.executor.memory": "1g"})
    nights.submit(LEARNT)
    refused = nights.ask(last_try=True)
    assert "not risked on a last try" in refused.reason
    nights.finish(refused, LEARNT["written"])
    nights.submit(LEARNT)
    assert nights.ask().config == {INSTANCES: "7", "spark.executor.memory": "1g"}
    assert nights.dispatcher.load.in_use["vcpus"] == 15
    restarted = Dispatcher({"vcpus": 64})
    restarted.restore(nights.store.load(), nights.now_s)
    assert restarted.load.in_use["vcpus"] == 15
    for config, complaint in (({INSTANCES: 99}, "needs 199 vcpus"), ({"spark.jars": "x"}, "no setting of a size")):
        with pytest.raises(ProblemError, match=complaint):
            nights.set(JOB, "pin", config=config)


def test_a_new_size_waits_for_approval_and_a_rejected_one_does_not_come_back(nights):
    nights.set(DAG, "approve")
    answers = [nights.night(LEARNT, params={"goal": "cost"}) for _ in range(3)]
    assert [each.option for each in answers] == [None] * 3
    (first,) = nights.desk.approvals(Scope()).approvals
    assert f"is {first.size!r}. A lasting change waits for approval" in answers[-1].why
    assert first.saving > 0
    assert "2 good runs" in first.evidence
    with nights.site.database.reading() as connection:
        raised = [each for each in connection.scalars(select(alerts.c.content)) if each["subject"][1] == first.size]
    assert [each["kind"] for each in raised] == ["approval_needed"]
    nights.desk.reject(JOB)
    nights.night(LEARNT, params={"goal": "cost"})
    (second,) = nights.desk.approvals(JOB).approvals
    with pytest.raises(ProblemError, match="by now"):
        nights.desk.approve(JOB, first.size)
    nights.desk.approve(JOB, second.size)
    assert nights.desk.approvals(JOB).approvals == []
    approved = [nights.night(LEARNT, params={"goal": "cost"}) for _ in range(2)]
    assert [(each.config, each.trial) for each in approved] == [(second.config, False)] * 2
    state = nights.desk.undo(JOB, "previous")
    assert (state.mode, state.size) == ("approve", "as written")


def test_each_step_back_goes_further_back(nights):
    nights.night()
    nights.night(params={"goal": "cost"})
    assert nights.desk.undo(JOB, "previous").size == "lean"
    assert nights.night(params={"goal": "cost"}).option == "lean"
    assert nights.desk.undo(JOB, "written").mode == "pin"
    assert nights.night().option is None


def test_a_ban_by_hand_reaches_a_planned_run_and_can_be_lifted(nights):
    nights.night()
    nights.submit(stated())
    nights.desk.ban(JOB, "lean")
    nights.hear(plans=False)
    answer = nights.ask()
    assert answer.reason == "'lean' is banned by hand"
    nights.finish(answer, executors(32))
    assert "Not on offer, since option 'lean' was banned by hand" in nights.night().why
    with pytest.raises(ProblemError, match="Lift its ban"):
        nights.set(JOB, "pin", size="lean")
    nights.desk.unban(JOB, "lean")
    assert nights.night().option == "lean"


def test_a_goal_and_a_deadline_override_the_params_of_a_run_under_way_until_they_are_cleared(nights):
    nights.set(Scope(), "auto")
    nights.submit(stated(), params={"deadline": "20m"})
    nights.set(DAG, deadline="2h")
    assert (nights.status().deadline_s, nights.status().tasks[0].option) == (NOW_S + 7200, "slow")
    nights.set(DAG, goal="runtime")
    assert (nights.status().deadline_s, nights.status().tasks[0].option) == (NOW_S + 1200, "today")
    nights.desk.clear(DAG)
    nights.hear()
    assert nights.ask().option == "lean"


def test_a_run_that_was_prepared_ahead_is_found_only_under_the_same_controls(nights):
    site, submitted = nights.site, submission(stated())
    ahead = PreparedAhead(site.database, site.settings)
    nights.set(DAG, deadline="2h")
    ahead.keep(submitted, NOW_S, site.prepare(stated()), ahead.assumptions_of(submitted))
    nights.set(Scope("another"), "off")
    assert ahead.find(submitted, NOW_S + 100).deadline_s == NOW_S + 7300
    nights.set(Scope(), "off")
    assert ahead.find(submitted, NOW_S) is None


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "'slow', at 50m00s for 8.00 core-hours, but its run could then end after its usual end. A deadline"),
        ({"params": {"deadline": "20m"}}, "but its run could then end after its deadline of 01:20 UTC"),
        ({"params": {"goal": "runtime"}}, "The runner-up is 'lean'"),
        ({"params": {"goal": "cost"}, "timeout_s": 2400}, "past its timeout"),
        ({"mode": "observe"}, "The advice is 'lean'"),
    ],
)
def test_a_decision_names_the_runner_up_and_the_limit_and_keeps_them(nights, fields, words):
    answer = nights.night(**fields)
    assert words in answer.why
    assert explain_task(JOB, nights.desk).decisions[0].reason == answer.explanation


def test_a_task_with_no_choice_is_told_what_would_give_it_one(nights):
    assert "once it has had one good run" in nights.night(LEARNT).why
    nights.submit({"id": "job", "resizable": False})
    assert "declare it in [agora] operators" in nights.ask().why


def test_a_pin_gives_way_to_a_setting_that_is_newly_written(nights):
    bare = LEARNT | {"written": {INSTANCES: "16", "spark.executor.memory": "4g"}}
    nights.night(bare)
    nights.set(JOB, "pin", config={INSTANCES: "13"})
    assert nights.night(bare).config == {INSTANCES: "13"}
    assert nights.night(bare | {"written": executors(16, cores=4)}).option is None


def test_a_pin_gives_way_to_a_capacity_that_has_shrunk(nights):
    small = LEARNT | {"written": executors(4)}
    nights.night(small)
    nights.set(JOB, "pin", config={INSTANCES: "20"})
    nights.site.settings.capacity = {"vcpus": 32}
    answer = nights.night(small)
    assert (answer.option, "AGORA_CAPACITY has 32" in answer.reason) == (None, True)


def test_a_setting_that_is_added_to_a_pinned_size_is_not_applied(nights):
    nights.night()
    nights.set(JOB, "pin", size="lean")
    task = stated()
    task["params"]["options"][1]["config"]["spark.executor.memoryOverhead"] = "30g"
    assert nights.night(task).option is None


def test_a_step_back_never_goes_forward(nights):
    assert nights.night().option == "lean"
    assert [nights.desk.undo(JOB, "previous").size for _ in range(2)] == ["as written"] * 2


def test_a_size_of_nothing_is_refused(nights):
    nights.night(LEARNT)
    with pytest.raises(ProblemError, match="is 0"):
        nights.set(JOB, "pin", config={"spark.executor.cores": "0"})


def test_a_run_that_comes_to_be_observed_keeps_its_plan_as_advice(nights):
    nights.submit(stated())
    nights.set(DAG, "observe")
    assert "The advice is 'lean'" in nights.ask().why


def test_a_control_that_is_overruled_says_so(nights):
    nights.night()
    assert nights.set(JOB, "pin", size="lean").overruled is None
    assert nights.desk.ban(JOB, "lean").overruled == "that size is banned"
    nights.night(stated(mode="off"))
    assert nights.desk.state(JOB).overruled == "its params set its mode to 'off'"
