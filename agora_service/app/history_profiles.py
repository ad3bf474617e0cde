"""The profile that a task's stored runs add up to."""

from collections.abc import Sequence

from agora_service.sizing import MeasuredRun, Profile
from agora_service.sizing.catalogue import catalogue
from agora_service.sizing.configs import size_in
from agora_service.sizing.platforms import platform_named
from agora_service.sizing.profile import LoggedRun
from agora_service.storage.run_records import StoredRun

# The predictor replays only the latest few logs. An older one serves as a plain run, which is far cheaper to load.
_LATEST_LOGS = 5


def with_logged_shape(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """What an attempt's config leaves to the cluster's defaults is as in the latest log, if it has none of its own."""
    seen = next((run for run in reversed(runs) if run.log_id and run.executors and run.is_good), None)

    def filled(run: StoredRun) -> StoredRun:
        if not (seen and run.attempt and run.executors) or run.log_id:
            return run
        size = size_in(run.attempt.config, run.attempt.platform, seen, is_resized=run.attempt.resized)
        return run.model_copy(update=size.model_dump(exclude_none=True)) if size else run

    return [filled(run) for run in runs]


def profile_from(stored: Sequence[StoredRun], startup_s: float | None = None) -> Profile | None:
    """None if no run has both a size and a runtime. `startup_s` replaces that of the platform which a run was on."""
    runs = [run for run in stored if run.runtime_s and (run.nodes or run.executors)]
    # A profile states one type for all its logs, so the logs of an earlier type serve as plain runs.
    with_logs = [run for run in runs if run.log_id and run.executors]
    typed = [run for run in with_logs if run.instance_type and not run.failed]
    todays_type = typed[-1].stated_type if typed else None
    logged = _latest_logged([run for run in with_logs if run.stated_type in (None, todays_type)])
    log_ids = {run.log_id for run in logged}
    plain = _comparable([run for run in runs if run.complete and run.log_id not in log_ids])
    if not (logged or plain):
        return None
    return Profile(
        event_logs=[_as_logged(run) for run in logged] or None,
        runs=[_as_measured(run, startup_s) for run in plain] or None,
        instance_type=todays_type,
    )


def startup_in(runs: Sequence[StoredRun], usual_s: float) -> float:
    """A cluster from a warm pool may live for less than the usual start-up takes."""
    lives_s = (run.runtime_s for run in runs if run.is_good and run.attempt and run.nodes and run.runtime_s)
    return min([usual_s, *(life_s / 2 for life_s in lives_s if life_s <= usual_s)])


def _latest_logged(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Failed and unfinished runs are counted apart, so that they never crowd out the good ones."""
    kinds: dict[tuple[bool, bool], list[StoredRun]] = {}
    for run in runs:
        kinds.setdefault((run.failed, run.complete), []).append(run)
    latest = {run.log_id for kind in kinds.values() for run in kind[-_LATEST_LOGS:]}
    return [run for run in runs if run.log_id in latest]


def _comparable(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Runs are counted in nodes or in executors, never both. The latest good run that was reported decides.

    Those that cannot be set beside it are left out: nobody could mend them as they would a file.
    """
    if not runs:
        return []
    latest = max(reversed(runs), key=lambda run: (not run.failed, bool(run.attempt or not run.log_id)))
    if not latest.nodes:
        return [run for run in runs if not run.nodes]
    return [
        run
        for run in runs
        if run.nodes and (run.instance_type == latest.instance_type or (latest.instance_type and _has_known_type(run)))
    ]


def _has_known_type(run: StoredRun) -> bool:
    return catalogue().find(run.instance_type or "") is not None


def _as_logged(run: StoredRun) -> LoggedRun:
    runtime_s = run.runtime_s if run.complete else None
    return LoggedRun(path=str(run.log_id), runtime_s=runtime_s, ended_at=run.ended_at, failed=run.failed)


def _as_measured(run: StoredRun, startup_s: float | None) -> MeasuredRun:
    """A rented cluster is timed over its whole life, while sizing adds the start-up to the job's time."""
    fields = run.model_dump(include=set(MeasuredRun.model_fields))
    if run.attempt and run.nodes and run.runtime_s:
        startup_s = platform_named(run.attempt.platform).startup_s if startup_s is None else startup_s
        fields["runtime_s"] = max(run.runtime_s - startup_s, min(run.runtime_s, 1), run.runtime_s / 100)
    return MeasuredRun(**fields)
