"""The commands that read event logs and run histories: `inspect`, `predict` and `backtest`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from agora_service.cli.output import AsJson, show_result, warn
from agora_service.model.quantities import HOUR_S
from agora_service.text.wording import count, printable

if TYPE_CHECKING:
    from rich.table import Table

    from agora_predictor import Cluster, EventLog, Prediction
    from agora_service.analysis.backtest import BacktestScore

# Text, because a Path would fold the two slashes of a URL into one.
_LogPath = Annotated[
    str, typer.Argument(metavar="LOG", help="A Spark event log's path or URL: a file, rolling directory or archive.")
]

_MAX_COUNT = 100_000
_MAX_GB = 10**9


def inspect(log: _LogPath, as_json: AsJson = False) -> None:
    """Show what a Spark event log says about its run."""
    from agora_predictor import read_event_log

    summary = read_event_log(log)
    facts = {
        "spark_version": summary.spark_version,
        "duration_s": summary.duration_s,
        "completed_stages": summary.completed_stages,
        "successful_tasks": summary.successful_tasks,
        "peak_executors": summary.peak_executors,
        "complete": summary.complete,
        "executor_cores": summary.executor.cores,
        "executor_memory_gb": round(summary.executor.heap_mb / 1024, 3),
        "app_id": summary.app_id,
        "app_name": summary.app_name,
        "started_at": summary.started_at and summary.started_at.isoformat(timespec="seconds"),
        "failed": summary.failed,
        "failed_stages": summary.failed_stages,
        "unsuccessful_tasks": summary.unsuccessful_tasks,
        "unreadable_lines": summary.unreadable_lines,
        "dynamic_allocation": summary.dynamic_allocation,
        "input_gb": round(summary.input_bytes / 2**30, 3),
        "spilled_gb": round(summary.disk_spilled_bytes / 2**30, 3),
        "gc_share": round(summary.gc_share, 3),
        "peak_heap_gb": _gb(summary.peak_heap_mb),
        "peak_outside_heap_gb": _gb(summary.peak_outside_heap_mb),
        "peak_driver_heap_gb": _gb(summary.peak_driver_heap_mb),
        "executors": summary.cluster.workers,
        "scales": summary.scales,
        "core_seconds": round(summary.core_seconds, 1),
        "memory_gb_seconds": round(summary.memory_mb_seconds / 1024, 1),
        "waiting_s": summary.waiting_s,
        "missing_tasks": summary.missing_tasks,
        "out_of_memory": summary.out_of_memory,
        "memory_failure": summary.memory_failure,
        "partitions": summary.partitions,
        "partitions_decide_files": summary.partitions_decide_files,
        "depends_on_partitioning": summary.depends_on_partitioning,
        "files_read": summary.files_read,
        "shuffle_disk_gb": round(summary.shuffle_disk_bytes / 2**30, 3),
        "held": [
            {"at_s": at_s, "executors": executors, "cores": cores, "memory_gb": round(memory_mb / 1024, 3)}
            for at_s, executors, cores, memory_mb in summary.held
        ],
    }
    show_result(facts, lambda: _facts_table(summary), summary.warnings, as_json=as_json)


def predict(
    logs: Annotated[list[str], typer.Argument(metavar="LOG", help="One or more Spark event logs of the same job.")],
    executors: Annotated[
        str | None,
        typer.Option(metavar="4,8,16", help="Executor counts. By default, a quarter to four times the logged count."),
    ] = None,
    executor_cores: Annotated[
        int | None,
        typer.Option(min=1, max=_MAX_COUNT, metavar="N", help="Cores of each executor. By default, as logged."),
    ] = None,
    executor_memory_gb: Annotated[
        float | None,
        typer.Option(max=_MAX_GB, metavar="GB", help="Heap of each executor. By default, as much a core as logged."),
    ] = None,
    input_gb: Annotated[
        float | None,
        typer.Option(max=_MAX_GB, metavar="GB", help="The size of the input to predict for. By default, as logged."),
    ] = None,
    predictor: Annotated[
        str, typer.Option(metavar="NAME", help="agora, linear, ernest, qin2 or a plugged-in one.")
    ] = "agora",
    as_json: AsJson = False,
) -> None:
    """Predict a Spark job's runtime at other sizes, from its logs."""
    from agora_service.analysis.predict import predict_from_logs

    rows, logged = predict_from_logs(
        logs,
        executors=None if executors is None else _parse_counts(executors),
        executor_cores=executor_cores,
        executor_memory_gb=executor_memory_gb,
        input_gb=input_gb,
        predictor=predictor,
        warn=warn,
    )
    is_unchanged = executor_cores in (None, logged.cores_per_worker) and not (executor_memory_gb or input_gb)
    document = {"predictions": [{"executors": cluster.workers, **asdict(each)} for cluster, each in rows]}
    show_result(document, lambda: _predictions_table(rows, logged.workers if is_unchanged else None), as_json=as_json)


