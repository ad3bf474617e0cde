"""What is known about one live run of a DAG: what was planned, and what has happened."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from agora_service.dispatch.messages import Mode, Outcome
from agora_service.model import Option, Plan, Problem


@dataclass(frozen=True, slots=True)
class Admission:
    """Whether a task may start. `go` without an `option` means as written; `submit` means that its run is unknown."""

    decision: Literal["go", "wait", "submit"]
    reason: str
    option: str | None = None
    config: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Step:
    """One task's part in a plan."""

    planned: Option
    as_written: Option
    upstream: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


@dataclass(slots=True)
class AttemptRecord:
    """A task's latest try. `admission` is its leave to start; `overdraft` says that it started out of turn."""

    try_number: int
    first_asked_s: float
    last_asked_s: float
    admission: Admission | None = None
    overdraft: bool = False
    start_s: float | None = None
    end_s: float | None = None
    outcome: Outcome | None = None

    @property
    def running(self) -> bool:
        return self.start_s is not None and self.end_s is None


@dataclass(slots=True)
class Run:
    """One run. Only the `managed` tasks are ever held or resized; `steps` is None while it is being planned."""

    mode: Mode
    managed: frozenset[str]
    submitted_s: float
    last_event_s: float
    steps: Mapping[str, Step] | None = None
    plan: Plan | None = None
    no_plan_reason: str | None = None
    attempts: dict[str, AttemptRecord] = field(default_factory=dict)
    ended: set[str] = field(default_factory=set)
    """Tasks that nobody need wait for, with those that ended without ever asking to start."""


def steps_of(problem: Problem, plan: Plan) -> dict[str, Step]:
    """The steps of a one-DAG plan, by task id."""
    steps = {}
    for planned in plan.tasks:
        task = problem.tasks[planned.ref]
        options = {option.name: option for option in task.options}
        steps[task.id] = Step(
            planned=options[planned.option],
            as_written=options[task.current or planned.baseline_option or planned.option],
            upstream=tuple(ref.task for ref in task.upstream),
            after=tuple(ref.task for ref in planned.after),
        )
    return steps
