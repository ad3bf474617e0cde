"""`agora scan`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from agora_service.cli.output import (
    EXIT_FAILED,
    AsJson,
    InFull,
    fail,
    show_result,
)


def scan(
    url: Annotated[str, typer.Argument(metavar="URL", help="The address of Airflow's web pages.")],
    output: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="The problem file to write.", readable=False)
    ] = Path("problem.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace that file, and any edits in it.")] = False,
    logs: Annotated[
        list[str] | None,
        typer.Option(metavar="LOCATION", help="A folder, bucket or History Server with event logs. May be repeated."),
    ] = None,
    match: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=DAG/TASK",
            help="The task that Spark applications of this name belong to; * is any text. May be repeated.",
        ),
    ] = None,
    take_unfinished: Annotated[
        bool, typer.Option("--take-unfinished", help="Also use logs that have no end, such as Databricks'.")
    ] = False,
    dag: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Only these DAGs, such as 'etl_*'. May be repeated.")
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option("--tag", metavar="TAG", help="Only DAGs with this tag. May be repeated.")
    ] = None,
    paused: Annotated[bool, typer.Option("--paused", help="Take paused DAGs too.")] = False,
    runs: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="How many runs of each DAG to read.")] = 70,
    timezone: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ZONE", help="A time zone that DAGs are scheduled in, as the API does not say. May be repeated."
        ),
    ] = None,
    capacity: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=N", help="What the DAGs may use at once, such as vcpus=48. May be repeated."),
    ] = None,
    platform: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Where Spark runs, such as yarn or emr. By default, as operators and logs tell."
        ),
    ] = None,
    instance_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="The workers' machine type, which few logs name.")
    ] = None,
    in_full: InFull = False,
    as_json: AsJson = False,
) -> None:
    """Write a problem file from your Airflow and its Spark logs.

    It reads Airflow's REST API, and changes nothing there.
    It logs in with AGORA_AIRFLOW_USERNAME and AGORA_AIRFLOW_PASSWORD, or with AGORA_AIRFLOW_TOKEN.
    """
    from agora_service import library
    from agora_service.report.scan import render_scan
    from agora_service.scanning.client import AirflowError
    from agora_service.settings import parse_capacity

    try:
        found = library.scan(
            url,
            out=output,
            force=force,
            logs=logs or (),
            match=match or (),
            take_unfinished=take_unfinished,
            dag=dag or (),
            tag=tag or (),
            paused=paused,
            runs=runs,
            timezone=timezone or (),
            capacity=parse_capacity(",".join(capacity or ())),
            platform=platform,
            instance_type=instance_type,
            password=typed_password(),
            progress=True,
        )
    except AirflowError as error:
        raise fail(str(error), EXIT_FAILED) from None
    # A log's path may hold bytes that are no text, which only the standard library's JSON can write.
    show_result(found.model_dump(), lambda: render_scan(found, in_full=in_full), found.warnings, as_json=as_json)
    if not found.tasks:
        raise fail("No DAG can be planned, so no file is written.", EXIT_FAILED)
    if not found.is_whole:
        raise typer.Exit(EXIT_FAILED)


def typed_password() -> str | None:
    from agora_service.scanning.client import Login

    login = Login.of()
    if login.username and not (login.password or login.token) and sys.stdin.isatty():
        return str(typer.prompt("Airflow password", hide_input=True, err=True))
    return None
