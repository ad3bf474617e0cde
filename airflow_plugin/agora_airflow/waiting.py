"""Seeks a task's admission from its worker, for no longer than the task may be held."""

import math
import time
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from agora_airflow import compat
from agora_airflow.adapters import adapter_for
from agora_airflow.client import SUBMIT, WAIT, Admission, Attempt, Client
from agora_airflow.compat import Context, operators, running_task
from agora_airflow.inquiry import Inquiry, read_states
from agora_airflow.log import task_log
from agora_airflow.resizing import is_last_try
from agora_airflow.roles import may_be_held
from agora_airflow.settings import APPLY, Settings
from agora_airflow.submission import Declared, describe_run, run_age_s
from agora_airflow.timeouts import run_timeout_s, task_timeout_s, timeouts_beside_s
from agora_airflow.trigger import SHORTEST_DEFERRAL_S, AdmissionTrigger

RESUME_METHOD = "agora_resume"

HOLD_ON_WORKER_S = 5.0
"""A hold this short, such as the wait for a plan, is cheaper than a deferral."""

POLL_INTERVAL_S = 0.2

_TRIGGER_GRACE_S = 30.0
_TRIAL_DEFERRAL_S = 60.0
"""The first deferral where it is not known whether a triggerer runs."""
_ENDED_STATES = ("success", "failed", "skipped", "upstream_failed", "removed")
_SHARE_OF_RUN_TIMEOUT = 0.25
_SHARE_OF_TASK_TIMEOUT = 0.5


@dataclass(frozen=True)
class Hold:
    deferral: BaseException
    goes_on_until_s: float | None
    """After a trial deferral, the Unix time up to which the task may be held further."""


def seek_admission(
    context: Context, declared: Declared, settings: Settings, *, may_hold: bool, hold_until_s: float | None
) -> Admission | Hold:
    """The answer with which the task starts, or what defers it. `hold_until_s` is for one that is back from a trial."""
    mode = settings.mode_for(context["dag"].tags)
    may_hold = may_hold and mode == APPLY and may_be_held(running_task(context))
    inquiry = _open_inquiry(context, settings)
    own_states = inquiry.states
    if may_hold:
        longest_s = _longest_hold_s(context, declared, settings, _ended_tasks(own_states))
        inquiry.hold_until_s = min(time.time() + longest_s, hold_until_s or math.inf)
    admission = inquiry.ask()
    if admission.decision == SUBMIT:
        inquiry.client.submit(describe_run(context, declared, mode))
        inquiry.states = own_states
        admission = inquiry.ask()
    admission = _wait_on_worker(inquiry, admission)
    if admission.decision != WAIT or not may_hold:
        return admission
    if inquiry.hold_s > SHORTEST_DEFERRAL_S:
        if (is_alive := hold_until_s is not None or _triggerer_is_alive(settings)) is not False:
            return _hold(inquiry, admission, is_trial=is_alive is None and inquiry.hold_s > _TRIAL_DEFERRAL_S)
        task_log.warning("AGORA: this task cannot wait for its turn, since no triggerer is running.")
    return inquiry.ask(may_wait=False)


def _longest_hold_s(context: Context, declared: Declared, settings: Settings, ended: set[str]) -> float:
    task, dag = running_task(context), context["dag"]
    own_timeout_s = task_timeout_s(task) or math.inf
    shared_timeout_s = min([run_timeout_s(dag, declared.of_dag(dag)) or math.inf, *timeouts_beside_s(task, ended)])
    return min(
        settings.max_hold_s,
        _SHARE_OF_TASK_TIMEOUT * own_timeout_s,
        # Counted from the run's start, so that the holds of a chain of tasks cannot add up to more.
        _SHARE_OF_RUN_TIMEOUT * shared_timeout_s - run_age_s(context),
    )


def _ended_tasks(states: list[dict[str, Any]]) -> set[str]:
    """A mapped task has ended when all its instances have."""
    instances = [each for run in states for each in run["tasks"]]
    going = {each["task_id"] for each in instances if each["state"] not in _ENDED_STATES}
    return {each["task_id"] for each in instances} - going


def _open_inquiry(context: Context, settings: Settings) -> Inquiry:
    """It allows no hold yet."""
    task, attempt = running_task(context), Attempt.of(context["ti"])
    states = [run for run in read_states([(attempt.dag_id, attempt.run_id)]) if run["tasks"]]  # It is not gone.
    instances = sum(each["task_id"] == attempt.task_id for run in states for each in run["tasks"])
    adapter = adapter_for(task)
    facts = {
        "attempt": asdict(attempt),
        "last_try": is_last_try(context),
        "may_defer": operators.may_defer(task),
        "written": adapter.read(task) if adapter else {},
        "map_count": instances if instances and attempt.map_index >= 0 else None,
    }
    return Inquiry(Client(settings), facts, time.time(), states)


def _wait_on_worker(inquiry: Inquiry, admission: Admission) -> Admission:
    leave_s = time.monotonic() + min(HOLD_ON_WORKER_S, inquiry.hold_s)
    while admission.decision == WAIT and time.monotonic() < leave_s:
        time.sleep(POLL_INTERVAL_S)
        if inquiry.check_is_due:
            inquiry.check()
        admission = inquiry.ask()
    return admission


def _triggerer_is_alive(settings: Settings) -> bool | None:
    try:
        return compat.airflow().triggerer_is_alive(settings.request_timeout_s)
    except Exception:
        return None


def _hold(inquiry: Inquiry, admission: Admission, *, is_trial: bool) -> Hold:
    task_log.info("AGORA: holding this task for at most %.0f s, since %s.", inquiry.hold_s, admission.reason)
    away_s = _TRIAL_DEFERRAL_S if is_trial else inquiry.hold_s
    trigger = AdmissionTrigger(dict(inquiry.facts), inquiry.hold_until_s, time.time() + away_s if is_trial else None)
    deferral = compat.airflow().deferral(trigger, RESUME_METHOD, timedelta(seconds=away_s + _TRIGGER_GRACE_S))
    return Hold(deferral, inquiry.hold_until_s if is_trial else None)
