"""The command that turns event logs into a ranking of jobs, with changes of their settings: `advise`."""

from pathlib import Path
from typing import Annotated

import typer

from agora_service.cli.flags import ReportFile, check_outputs
from agora_service.cli.output import AsJson, InFull, note, show_result


def advise(
    locations: Annotated[
        list[str],
        typer.Argument(metavar="LOCATION", help="Spark event logs, folders, buckets or Spark History Servers' URLs."),
    ],
    max_slowdown: Annotated[
        float, typer.Option(metavar="PERCENT", min=0, max=1000, help="How much longer a smaller cluster may take.")
    ] = 10,
    platform: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Where Spark runs, such as yarn or emr. By default, as the logs tell."),
    ] = None,
    instance_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="The workers' machine type, which few logs name.")
    ] = None,
    prices: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A price list. By default, AGORA_PRICES or the built-in one.", readable=False
        ),
    ] = None,
    core_hour_price: Annotated[
        float | None, typer.Option(metavar="USD", help="Turns a fixed cluster's core-hours into money.")
    ] = None,
    pin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="What stays as it is, such as executor_memory or partitions. May be repeated."
        ),
    ] = None,
    change_file_count: Annotated[
        bool, typer.Option("--change-file-count", help="Change partitions even if the job then writes other files.")
    ] = False,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=256, help="How many processes read. By default, up to one for each core."),
    ] = None,
    reread: Annotated[bool, typer.Option("--reread", help="Also read the logs that were read before.")] = False,
    report: ReportFile = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Also write a row for each job.", readable=False)
    ] = None,
    in_full: InFull = False,
    as_json: AsJson = False,
) -> None:
    """Rank Spark jobs by what could be saved, from their event logs.

    Each change comes with its evidence, its predicted effect, and lines to paste. Several logs of one job give better
    advice than one. Other sizing settings are read from AGORA_SIZING.
    """
    from agora_service import library
    from agora_service.report.advice import advice_csv, advice_page, render_advice
    from agora_service.text.files import write_whole
    from agora_service.version import installed_version

    check_outputs(None, report=report, csv=csv)
    flags = {"core_hour_price": core_hour_price, "pinned": pin or None, "change_file_count": change_file_count or None}
    advice = library.advise(
        locations,
        max_slowdown=max_slowdown,
        platform=platform,
        instance_type=instance_type,
        prices=prices,
        sizing={key: value for key, value in flags.items() if value is not None},
        workers=workers,
        reread=reread,
        progress=True,
    )
    show_result(advice, lambda: render_advice(advice, in_full=in_full), as_json=as_json)
    if csv:
        write_whole(csv, advice_csv(advice.jobs))
        note(f"Wrote {csv}")
    if report:
        write_whole(report, advice_page(advice, f"AGORA {installed_version()}"))
        note(f"Wrote {report}")