def backtest(
    history: Annotated[
        list[str], typer.Argument(metavar="HISTORY", help="CSV files of past runs, or Spark event logs.")
    ],
    predictor: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another one to test, such as qin2. May be repeated.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure the predictor's error on your own past runs.

    It is shown beside that of two simpler models: linear scaling, and Ernest.
    """
    from agora_service.analysis import backtest as testing
    from agora_service.history.files import jobs_in_logs, jobs_in_rows, read_histories

    rows, logs = read_histories(history)
    for warning in rows.warnings:
        warn(warning)
    results = testing.backtest([*jobs_in_rows(rows), *jobs_in_logs(logs)], predictor or ())
    if all(result.test != "unseen_size" for result in results):
        warn("No job has run on two sizes, so this says nothing about resizing.")
    show_result({"results": [asdict(result) for result in results]}, lambda: _scores_table(results), as_json=as_json)


def _gb(size_mb: int | None) -> float | None:
    return size_mb and round(size_mb / 1024, 3)


def _facts_table(log: "EventLog") -> "Table":
    from rich.table import Table

    table = Table(box=None, show_header=False, pad_edge=False)
    platform = ", ".join(filter(None, (log.vendor, log.cluster_manager, log.instance_type)))
    missing = f", and {log.missing_tasks:,} whose events were dropped" if log.missing_tasks else ""
    table.add_row("Application", printable(", ".join(filter(None, (log.app_name, log.app_id))) or "unknown"))
    table.add_row("Started", f"{log.started_at:%Y-%m-%d %H:%M:%S} UTC" if log.started_at else "unknown")
    table.add_row("Spark version", printable(log.spark_version or "unknown"))
    table.add_row("Platform", printable(platform or "unknown"))
    table.add_row("Duration", f"{log.duration_s:,.1f} s" if log.complete else f"at least {log.observed_s:,.1f} s")
    table.add_row("Waiting for executors", f"{log.waiting_s:,.1f} s")
    table.add_row("Complete", "yes" if log.complete else "no")
    table.add_row("Failed", "yes" if log.failed else "no")
    table.add_row("Out of memory", ", ".join(filter(None, ("yes" if log.out_of_memory else "no", log.memory_failure))))
    table.add_row("Completed stages", f"{log.completed_stages:,}")
    table.add_row("Successful tasks", f"{log.successful_tasks:,}{missing}")
    table.add_row("Peak executors", f"{log.peak_executors:,}" + (", dynamic" if log.scales else ""))
    table.add_row("Worked on", count(log.cluster.workers, "executor"))
    table.add_row("Each executor", f"{log.executor.cores} vCPU, {log.executor.heap_mb / 1024:.1f} GB heap")
    table.add_row("Held", f"{log.core_seconds:,.0f} core-seconds, {log.memory_mb_seconds / 1024:,.0f} GB-seconds")
    table.add_row("Peak heap use", f"{log.peak_heap_mb / 1024:.1f} GB" if log.peak_heap_mb else "not logged")
    table.add_row("Input", f"{log.input_bytes / 2**30:,.2f} GB")
    table.add_row("Spilled to disk", f"{log.disk_spilled_bytes / 2**30:,.2f} GB")
    table.add_row("Shuffle and spill", f"{log.shuffle_disk_bytes / 2**30:,.2f} GB")
    table.add_row("Garbage collection", f"{log.gc_share:.1%} of task time")
    return table


def _parse_counts(text: str) -> list[int]:
    try:
        counts = [int(word) for word in text.replace(",", " ").split()]
    except ValueError:
        counts = []
    if not counts or not all(1 <= count <= _MAX_COUNT for count in counts):
        raise typer.BadParameter(
            f"{text!r}. Give whole numbers from 1 to {_MAX_COUNT}, as in 4,8,16.", param_hint="--executors"
        )
    return counts


def _predictions_table(rows: "list[tuple[Cluster, Prediction]]", logged_executors: int | None) -> "Table":
    from rich.table import Column, Table

    headings = ("Executors", "Predicted runtime", "10 to 90%", "Core-hours", "")
    table = Table(*(Column(heading, justify="right") for heading in headings), box=None, pad_edge=False)
    for cluster, prediction in rows:
        table.add_row(
            f"{cluster.workers:,}",
            f"{prediction.runtime_s:,.1f} s",
            f"{prediction.low_s:,.1f} to {prediction.high_s:,.1f} s",
            f"{cluster.cores * prediction.runtime_s / HOUR_S:,.3f}",
            "as logged" if cluster.workers == logged_executors else "",
        )
    return table


def _scores_table(results: "list[BacktestScore]") -> "Table":
    from rich.table import Column, Table

    figures = ("Jobs", "Runs", "Median error", "Mean error", "Inside 10 to 90%")
    table = Table("Test", "Predictor", *(Column(name, justify="right") for name in figures), box=None, pad_edge=False)
    for result in results:
        table.add_row(
            result.test.replace("_", " ").capitalize(),
            printable(result.predictor),
            f"{result.jobs:,}",
            f"{result.runs:,}",
            f"{result.median_error:.1%}",
            f"{result.mean_error:.1%}",
            f"{result.coverage:.0%}",
        )
    return table
