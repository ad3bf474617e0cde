"""Carries out `agora calibrate`: one run after another, within what the DAG's owner has confirmed."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from secrets import token_hex
from time import monotonic, sleep
from typing import Literal

from pydantic import BaseModel, Field

from agora_service.cli.output import note, warn
from agora_service.cli.service_client import ServiceClient, ServiceError
from agora_service.history.ids import CALIBRATION_PREFIX, is_calibration
from agora_service.live.calibration import LEASE_S, Measurement, Proposal, Registration
from agora_service.model import ProblemError
from agora_service.scanning.client import AirflowError
from agora_service.scanning.replies import ApiDag
from agora_service.scanning.triggering import ApiDagRun, DagTrigger
from agora_service.text import wording

LATER_RUN_FACTOR = 2
"""By default, each run after the first adds this many times the DAG's cost as written to the limit."""

_POLL_S = 2.0
_RENEWAL_S = LEASE_S / 10
_LONGEST_OUTAGE_S = 600.0
_TIME_MARGIN = 1.25
_SCHEDULER_LAG = timedelta(minutes=1)
_REPORT_WAITS = 5
"""A task reports, and sends its event log, in the ten seconds after Airflow has marked it as ended."""

_NOTE = "Triggered by 'agora calibrate', to measure its tasks on other sizes."
_UNHEARD = (
    "No task of the run called the service, so nothing was learnt. Check with 'agora-airflow doctor' that the plugin "
    "is installed, is not off, and calls this service."
)
_NO_GAP = (
    "A calibration run needs about {time}, which does not fit between the DAG's scheduled runs. "
    "Leave it to the trials that those runs make."
)
_OBSERVED = (
    "The latest run of DAG {dag!r} was only observed, and an observed run tries no size. Set [agora] mode to apply, "
    "tag the DAG 'agora' and not 'agora:observe', and calibrate after its next run."
)

Stop = Literal["dry_run", "declined", "settled", "runs", "cost", "not_tried", "failed", "interrupted", "error"]

STOPS: dict[Stop, str] = {
    "dry_run": "This is a dry run, so nothing was triggered.",
    "declined": "Nothing was triggered.",
    "settled": "No size is left that is worth a run.",
    "runs": "More could be learnt from further runs.",
    "cost": "A further run could exceed the cost limit. Raise it with --max-cost.",
    "not_tried": "The only sizes left to try are of tasks that did not take theirs.",
    "failed": "The run failed. Its tasks' logs in Airflow say why.",
    "interrupted": "Interrupted. No further run is triggered.",
}


class TriggeredRun(BaseModel):
    run_id: str
    sizes: dict[str, str]
    state: str | None = None
    """As Airflow last gave it. None if it is not known whether Airflow took the run."""
    measurement: Measurement | None = None

    @property
    def untried(self) -> set[str]:
        tries = self.measurement.tries if self.measurement else ()
        return self.sizes.keys() - {each.task_id for each in tries if each.option}


class Calibration(BaseModel):
    """What was proposed, what ran, and how the DAG's searches stand afterwards."""

    dag_id: str
    max_runs: int
    max_cost: float | None
    """None until the DAG has been measured, unless its owner gave one."""
    proposal: Proposal
    runs: list[TriggeredRun] = Field(default_factory=list)
    cost: float = 0.0
    learnt: Proposal | None = None
    stopped: Stop | None = None
    message: str = ""

    def stop(self, cause: Stop, message: str | None = None) -> None:
        self.stopped, self.message = cause, message or STOPS[cause]


def propose(service: ServiceClient, dag_id: str, max_runs: int, max_cost: float | None) -> Calibration:
    """It has `stopped` already if there is nothing to confirm."""
    proposal = service.propose_calibration(dag_id, max_cost)
    if proposal.mode == "observe":
        raise ProblemError(_OBSERVED.format(dag=dag_id))
    if max_cost is not None and not proposal.is_measured:
        raise ProblemError(f"Part of DAG {dag_id!r} was never measured, so no cost can be kept. Leave out --max-cost.")
    if max_cost is None and proposal.is_measured:
        max_cost = proposal.high_cost + _allowance(proposal, max_runs - 1)
    calibration = Calibration(dag_id=dag_id, max_runs=max_runs, max_cost=max_cost, proposal=proposal)
    if proposal.is_measured and not proposal.sizes:
        calibration.learnt = proposal
        calibration.stop("cost" if proposal.over_budget else "settled")
    return calibration


