"""`agora simulate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from agora_service.cli import flags as flag
from agora_service.cli.output import (
    EXIT_NO_PLAN,
    AsJson,
    fail,
    note,
    show_result,
)


class _Scope(StrEnum):
    RUN = "run"
    CLUSTER = "cluster"


class _When(StrEnum):
    ARRIVAL = "arrival"
    PAPER = "paper"


_Trace = Annotated[
    Path | None,
    typer.Argument(metavar="TRACE", help="An Alibaba trace or a problem file; may be gzipped.", readable=False),
]
_History = Annotated[bool, typer.Option("--history", help="Replay the runs that the service saw, in place of a file.")]
_Policy = Annotated[
    str, typer.Option(metavar="NAME", help="agora, airflow, fcfs, sjf, fair, tetris, threshold, a2c, bisa or qin2.")
]
_Seed = Annotated[int | None, typer.Option(metavar="N", help="The seed of the noise and of the search.")]
_Noise = Annotated[
    float | None,
    typer.Option(metavar="SHARE", max=10, help="One task in ten runs this much longer: 0.25 unless given; 0 for none."),
]
_NoGoal = Annotated[
    bool, typer.Option("--no-goal", help="Plan as for a tag alone: cheaper, and at most a tenth later.")
]
_GoalScope = Annotated[_Scope | None, typer.Option(help="Weigh time and cost for each DAG, or over all of them.")]
_Trigger = Annotated[
    _When, typer.Option(help="Plan on arrival, or as the paper does: every 15 minutes, or if overloaded.")
]
_Start = Annotated[
    str | None,
    typer.Option(
        "--from",
        metavar="TIME",
        help="DAGs that arrive before are left out: 25h into a trace, 3d back in the history, or 2026-03-29.",
    ),
]
_End = Annotated[
    str | None, typer.Option("--until", metavar="TIME", help="DAGs that arrive from then on are left out.")
]


def simulate(
    trace: _Trace = None,
    history: _History = False,
    policy: _Policy = "agora",
    seed: _Seed = None,
    capacity: flag.Capacity = None,
    noise: _Noise = None,
    goal: flag.Goal = None,
    weight: flag.Weight = None,
    no_goal: _NoGoal = False,
    goal_scope: _GoalScope = None,
    trigger: _Trigger = _When.ARRIVAL,
    node: flag.Node = None,
    startup: flag.Startup = None,
    start: _Start = None,
    end: _End = None,
    report: flag.ReportFile = None,
    as_json: AsJson = False,
) -> None:
    """Replay arriving DAGs under a policy, beside Airflow's order. Every figure is simulated.

    The capacity is the traced cluster's share for batch DAGs, the problem file's, or AGORA_CAPACITY.
    """
    from agora_service import library
    from agora_service.report.simulation import render_simulation, simulation_page
    from agora_service.simulation.comparison import NothingFitsError
    from agora_service.text.files import write_whole
    from agora_service.version import installed_version

    flag.check_outputs(trace, report=report)
    try:
        simulation = library.simulate(
            trace,
            history=history,
            policy=policy,
            noise=noise,
            no_goal=no_goal,
            goal_scope=goal_scope.value if goal_scope else None,
            trigger=trigger.value,
            node=flag.read_node(node),
            startup_s=flag.read_startup_s(startup),
            from_=start,
            until=end,
            progress=True,
            **flag.keywords(weight=weight, goal=goal, seed=seed, capacity=capacity),
        )
    except NothingFitsError as error:
        raise fail(str(error), EXIT_NO_PLAN) from None
    show_result(simulation, lambda: render_simulation(simulation), simulation.warnings, as_json=as_json)
    if report:
        write_whole(report, simulation_page(simulation, f"AGORA {installed_version()}"))
        note(f"Wrote {report}")
