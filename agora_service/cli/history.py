"""The commands on the service's database: `ingest`, `prune` and `savings`."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from agora_service.analysis.savings import DEFAULT_DAYS, MAX_DAYS
from agora_service.cli.output import EXIT_BAD_INPUT, EXIT_FAILED, AsJson, fail, note, show_json, show_result, warn
from agora_service.model.quantities import HOUR_S
from agora_service.text.wording import count, printable

_MOST_WARNINGS_OF_A_KIND = 10


if TYPE_CHECKING:
    from agora_service.history.ingest import Ingested
    from agora_service.history.sources import LogSource
    from agora_service.settings import Settings
    from agora_service.storage.database import Database


def ingest(
    locations: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="LOCATION", help="Folders, buckets, History Servers or logs. By default, AGORA_LOG_SOURCES."
        ),
    ] = None,
    app_name: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="How Spark applications are named. By default, '{dag}.{task}'."),
    ] = None,
    path: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Where logs lie in a location, such as '{dag}/{task}/*'.")
    ] = None,
    dag: Annotated[str | None, typer.Option(metavar="ID", help="The DAG of every log.")] = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="The task of every log.")] = None,
    history_id: Annotated[
        str | None, typer.Option(metavar="ID", help="In place of --dag and --task: the history of every log.")
    ] = None,
    instance_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="The workers' machine type, which few logs name.")
    ] = None,
    take_unfinished: Annotated[
        bool, typer.Option("--take-unfinished", help="Also use logs that have no end, such as Databricks'.")
    ] = False,
    reread: Annotated[bool, typer.Option("--reread", help="Also read the logs that were stored before.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add Spark event logs to their tasks' stored history.

    An application counts once, however often it is read. The history is in the database that AGORA_DATABASE_URL names,
    or else in your data folder.
    """
    from agora_service.history.ingest import Ingester
    from agora_service.history.store import StoredHistory
    from agora_service.settings import load_settings

    names = {"app_name": app_name, "path": path, "dag": dag, "task": task, "history_id": history_id}
    fields = names | {"instance_type": instance_type, "take_unfinished": take_unfinished or None}
    settings = load_settings()
    sources = _sources(locations or (), {key: value for key, value in fields.items() if value is not None}, settings)
    with _opened(settings) as database:
        history = StoredHistory(database, settings.sizing, settings.prices)
        ingesters = [Ingester(database, source, history) for source in sources]
        results = list(_aloud(each for ingester in ingesters for each in ingester.ingest(reread=reread)))
    _report(results, database.name, as_json=as_json)
    if any(not result.path for result in results):
        raise typer.Exit(EXIT_BAD_INPUT)
    if any(result.outcome == "unreadable" for result in results):
        raise typer.Exit(EXIT_FAILED)


def prune(
    older_than: Annotated[
        str, typer.Option(metavar="AGE", help="Remove what ended longer ago than this, such as 90d.")
    ],
    keep_runs: Annotated[
        int, typer.Option(metavar="N", min=1, max=1_000_000, help="Runs that each task keeps, however old.")
    ] = 20,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count what would be removed, and remove nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Remove old records from the service's database.

    That is planning jobs with their problems and plans, and tasks' runs, log summaries and bans.
    Saved plans and unfinished jobs always stay. The database is the one that AGORA_DATABASE_URL names.
    """
    from agora_predictor import parse_duration
    from agora_service.history import pruning
    from agora_service.settings import load_settings
    from agora_service.storage.database import database_exists
    from agora_service.text.errors import quoted

    if (age_s := parse_duration(older_than)) is None:
        raise fail(f"--older-than is {quoted(older_than)}. Give days or hours, such as 90d or 12h.", EXIT_BAD_INPUT)
    if 0 < age_s < HOUR_S:  # Whoever writes 6m here most likely means months.
        raise fail(f"--older-than {quoted(older_than)} is under an hour. Write months in days: 180d.", EXIT_BAD_INPUT)
    settings = load_settings()
    if not database_exists(settings.database_url):
        raise fail("There is no database to prune. Set AGORA_DATABASE_URL as the service has it.", EXIT_BAD_INPUT)
    with _opened(settings) as database:
        removed = asdict(pruning.prune(database, time.time() - age_s, keep_runs, dry_run=dry_run))
    if as_json:
        show_json(removed | {"dry_run": dry_run})
    else:
        nouns = {key: key.removesuffix("s").replace("_", " ") for key in removed} | {"stored_plans": "cached plan"}
        counts = ", ".join(count(rows, nouns[key]) for key, rows in removed.items())
        typer.echo(printable(f"{'Would remove' if dry_run else 'Removed'} {counts} from {database.name}."))


def savings(
    days: Annotated[
        int, typer.Option(metavar="N", min=1, max=MAX_DAYS, help="Count the runs of the last N days.")
    ] = DEFAULT_DAYS,
    csv: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Also write a row for each task.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what resizing really saved, from measured runs.

    Each resized run is compared with earlier runs at the size that its author wrote. What the plans predicted is shown
    separately. The runs are in the database that AGORA_DATABASE_URL names.
    """
    from agora_service import library
    from agora_service.report.savings import render_savings, savings_csv
    from agora_service.text.files import write_whole

    measured = library.savings(days=days)
    if csv:
        write_whole(csv, savings_csv(measured))
    show_result(measured, lambda: render_savings(measured), as_json=as_json)


@contextmanager
def _opened(settings: "Settings") -> Iterator["Database"]:
    from agora_service.storage.database import open_database

    with closing(open_database(settings.database_url)) as database:
        yield database


def _sources(locations: Sequence[str], fields: dict[str, object], settings: "Settings") -> Sequence["LogSource"]:
    from agora_service.history.sources import log_source

    if locations:
        return [log_source(fields | {"location": location}) for location in locations]
    if fields:
        raise fail(f"--{next(iter(fields)).replace('_', '-')} goes with a LOCATION. Give one.", EXIT_BAD_INPUT)
    if not settings.log_sources:
        raise fail("There is nothing to read. Give a folder or a URL, or set AGORA_LOG_SOURCES.", EXIT_BAD_INPUT)
    return settings.log_sources


def _aloud(results: Iterator["Ingested"]) -> Iterator["Ingested"]:
    warned: Counter[str] = Counter()
    for result in results:
        place = f"{result.path} in {result.source}" if result.path else result.source
        if result.outcome == "added":
            note(f"Added {place} to {result.history_id}")
        elif result.reason:
            warned[result.outcome] += 1
            if warned[result.outcome] <= _MOST_WARNINGS_OF_A_KIND or not result.path:
                warn(f"Passed over {place}. {result.reason}")
        yield result
    if max(warned.values(), default=0) > _MOST_WARNINGS_OF_A_KIND:
        note("More were passed over; --json lists them all.")
    if warned["unmatched"]:
        note("Say whose logs they are with --app-name or --path, or with --dag and --task.")


def _report(results: Sequence["Ingested"], database_name: str, *, as_json: bool) -> None:
    from agora_service.history.ingest import Outcome

    counts = dict.fromkeys(get_args(Outcome), 0) | Counter(result.outcome for result in results)
    if as_json:
        show_json(counts | {"logs": [asdict(result) for result in results]})
    else:
        outcomes = ", ".join(f"{number:,} {outcome}" for outcome, number in counts.items())
        typer.echo(printable(f"Logs: {outcomes}. The history is in {database_name}."))
