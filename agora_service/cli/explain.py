"""`agora frontier` and `agora explain`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from agora_service.cli import flags as flag
from agora_service.cli.control import ServiceUrl, explain_live
from agora_service.cli.output import EXIT_NO_PLAN, AsJson, InFull, show_result
from agora_service.cli.plans import LOCAL_URL, is_plan_number, named_plan

_Points = Annotated[int, typer.Option(metavar="N", min=2, max=200, help="The most plans to give.")]
_TimeLimit = Annotated[
    float | None,
    typer.Option(metavar="S", help="Seconds to search for, in all. By default, four times the file's limit."),
]

_Subject = Annotated[
    str, typer.Argument(metavar="FILE|DAG/TASK", help="A problem's file, or a task that Airflow runs with the service.")
]
_PROBLEM_SUFFIXES = (".yaml", ".yml", ".json", ".gz", ".sm", ".mm")

_Task = Annotated[
    str | None,
    typer.Argument(metavar="TASK", help="A task to explain, as TASK or DAG/TASK. By default, the whole plan."),
]
_Earlier = Annotated[
    str | None,
    typer.Option("--plan", metavar="FILE|N", help="Explain this plan file, or saved plan N, without planning again."),
]
_Dag = Annotated[str | None, typer.Option(metavar="ID", help="The DAG to explain, or the one that TASK is in.")]
_IfCapacity = Annotated[
    list[str] | None,
    typer.Option(metavar="[NAME=]N", help="Try another capacity: vcpus=512, vcpus=+50%, or 2x for every resource."),
]
_IfDeadline = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[DAG=]WHEN", help="Try another deadline: '30m earlier', 06:00, or 2h after the DAG may start."
    ),
]
_IfData = Annotated[
    str | None, typer.Option(metavar="N", help="Try another amount of input for every task: 2x, or +50%.")
]
_Replays = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=1, max=100_000, help="How many simulated runs the chances rest on: as many as the plan's."
    ),
]
_Spread = Annotated[
    int | None,
    typer.Option(
        metavar="PERCENT",
        min=0,
        max=1000,
        help="Where a runtime's range is unknown, assume that one run in ten takes this much longer. "
        "By default 25, for DAGs whose chance the plan does not state.",
    ),
]


def frontier(
    file: flag.ProblemFile,
    points: _Points = 12,
    time_limit: _TimeLimit = None,
    weight: flag.Weight = None,
    goal: flag.Goal = None,
    confidence: flag.Confidence = None,
    solver: flag.Solver = None,
    seed: flag.Seed = None,
    capacity: flag.Capacity = None,
    start: flag.Start = None,
    end: flag.End = None,
    as_json: AsJson = False,
) -> None:
    """Show the plans from cheapest to fastest.

    Each meets the deadlines and budgets, and is shown with the time that its extra cost buys.
    Ctrl-C stops the search and prints those found so far.
    """
    from agora_service import library
    from agora_service.report.frontier import render_frontier

    keywords = flag.keywords(
        weight=weight,
        goal=goal,
        confidence=confidence,
        time_limit_s=time_limit,
        solver=solver,
        seed=seed,
        capacity=capacity,
    )
    found = library.frontier(file, points=points, from_=start, until=end, progress=True, **keywords)
    show_result(found, lambda: render_frontier(found), found.warnings, as_json=as_json)
    if not found.plans:
        raise typer.Exit(EXIT_NO_PLAN)


def explain(
    file: _Subject,
    task: _Task = None,
    earlier: _Earlier = None,
    dag: _Dag = None,
    if_capacity: _IfCapacity = None,
    if_deadline: _IfDeadline = None,
    if_data: _IfData = None,
    replays: _Replays = None,
    spread: _Spread = None,
    weight: flag.Weight = None,
    goal: flag.Goal = None,
    confidence: flag.Confidence = None,
    time_limit: flag.TimeLimit = None,
    solver: flag.Solver = None,
    seed: flag.Seed = None,
    capacity: flag.Capacity = None,
    start: flag.Start = None,
    end: flag.End = None,
    url: ServiceUrl = None,
    in_full: InFull = False,
    as_json: AsJson = False,
) -> None:
    """Say why a plan, or one task's size, is as it is.

    For a plan, it shows the chain of tasks that decides the end, the resource that tasks wait for,
    and the chance of meeting each deadline.
    An --if flag plans again with that change, and shows both plans side by side.
    For a live DAG/TASK, it gives the reason that its latest decision has kept, and with --all the earlier ones.
    """
    if not (task or earlier or dag or if_capacity or if_deadline or if_data) and _names_live_task(file):
        explain_live(file, url, in_full=in_full, as_json=as_json)
        return

    from agora_service import library
    from agora_service.report.explanation import render_explanation

    keywords = flag.keywords(
        weight=weight,
        goal=goal,
        confidence=confidence,
        time_limit_s=time_limit,
        solver=solver,
        seed=seed,
        capacity=capacity,
    )
    explanation = library.explain(
        Path(file),
        task,
        plan=named_plan(earlier, url or LOCAL_URL)[0] if earlier and is_plan_number(earlier) else earlier,
        dag=dag,
        if_capacity=if_capacity or (),
        if_deadline=if_deadline or (),
        if_data=if_data,
        replays=replays,
        spread=spread,
        from_=start,
        until=end,
        progress=True,
        **keywords,
    )
    last = explanation.what_if.plan if explanation.what_if else explanation.plan
    warnings = dict.fromkeys((*explanation.plan.warnings, *last.warnings))
    show_result(explanation, lambda: render_explanation(explanation, in_full=in_full), warnings, as_json=as_json)
    if not last.tasks:
        raise typer.Exit(EXIT_NO_PLAN)


def _names_live_task(subject: str) -> bool:
    """A misspelt path is still reported as a file that is missing."""
    looks_like_path = subject.startswith(("/", ".", "~")) or subject.lower().endswith(_PROBLEM_SUFFIXES)
    return subject.count("/") == 1 and not looks_like_path and not os.path.lexists(subject)
