"""`agora plans`: the plans that a service keeps for live runs to follow."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agora_service.cli.output import EXIT_BAD_INPUT, EXIT_FAILED, AsJson, fail, reporting_bad_input, show
from agora_service.report import wording

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import RenderableType

    from agora_service.app.plans_client import PlansClient
    from agora_service.app.saved_plans import SavedPlan
    from agora_service.model import Plan

plans = typer.Typer(no_args_is_help=True, help="Save plans for live runs to follow, compare them, and go back.")

_LOCAL = "http://127.0.0.1:8700"
_Url = Annotated[str, typer.Option(envvar="AGORA_URL", help="The service. Its token goes in AGORA_API_TOKEN.")]
_Number = Annotated[int, typer.Argument(min=1, help="As 'agora plans list' shows it.")]
_Either = Annotated[str, typer.Argument(help="A plan's file, or a saved plan's number.")]


@plans.command()
@reporting_bad_input
def save(
    file: Annotated[Path, typer.Argument(help="What 'agora optimize --json' printed.", readable=False)],
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the list of versions.")] = None,
    url: _Url = _LOCAL,
    as_json: AsJson = False,
) -> None:
    """Save a plan as a new version. The next runs of its DAGs follow it."""
    plan = _plan_in(file)
    with _service(url) as client:
        saved = client.save(plan, note)
    _tell(saved, f"Saved as plan {saved.number}. {_following(saved)}", as_json=as_json)


@plans.command("list")
@reporting_bad_input
def list_versions(url: _Url = _LOCAL, as_json: AsJson = False) -> None:
    """List the saved versions, and which are in force."""
    from agora_service.app.saved_plans import SavedPlanList

    with _service(url) as client:
        versions = client.versions()
    words = _version_table(versions) if versions else "No plan is saved. Save one with 'agora plans save PLAN.json'."
    _tell(SavedPlanList(plans=versions), words, as_json=as_json)


@plans.command("show")
@reporting_bad_input
def show_version(number: _Number, url: _Url = _LOCAL) -> None:
    """Print a saved plan, as JSON."""
    with _service(url) as client:
        _tell(client.plan(number), "", as_json=True)


@plans.command()
@reporting_bad_input
def compare(
    first: _Either,
    second: _Either,
    all_tasks: Annotated[bool, typer.Option("--all-tasks", help="List every difference.")] = False,
    url: _Url = _LOCAL,
    as_json: AsJson = False,
) -> None:
    """Show what differs between two plans. Two files need no service."""
    from agora_service.report.comparison import compare_plans
    from agora_service.report.comparison_tables import render_comparison

    (before, first), (after, second) = _named_plan(first, url), _named_plan(second, url)
    comparison = compare_plans(before, after, (first, second))
    _tell(comparison, render_comparison(comparison, in_full=all_tasks), as_json=as_json)


@plans.command()
@reporting_bad_input
def use(number: _Number, url: _Url = _LOCAL, as_json: AsJson = False) -> None:
    """Go back to a version, for all of its DAGs."""
    with _service(url) as client:
        saved = client.use(number)
    _tell(saved, f"Plan {number} is in force. {_following(saved)}", as_json=as_json)


@plans.command()
@reporting_bad_input
def withdraw(number: _Number, url: _Url = _LOCAL, as_json: AsJson = False) -> None:
    """Stop following a version. It stays in the list."""
    with _service(url) as client:
        saved = client.withdraw(number)
    _tell(saved, f"No DAG follows plan {number} now. Those that did are planned live.", as_json=as_json)


@contextmanager
def _service(url: str) -> Iterator["PlansClient"]:
    from agora_service.app.plans_client import PlansClient, ServiceError
    from agora_service.app.settings import SettingsError, load_token

    try:
        yield PlansClient(url, load_token())
    except SettingsError as error:
        raise fail(str(error), EXIT_BAD_INPUT) from None
    except ServiceError as error:
        raise fail(str(error), EXIT_FAILED) from None


def _plan_in(file: Path) -> "Plan":
    from agora_service.formats.plan import check_whole
    from agora_service.formats.source import load_plan_as
    from agora_service.model import Plan, ProblemError

    plan = load_plan_as(Plan, file)
    try:
        check_whole(plan)
    except ProblemError as error:
        raise ProblemError(f"{file}: {error}") from None
    return plan


def _named_plan(name: str, url: str) -> tuple["Plan", str]:
    if not (name.isascii() and name.isdecimal() and len(name) < 10):
        return _plan_in(Path(name)), name
    with _service(url) as client:
        return client.plan(int(name)), f"saved plan {int(name)}"


def _tell(document: "BaseModel", words: "RenderableType", *, as_json: bool) -> None:
    if as_json:
        typer.echo(document.model_dump_json(indent=2).encode())
    else:
        show(words)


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