def check_dag(airflow: DagTrigger) -> ApiDag:
    """Raises `ProblemError` if a run of it would try nothing."""
    dag = airflow.dag()
    if dag.is_observed:
        raise ProblemError(f"DAG {dag.dag_id!r} is only observed, so it tries no size. Tag it 'agora' alone.")
    if not dag.is_managed:
        raise ProblemError(f"DAG {dag.dag_id!r} is not managed by AGORA. Tag it 'agora'.")
    if dag.is_paused:
        raise ProblemError(f"DAG {dag.dag_id!r} is paused, so a run would only wait. Unpause it in Airflow.")
    return dag


def run_to_repeat(runs: list[ApiDagRun], logical_date: datetime | None) -> ApiDagRun:
    """The latest scheduled run, whose data is whole and of the usual size. Today's may be neither."""
    own = [run for run in runs if not is_calibration(run.dag_run_id) and (run.has_ended or run.is_under_way)]
    if logical_date:
        own = [run for run in own if run.logical_date == logical_date]
    afresh = ApiDagRun(dag_run_id="", logical_date=logical_date or datetime.now(UTC))
    return max(own, key=lambda run: run.run_type == "scheduled", default=afresh)


class Calibrator:
    def __init__(
        self, calibration: Calibration, service: ServiceClient, airflow: DagTrigger, logical_date: datetime | None
    ) -> None:
        self._calibration, self._service, self._airflow = calibration, service, airflow
        self._dag_id, self._logical_date = calibration.dag_id, logical_date

    def carry_out(self) -> None:
        """However it ends, the calibration says what ran and why it `stopped`."""
        calibration = self._calibration
        try:
            while calibration.stopped is None:
                self._learn_from(self._run(calibration.learnt or calibration.proposal))
        except KeyboardInterrupt:
            calibration.stop("interrupted")
        except (AirflowError, ServiceError, ProblemError) as error:
            calibration.stop("error", str(error))
        for run in calibration.runs:
            if run.state in (None, "queued", "running"):
                goes_on = "goes on in Airflow" if run.state else "may have reached Airflow, and then goes on"
                calibration.message += f" Run {run.run_id} {goes_on}; as written, unless it has begun."

    def _run(self, proposal: Proposal) -> TriggeredRun:
        original, sizes = self._wait_for_gap(proposal.duration_s), proposal.sizes
        run = TriggeredRun(run_id=f"{CALIBRATION_PREFIX}{datetime.now(UTC):%Y%m%dT%H%M%S}_{token_hex(2)}", sizes=sizes)
        registration = Registration(dag_id=self._dag_id, run_id=run.run_id, sizes=sizes)
        try:
            self._service.register_calibration(registration)
            self._trigger(run, original)
            self._follow(run, registration)
        finally:
            with suppress(ServiceError):  # It then expires.
                self._service.withdraw_calibration(self._dag_id, run.run_id)
        return run

    def _wait_for_gap(self, duration_s: float | None) -> ApiDagRun:
        """Return the run to repeat. Another run of the DAG could write the same data, or be kept waiting."""
        awaited, first_due = None, None
        while True:
            due, runs = check_dag(self._airflow).next_run, self._airflow.latest_runs()
            original, now = run_to_repeat(runs, self._logical_date), datetime.now(UTC)
            needs_s = _TIME_MARGIN * (duration_s or original.duration_s)
            if busy := next((run for run in runs if run.is_under_way), None):
                obstacle = f"run {busy.dag_run_id} to end"
            elif due and now - _SCHEDULER_LAG < due < now + timedelta(seconds=needs_s):
                if due != (first_due := first_due or due):
                    raise ProblemError(_NO_GAP.format(time=wording.duration(needs_s)))
                obstacle = f"the run that is scheduled for {due:%H:%M %Z}"
            else:
                return original
            if obstacle != awaited:
                note(f"Waiting for {obstacle}.")
            awaited = obstacle
            sleep(5 * _POLL_S)

    def _trigger(self, run: TriggeredRun, original: ApiDagRun) -> None:
        runs = self._calibration.runs
        runs.append(run)
        try:
            self._airflow.repeat(original, run.run_id, _NOTE)
        except AirflowError:
            if self._airflow.run(run.run_id) is None:
                runs.remove(run)
                raise
        run.state = "queued"
        sizes = ", ".join(f"{task_id} on {option}" for task_id, option in run.sizes.items()) or "as written"
        note(f"Run {len(runs)} of at most {self._calibration.max_runs} is {run.run_id}: {sizes}.")

    def _follow(self, run: TriggeredRun, registration: Registration) -> None:
        """A run may take hours, so either server may restart meanwhile."""
        heard_s = renewed_s = monotonic()
        while run.state not in ("success", "failed"):
            sleep(_POLL_S)
            if monotonic() - renewed_s >= _RENEWAL_S:
                renewed_s = monotonic()
                with suppress(ServiceError):
                    self._service.register_calibration(registration)
            try:
                found, heard_s = self._airflow.run(run.run_id), monotonic()
            except AirflowError:
                if monotonic() - heard_s >= _LONGEST_OUTAGE_S:
                    raise
                continue
            run.state = found.state if found else "deleted"
            if found is None:
                raise AirflowError(f"Run {run.run_id} was deleted in Airflow.")

    def _learn_from(self, run: TriggeredRun) -> None:
        calibration = self._calibration
        measurement = run.measurement = self._measurement_of(run)
        if measurement is None:
            return calibration.stop("failed") if run.state == "failed" else calibration.stop("error", _UNHEARD)
        calibration.cost += measurement.cost
        _warn_of_untried(run, measurement)
        calibration.learnt = self._next_proposal()
        if measurement.mode == "observe":
            return calibration.stop("error", _OBSERVED.format(dag=self._dag_id))
        if cause := _cause_to_stop(calibration, calibration.learnt):
            calibration.stop(cause)
        return None

    def _measurement_of(self, run: TriggeredRun) -> Measurement | None:
        for _ in range(_REPORT_WAITS):
            measurement = self._service.measurement(self._dag_id, run.run_id)
            if measurement is None or measurement.is_whole:
                return measurement
            sleep(_POLL_S)
        return self._service.measurement(self._dag_id, run.run_id)

    def _next_proposal(self) -> Proposal:
        calibration = self._calibration
        if calibration.max_cost is None:
            measured = self._service.propose_calibration(self._dag_id, None)
            calibration.max_cost = calibration.cost + _allowance(measured, calibration.max_runs - 1)
        return self._service.propose_calibration(self._dag_id, calibration.max_cost - calibration.cost)


