"""`agora plans`: the plans that a service keeps for live runs to follow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agora_service.cli.output import (
    EXIT_FAILED,
    AsJson,
    InFull,
    fail,
    reporting_bad_input,
    show_json,
    show_result,
)
from agora_service.text import wording

if TYPE_CHECKING:
    from rich.console import RenderableType

    from agora_service.cli.service_client import ServiceClient
    from agora_service.live.saved_plans import SavedPlan
    from agora_service.model import Plan

plans = typer.Typer(no_args_is_help=True, help="Save plans for Airflow to follow, compare them, and go back.")

_Number = Annotated[int, typer.Argument(metavar="N", min=1, help="A saved plan's number, from 'agora plans list'.")]
_FILE_OR_NUMBER = "A plan's file, or a saved plan's number."

LOCAL_URL = "http://127.0.0.1:8700"
Url = Annotated[
    str,
    typer.Option(
        "--url",
        metavar="URL",
        envvar="AGORA_URL",
        help="The AGORA service. Put its token, if any, in AGORA_API_TOKEN.",
    ),
]


@plans.command()
@reporting_bad_input
def save(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What 'agora optimize --json' printed.", readable=False)],
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="A note to show in the list of saved plans.")] = None,
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
) -> None:
    """Save a plan, for the next runs of its DAGs to follow."""
    from agora_service.problems.files import load_whole_plan

    plan = load_whole_plan(file)
    with service_at(url) as client:
        saved = client.save(plan, note)
    show_result(saved, lambda: f"Saved as plan {saved.number}. {_following(saved)}", as_json=as_json)


@plans.command("list")
@reporting_bad_input
def list_versions(url: Url = LOCAL_URL, as_json: AsJson = False) -> None:
    """List the saved plans, and which are in force."""
    from agora_service.live.saved_plans import SavedPlanList

    with service_at(url) as client:
        versions = client.versions()
    words = _version_table(versions) if versions else "No plan is saved. Save one with 'agora plans save PLAN.json'."
    show_result(SavedPlanList(plans=versions), lambda: words, as_json=as_json)


@plans.command("show")
@reporting_bad_input
def show_version(number: _Number, url: Url = LOCAL_URL) -> None:
    """Print a saved plan, as JSON."""
    with service_at(url) as client:
        show_json(client.plan(number))


@plans.command()
@reporting_bad_input
def compare(
    first: Annotated[str, typer.Argument(metavar="FIRST", help=_FILE_OR_NUMBER)],
    second: Annotated[str, typer.Argument(metavar="SECOND", help=_FILE_OR_NUMBER)],
    in_full: InFull = False,
    url: Url = LOCAL_URL,
    as_json: AsJson = False,
) -> None:
    """Show what differs between two plans. Two files need no service."""
    from agora_service.analysis.comparison import compare_plans
    from agora_service.report.comparison import render_comparison

    (before, first), (after, second) = named_plan(first, url), named_plan(second, url)
    comparison = compare_plans(before, after, (first, second))
    show_result(comparison, lambda: render_comparison(comparison, in_full=in_full), as_json=as_json)


@plans.command()
@reporting_bad_input
def use(number: _Number, url: Url = LOCAL_URL, as_json: AsJson = False) -> None:
    """Put a saved plan back in force, for all of its DAGs."""
    with service_at(url) as client:
        saved = client.use(number)
    show_result(saved, lambda: f"Plan {number} is in force. {_following(saved)}", as_json=as_json)


@plans.command()
@reporting_bad_input
def withdraw(number: _Number, url: Url = LOCAL_URL, as_json: AsJson = False) -> None:
    """Stop following a saved plan. It stays in the list."""
    with service_at(url) as client:
        saved = client.withdraw(number)
    show_result(saved, lambda: f"No DAG follows plan {number} now. Those that did are planned live.", as_json=as_json)


def is_plan_number(name: str) -> bool:
    return name.isascii() and name.isdecimal() and len(name) < 10


def named_plan(name: str, url: str) -> tuple["Plan", str]:
    """Digits are a saved plan's number, and anything else is a file. Also returns what to call it."""
    from agora_service.problems.files import load_whole_plan

    if not is_plan_number(name):
        return load_whole_plan(Path(name)), name
    with service_at(url) as client:
        return client.plan(int(name)), f"saved plan {int(name)}"


def _following(saved: "SavedPlan") -> str:
    dags, changes = wording.count(saved.dags_in_force, "DAG"), wording.count(saved.changes, "task")
    return f"The next runs of {dags} follow it, with another option for {changes}."


def _version_table(versions: Sequence["SavedPlan"]) -> "RenderableType":
    from agora_service.report.tables import from_to, table, text

    rows = table(["Plan", "Saved (UTC)", "In force for", "Note"], ["Changes", "Predicted cost"])
    for saved in versions:
        before = saved.baseline or saved.predicted
        rows.add_row(
            str(saved.number),
            f"{saved.saved_at:%Y-%m-%d %H:%M}",
            text(
                f"{saved.dags_in_force:,} of {wording.count(saved.dags, 'DAG')}",
                "bold" if saved.dags_in_force else "dim",
            ),
            text(saved.note or ""),
            f"{saved.changes:,}",
            from_to(before.cost, saved.predicted.cost, wording.amount) + text(f" {saved.cost_unit}"),
        )
    return rows


@contextmanager
def service_at(url: str) -> Iterator["ServiceClient"]:
    from agora_service.cli.service_client import ServiceClient, ServiceError
    from agora_service.settings import load_token

    try:
        yield ServiceClient(url, load_token())
    except ServiceError as error:
        raise fail(str(error), EXIT_FAILED) from None
