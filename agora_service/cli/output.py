"""Where a command's words go: results to standard output, everything else to standard error."""

import json
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Annotated

import typer

from agora_service.text.wording import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_NO_PLAN = 3

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
InFull = Annotated[bool, typer.Option("--all", help="Show long lists in full.")]

# A file or a pipe has no edge to wrap at, and one line a task is easier to search.
_UNBOUNDED_WIDTH = 10_000


def show(result: "RenderableType", *, err: bool = False) -> None:
    """Print a result, in colour and wrapped only on a terminal."""
    from rich.console import Console

    stream = sys.stderr if err else sys.stdout
    width = None if stream.isatty() else _UNBOUNDED_WIDTH
    console = Console(stderr=err, width=width, markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        console.print(result)
    text = "\n".join(line.rstrip() for line in captured.get().splitlines())
    print(text.encode(console.encoding, errors="backslashreplace").decode(console.encoding), file=stream, flush=True)


def show_json(document: object) -> None:
    """Dataclasses and pydantic's models may stand anywhere in it."""
    from pydantic import BaseModel
    from pydantic_core import to_jsonable_python

    if isinstance(document, BaseModel):
        typer.echo(document.model_dump_json(indent=2).encode())
    else:
        typer.echo(json.dumps(document, indent=2, default=to_jsonable_python))


def show_result(
    result: object, view: Callable[[], "RenderableType"], warnings: Iterable[str] = (), *, as_json: bool
) -> None:
    for warning in warnings:
        warn(warning)
    if as_json:
        show_json(result)
    else:
        show(view())


def note(message: str) -> None:
    typer.echo(printable(message), err=True)


def warn(message: str) -> None:
    _labelled("Warning:", "yellow", message)


def fail(message: str, exit_code: int) -> typer.Exit:
    """Print an error, and return the exception that ends the command."""
    _labelled("Error:", "red", message)
    return typer.Exit(exit_code)


def reporting_bad_input(command: Callable[..., None]) -> Callable[..., None]:
    """Make bad input end `command` with one message and exit code 2, and a database's failure with 1."""

    @wraps(command)
    def run(*args: object, **kwargs: object) -> None:
        from agora_predictor import PredictorError
        from agora_service.model.errors import ProblemError, StorageError

        try:
            command(*args, **kwargs)
        except StorageError as error:
            raise fail(str(error), EXIT_FAILED) from None
        except (ProblemError, PredictorError) as error:
            raise fail(str(error), EXIT_BAD_INPUT) from None

    return run


def _labelled(label: str, colour: str, message: str) -> None:
    typer.echo(f"{typer.style(label, fg=colour, bold=True)} {printable(message)}", err=True)
