"""A task's learnt options and its past nights, for the search for its best size."""

from datetime import UTC, datetime, timedelta

from agora_service.history.records import StoredAttempt, StoredBaseline, StoredRun
from agora_service.model import Option
from agora_service.tuning.options import LiveTaskOptions

FIRST_NIGHT = datetime(2026, 3, 1, tzinfo=UTC)


def size(name, cost, duration_s=1000, doubt=1.3):
    return Option(name, duration_s, cost, low_s=duration_s / doubt, high_s=duration_s * doubt)


def offered(*others, own_s=1000, **fields):
    """As written it costs 10, and its runtime is well known."""
    options = (size("own", 10, own_s, doubt=1.02), *others)
    return LiveTaskOptions(options, "own", **{"is_learnt": True, "tried": {"own": 1}} | fields)


def night(option=None, cost=10, runtime_s=1000, failed=False, **attempt):
    """On `option`, or else as written, which is predicted to cost 10 in 1,000 s."""
    baseline = StoredBaseline(predicted_s=1000, cost_per_hour=36) if option else None
    attempt |= {"config": {"tier": option or "own"}, "option": option, "resized": bool(option), "baseline": baseline}
    facts = {"runtime_s": runtime_s, "work_s": runtime_s, "failed": failed, "out_of_memory": False, "complete": True}
    facts["attempt"] = StoredAttempt(dag_run_id="", cost_per_hour=cost * 3600 / runtime_s, **attempt)
    return StoredRun(**dict.fromkeys(StoredRun.model_fields) | facts | {"ended_at": FIRST_NIGHT, "drivers_wait_s": 0})


def history(*nights, days_apart=1):
    def dated(number, run):
        attempt = run.attempt.model_copy(update={"dag_run_id": f"night {number}"})
        return run.model_copy(update={"attempt": attempt, "ended_at": FIRST_NIGHT + timedelta(number * days_apart)})

    return [dated(number, run) for number, run in enumerate(nights)]
