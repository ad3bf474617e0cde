"""`agora calibrate`."""

import math
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from agora_service.cli.output import EXIT_BAD_INPUT, EXIT_FAILED, AsJson, fail, note, show, show_json, warn
from agora_service.cli.plans import LOCAL_URL, Url, service_at
from agora_service.cli.scan import typed_password
from agora_service.text import wording

if TYPE_CHECKING:
    from agora_service.cli.calibrator import Calibration
    from agora_service.scanning.triggering import DagTrigger

_NOBODY_TO_ASK = (
    "This triggers real runs of the DAG, and there is no terminal on which to confirm that. "
    "See what would run with --dry-run, and agree to it with --yes."
)
_NO_AIRFLOW = "Give the address of Airflow's web pages in --airflow or AGORA_AIRFLOW_URL."


def _past_date(written: str) -> datetime:
    try:
        date = datetime.fromisoformat(written)
    except ValueError:
        raise typer.BadParameter("Write it as 2026-03-01 or 2026-03-01T02:00+01:00.") from None
    if (date := date.replace(tzinfo=date.tzinfo or UTC)) > datetime.now(UTC):
        raise typer.BadParameter("It is in the future, and Airflow would hold the run until then.")
    return date


def _finite(cost: float | None) -> float | None:
    if cost is not None and not math.isfinite(cost):
        raise typer.BadParameter("Give a number.")
    return cost


def calibrate(
    dag_id: Annotated[str, typer.Argument(metavar="DAG", help="The DAG's id.")],
    airflow_url: Annotated[
        str | None,
        typer.Option(
            "--airflow", metavar="URL", envvar="AGORA_AIRFLOW_URL", help="The address of Airflow's web pages."
        ),
    ] = None,
    runs: Annotated[int, typer.Option(metavar="N", min=1, max=20, help="The most runs to trigger.")] = 3,
    max_cost: Annotated[
        float | None,
        typer.Option(metavar="COST", min=0, callback=_finite, help="The most to spend in all, in the DAG's cost unit."),
    ] = None,
    logical_date: Annotated[
        datetime | None,
        typer.Option(metavar="DATE", parser=_past_date, help="Whose data to work on. By default, the latest run's."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Trigger the runs without asking.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the first run, and trigger nothing.")] = False,
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
) -> None:
    """Trigger runs of a DAG at the sizes that teach most.

    They are real runs of the whole DAG, with all their writes, so it asks first.
    It logs in to Airflow with AGORA_AIRFLOW_USERNAME and AGORA_AIRFLOW_PASSWORD, or with AGORA_AIRFLOW_TOKEN.
    """
    from agora_service.cli.calibrator import Calibrator, check_dag, propose
    from agora_service.scanning.client import AirflowError, Login, connect
    from agora_service.scanning.triggering import DagTrigger

    if not (yes or dry_run or _has_terminal()):
        raise fail(_NOBODY_TO_ASK, EXIT_BAD_INPUT)
    if not (airflow_url or dry_run):
        raise fail(_NO_AIRFLOW, EXIT_BAD_INPUT)
    with service_at(url) as service, ExitStack() as closing:
        airflow = None
        try:
            if airflow_url:
                api = closing.enter_context(connect(airflow_url, Login.of(password=typed_password())))
                check_dag(airflow := DagTrigger(api, dag_id))
            calibration = propose(service, dag_id, runs, max_cost)
            if not calibration.stopped:
                # Whoever is asked must see them, wherever the result goes.
                _show_terms(calibration, airflow, logical_date, err=as_json or not (yes or dry_run))
        except AirflowError as error:
            raise fail(str(error), EXIT_FAILED) from None
        if not calibration.stopped:
            if dry_run or airflow is None:
                calibration.stop("dry_run")
            elif yes or typer.confirm("Go ahead?", err=True):
                Calibrator(calibration, service, airflow, logical_date).carry_out()
            else:
                calibration.stop("declined")
    _show_end(calibration, as_json=as_json)


def _has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _show_terms(
    calibration: "Calibration", airflow: "DagTrigger | None", logical_date: datetime | None, *, err: bool
) -> None:
    from agora_service.cli.calibrator import run_to_repeat, terms_of
    from agora_service.report.calibration import render_proposal

    show(render_proposal(calibration.proposal), err=err)
    note(terms_of(calibration))
    if airflow is None:
        return
    original = run_to_repeat(airflow.latest_runs(), logical_date)
    if not original.dag_run_id:
        note(f"There is no run to repeat, so the logical date is {original.logical_date:%Y-%m-%d %H:%M %Z}.")
    else:
        newer = "" if logical_date else ", or of any newer scheduled run"
        note(f"The logical date, data interval and conf are those of run {original.dag_run_id}{newer}.")
    if original.state == "failed":
        warn(f"Run {original.dag_run_id} failed, so a repeat may fail too. --logical-date chooses another.")
    for effect in airflow.side_effects():
        warn(effect)


def _show_end(calibration: "Calibration", *, as_json: bool) -> None:
    if as_json:
        show_json(calibration)
    else:
        _show_what_was_learnt(calibration)
    if calibration.stopped in ("failed", "error"):
        raise fail(calibration.message, EXIT_FAILED)
    note(calibration.message)
    if calibration.stopped in ("declined", "interrupted"):
        raise typer.Exit(EXIT_FAILED)


def _show_what_was_learnt(calibration: "Calibration") -> None:
    from agora_service.report.calibration import render_measurement, render_searches
    from agora_service.report.tables import text

    for run in calibration.runs:
        if run.measurement:
            show(text(f"Run {run.run_id}: {run.state}", "bold"))
            show(render_measurement(run.measurement))
    if learnt := calibration.learnt:
        if calibration.runs:
            spent = f"{wording.amount(calibration.cost)} {learnt.cost_unit}"
            show(text(f"What is known after {wording.count(len(calibration.runs), 'run')}, for {spent}:", "bold"))
        show(render_searches(learnt))