def terms_of(calibration: Calibration) -> str:
    """What a yes allows."""
    runs, unit = calibration.max_runs, calibration.proposal.cost_unit
    words = (
        f"This triggers {'up to ' if runs > 1 else ''}{wording.count(runs, 'real run')} of the whole DAG "
        f"{calibration.dag_id!r}, with all of its writes, its messages and whatever else it sets off."
    )
    if runs == 1:
        return words
    if calibration.max_cost is None:
        limit = f"the runs after the first above {LATER_RUN_FACTOR * (runs - 1)} times the DAG's cost as written"
    else:
        limit = f"the total above {wording.amount(calibration.max_cost)} {unit}"
    later = "Later runs take the sizes that are most telling by then"
    return f"{words} {later}, and none starts whose high estimate would bring {limit}."


def _allowance(proposal: Proposal, later_runs: int) -> float:
    return later_runs * LATER_RUN_FACTOR * proposal.baseline_cost


def _cause_to_stop(calibration: Calibration, upcoming: Proposal) -> Stop | None:
    if calibration.runs[-1].state == "failed":
        return "failed"
    if not (upcoming.sizes or upcoming.over_budget):
        return "settled"
    if len(calibration.runs) >= calibration.max_runs:
        return "runs"
    if not upcoming.sizes:
        return "cost"
    return "not_tried" if upcoming.sizes.keys() <= calibration.runs[-1].untried else None


def _warn_of_untried(run: TriggeredRun, measurement: Measurement) -> None:
    reasons = {each.task_id: each.reason for each in measurement.tries if each.try_number == 1 and not each.option}
    for task_id in sorted(run.untried):
        reason = reasons.get(task_id) or "it did not run on it, or its report was lost"
        warn(f"Task {task_id!r} did not try {run.sizes[task_id]!r}: {reason}.")
