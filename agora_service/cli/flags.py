"""The flags that several commands share, and their reading."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from agora_service.cli.output import EXIT_BAD_INPUT, fail

ProblemFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="A problem in YAML or JSON, or a WfFormat, PSPLIB or MMLIB file.", readable=False
    ),
]
Weight = Annotated[
    float | None,
    typer.Option(metavar="W", help="How much time counts against cost: from 0, the cheapest plan, to 1, the fastest."),
]
Confidence = Annotated[
    str | None,
    typer.Option(metavar="P", help="The chance with which each DAG is to meet its deadline: 98% unless the file says."),
]
TimeLimit = Annotated[float | None, typer.Option(metavar="S", help="Seconds to search for.")]
Solver = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="agora; one to compare it with, such as cpsat; or a learned one: spear, bisa or qin2."
    ),
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="The seed of the search.")]
Capacity = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=N", help="What tasks may hold at once, such as vcpus=48. May be repeated."),
]
WarmStart = Annotated[
    Path | None,
    typer.Option(metavar="PLAN.json", help="Start from this plan, and change it only for a real gain.", readable=False),
]
Start = Annotated[
    str | None,
    typer.Option("--from", metavar="TIME", help="Plan the runs due from then, such as 2026-03-29 or 'today 18:00'."),
]
End = Annotated[
    str | None,
    typer.Option("--until", metavar="TIME", help="Plan the runs due before then, such as 06:00, or 12h after --from."),
]

_LONGEST_STARTUP_S = 3600

Node = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=N",
        help="What one node has, for a2c and threshold: vcpus=16 unless given, or a traced machine's. May be repeated.",
    ),
]
Startup = Annotated[
    str | None, typer.Option(metavar="TIME", help="How long a new node takes to start: 2m unless given.")
]


class GoalWord(StrEnum):
    COST = "cost"
    BALANCED = "balanced"
    RUNTIME = "runtime"


Goal = Annotated[GoalWord | None, typer.Option(help="In place of --weight: cost is 0, balanced 0.5 and runtime 1.")]


ReportFile = Annotated[
    Path | None, typer.Option(metavar="OUT.html", help="Also write a report that opens offline.", readable=False)
]


def keywords(
    *, goal: GoalWord | None = None, capacity: list[str] | None = None, warm_start: Path | None = None, **others: object
) -> dict[str, Any]:
    """The flags that win over a problem's settings, as the library takes them. A mistake is named by its flag."""
    from agora_service.model import Problem
    from agora_service.problems.files import load_plan
    from agora_service.problems.overrides import override
    from agora_service.settings import parse_capacity

    limits = {name: amount for text in capacity or () for name, amount in parse_capacity(text).items()}
    given = {"goal": goal and goal.value, "capacity": limits, "warm_start": warm_start and load_plan(warm_start)}
    override(Problem(()), as_flags=True, **given, **others)
    return {name: value for name, value in (given | others).items() if value is not None}


def check_outputs(problem: Path | None, warm_start: Path | None = None, **outputs: Path | None) -> None:
    """Refuse now what would fail after the search, or would overwrite an input. `outputs` go by their flags."""
    from agora_service.model import ProblemError
    from agora_service.text.files import check_writable

    inputs = {"the problem": problem, "the warm start": warm_start}
    taken = {os.path.realpath(path): role for role, path in inputs.items() if path}
    for flag, path in outputs.items():
        if path is None:
            continue
        if problem and os.path.isdir(problem):  # noqa: PTH112 - Path.is_dir raises where it may not look
            raise ProblemError(f"--{flag} is for one problem, but {problem} is a folder. Name one of its files.")
        if role := taken.get(os.path.realpath(path)):
            raise ProblemError(f"--{flag} {path} would overwrite {role}. Choose another path.")
        check_writable(path)
        taken[os.path.realpath(path)] = f"the file of --{flag}"


def read_node(node: list[str] | None) -> dict[str, float]:
    from agora_service.model import ProblemError
    from agora_service.settings import parse_capacity

    size: dict[str, float] = {}
    for text in node or ():
        try:
            size |= parse_capacity(text)
        except ProblemError:
            raise fail(f"Cannot read --node {text!r}. Write it as in vcpus=16,memory_gb=64.", EXIT_BAD_INPUT) from None
    return size


def read_startup_s(startup: str | None) -> float | None:
    from agora_predictor import parse_duration

    if startup is None:
        return None
    seconds = parse_duration(f"{startup}s" if startup.isdigit() else startup)
    if seconds is None or seconds > _LONGEST_STARTUP_S:
        raise fail(f"--startup is {startup!r}. Give a time of at most an hour, such as 90s or 5m.", EXIT_BAD_INPUT)
    return seconds
