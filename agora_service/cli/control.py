"""`agora control`, and the half of `agora explain` that is about live tasks."""

import getpass
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agora_service.cli.output import EXIT_BAD_INPUT, AsJson, fail, show_result, warn
from agora_service.cli.plans import LOCAL_URL, service_at

if TYPE_CHECKING:
    from agora_service.cli.service_client import RemoteDesk
    from agora_service.live.controls.desk import ControlDesk
    from agora_service.live.controls.records import ControlRequest, ControlState, Scope

_EVERYTHING = "*"
_NOT_SET = "none"
_CHANGES_SHOWN = 100

ServiceUrl = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        envvar="AGORA_URL",
        help="The AGORA service, with its token in AGORA_API_TOKEN. By default, the database in AGORA_DATABASE_URL, "
        f"or else {LOCAL_URL}.",
    ),
]


def control(
    target: Annotated[
        str, typer.Argument(metavar="DAG[/TASK]", help="What to control. By default, or as '*', everything.")
    ] = _EVERYTHING,
    given_mode: Annotated[str | None, typer.Argument(metavar="MODE", help="The same as --mode.")] = None,
    mode: Annotated[
        str | None, typer.Option("--mode", metavar="MODE", help="auto, approve, pin, observe or off.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="NAME", help="The size to pin, or the one that you mean to approve or reject.")
    ] = None,
    conf: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Pin these settings: spark.executor.instances=8.")
    ] = None,
    goal: Annotated[
        str | None, typer.Option("--goal", metavar="GOAL", help="cost, balanced or runtime. 'none' takes it away.")
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(metavar="WHEN", help="'06:30 Europe/Berlin', or 2h. 'none' takes it away.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove its control, so that a wider one holds.")] = False,
    approve: Annotated[bool, typer.Option("--approve", help="Let the task take the size that waits.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="Refuse the size that waits, and ban it.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the task's previous size, and stay there.")] = False,
    as_written: Annotated[bool, typer.Option("--as-written", help="Go back to as written, and stay there.")] = False,
    ban: Annotated[str | None, typer.Option(metavar="NAME", help="Ban this size of the task.")] = None,
    unban: Annotated[str | None, typer.Option(metavar="NAME", help="Lift the ban on this size.")] = None,
    waiting: Annotated[bool, typer.Option("--waiting", help="List the sizes that wait for approval.")] = False,
    changes: Annotated[bool, typer.Option("--changes", help="List who changed what, and when.")] = False,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Your name for the record. By default, your login.")
    ] = None,
    url: ServiceUrl = None,
    as_json: AsJson = False,
) -> None:
    """Show or change how live tasks are sized, with no deploy.

    A task's control wins over its DAG's, and that over the one for everything. A change holds from the next task on.
    """
    from agora_service.report.controls import render_approvals, render_changes, render_state

    mode, scope = mode or given_mode, _scope_of(target)
    sets = bool(mode or conf or goal or deadline or (size and not (approve or reject)))
    actions = {"a mode, size, goal or deadline": sets, "--clear": clear, "--approve": approve, "--reject": reject}
    actions |= {"--undo": undo, "--as-written": as_written, "--ban": ban is not None, "--unban": unban is not None}
    actions |= {"--waiting": waiting, "--changes": changes}
    if len(given := [name for name, is_given in actions.items() if is_given]) > 1:
        raise fail(f"Give either {given[0]} or {given[1]}. A command does one thing.", EXIT_BAD_INPUT)
    with _desk_at(url, by) as desk:
        if waiting:
            approvals = desk.approvals(scope)
            return show_result(approvals, lambda: render_approvals(approvals.approvals), as_json=as_json)
        if changes:
            made = desk.changes(scope, _CHANGES_SHOWN)
            return show_result(made, lambda: render_changes(made.changes), as_json=as_json)
        if sets:
            asked = _request(desk.state(scope), conf, mode=mode, size=size, goal=goal, deadline=deadline)
            state = desk.clear(scope) if asked.is_empty else desk.set(scope, asked)
        elif approve or reject:
            state = (desk.approve if approve else desk.reject)(scope, size)
        elif undo or as_written:
            state = desk.undo(scope, "previous" if undo else "written")
        elif ban is not None:
            state = desk.ban(scope, ban)
        elif unban is not None:
            state = desk.unban(scope, unban)
        else:
            state = desk.clear(scope) if clear else desk.state(scope)
    if not state.is_known:
        warn(f"No recent run from Airflow has {scope.name!r}. Check the name. Its control holds once one does.")
    return show_result(state, lambda: render_state(state), as_json=as_json)


def explain_live(target: str, url: str | None, *, in_full: bool, as_json: bool) -> None:
    from agora_service.live.controls.desk import ControlDesk
    from agora_service.live.decisions import explain_task
    from agora_service.report.controls import render_task_explanation

    scope = _scope_of(target)
    with _desk_at(url, None) as desk:
        found = explain_task(scope, desk) if isinstance(desk, ControlDesk) else desk.explanation(scope)
    if not found.is_known:
        raise fail(found.reason, EXIT_BAD_INPUT)
    show_result(found, lambda: render_task_explanation(found, in_full=in_full), as_json=as_json)


def _scope_of(target: str) -> "Scope":
    from agora_service.history.ids import task_of
    from agora_service.live.controls.records import Scope

    if target == _EVERYTHING:
        return Scope()
    named = task_of(target)
    return Scope.of(named.dag, named.task if "/" in target else None)


def _request(state: "ControlState", conf: list[str] | None, **given: str | None) -> "ControlRequest":
    """What is not given stays as it is set."""
    from agora_service.live.controls.records import ControlRequest
    from agora_service.text.validation import parse_as

    fields: dict[str, Any] = state.own.model_dump(include={"mode", "goal", "deadline"}) if state.own else {}
    fields |= {"mode": "pin"} if conf or given["size"] else {}
    fields |= {name: None if value == _NOT_SET else value for name, value in given.items() if value}
    for setting in conf or ():
        key, _, value = setting.partition("=")
        if not value:
            raise fail(f"--conf is {setting!r}. Write it as KEY=VALUE.", EXIT_BAD_INPUT)
        fields.setdefault("config", {})[key.strip()] = value.strip()
    return parse_as(ControlRequest, fields)


@contextmanager
def _desk_at(url: str | None, name: str | None) -> Iterator["ControlDesk | RemoteDesk"]:
    """The database only if it is named: one that lies in the user's data folder may be no service's."""
    from agora_service.cli.service_client import RemoteDesk
    from agora_service.live.controls.desk import ControlDesk
    from agora_service.live.controls.records import LONGEST_NAME, Actor
    from agora_service.settings import load_settings
    from agora_service.storage.database import database_exists, open_database

    login = "someone"
    with suppress(KeyError, OSError):  # A container's user may have no name.
        login = getpass.getuser()
    name = (name or login)[:LONGEST_NAME]
    if url or not any(map(os.environ.get, ("AGORA_DATABASE_URL", "AGORA_DATABASE_URL_FILE"))):
        with service_at(url or LOCAL_URL) as client:
            yield RemoteDesk(client, name)
        return
    settings = load_settings()
    if not database_exists(settings.database_url):
        raise fail("There is no database. Set AGORA_DATABASE_URL as the service has it, or give --url.", EXIT_BAD_INPUT)
    with closing(open_database(settings.database_url)) as database:
        yield ControlDesk(database, settings, Actor(name, f"the command line of {login} on {socket.gethostname()}"))
