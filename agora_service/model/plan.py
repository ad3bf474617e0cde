"""A plan: each task's option and start, with the totals beside the baseline's."""

from collections.abc import Callable, Mapping
from typing import ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from agora_service.model.problem import Option, TaskRef, TimeMeasure, Window
from agora_service.model.quantities import Weight

Status = Literal["optimal", "feasible", "infeasible", "unknown"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Result(BaseModel):
    """An answer that prints as its command shows it. `model_dump_json()` gives what `--json` prints."""

    _views: ClassVar[dict[str, Callable[["Result"], str]]] = {}

    @staticmethod
    def show_with(as_text: Callable[["Result"], str], as_html: Callable[["Result"], str]) -> None:
        """The views belong to a higher layer, which hands them in."""
        Result._views.update(text=as_text, html=as_html)

    def __repr__(self) -> str:
        return self._shown_as("text") or super().__repr__()

    def __str__(self) -> str:
        return repr(self)

    def _repr_html_(self) -> str | None:
        return self._shown_as("html")

    def _shown_as(self, form: str) -> str | None:
        return self._views[form](self) if self._views else None


class Totals(_Frozen):
    """What a whole schedule is predicted to take and cost."""

    makespan_s: float
    mean_completion_s: float
    cost: float

    def time_s(self, measure: TimeMeasure) -> float:
        return self.makespan_s if measure == "makespan" else self.mean_completion_s


class PlannedTask(_Frozen):
    """How and when one task runs."""

    dag: str
    task: str
    option: str
    config: Mapping[str, object] = Field(default_factory=dict, description="The option's settings, ready to apply.")
    start_s: float
    end_s: float
    cost: float
    demand: Mapping[str, float] = Field(default_factory=dict, description="What it holds while it runs.")
    after: tuple[TaskRef, ...] = Field(
        default=(), description="Tasks to wait for besides its upstreams, so that capacity holds at any real durations."
    )
    baseline_option: str | None = Field(default=None, description="The option that it runs on in the baseline.")
    baseline_start_s: float | None = Field(default=None, description="When it starts in the baseline.")

    @property
    def ref(self) -> TaskRef:
        return TaskRef(self.dag, self.task)


class PlannedRun(_Frozen):
    """When one run of a DAG is predicted to end. Its `id` is the `dag` of its tasks."""

    id: str
    release_s: float
    deadline_s: float | None = None
    end_s: float
    baseline_end_s: float
    chance: float | None = Field(
        default=None,
        description="Of ending by its deadline or, with none, by its latest end. None if no runtime is in doubt.",
    )
    confidence: float | None = Field(default=None, description="The chance that was asked for, where it has one.")
    buffer_s: float = Field(default=0.0, description="With that confidence, it ends no more than this after `end_s`.")


class Change(_Frozen):
    """A task that takes another option than today's, in every run of its DAG."""

    task: str
    before: Option
    after: Option


class PlannedDag(_Frozen):
    """A DAG as it is written: one run, or if it recurs, all that are due in the window."""

    id: str
    structure: str = Field(description="A fingerprint of its task ids and edges.")
    runs: tuple[PlannedRun, ...] = Field(min_length=1)
    changes: tuple[Change, ...] = ()


class Plan(_Frozen, Result):
    """The answer to a problem. An `infeasible` or `unknown` one has a `reason` in place of tasks and totals."""

    version: Literal[1] = 1
    status: Status
    reason: str | None = None
    makespan_s: float | None = None
    mean_completion_s: float | None = None
    cost: float | None = None
    cost_unit: str = "USD"
    weight: Weight | None = Field(default=None, description="The weight of time in its objective.")
    objective: float | None = Field(default=None, description="Weighted change from the reference; lower is better.")
    lower_bound: float | None = Field(default=None, description="No plan has a lower objective than this.")
    solver: str = "agora"
    solve_time_s: float = 0.0
    warnings: tuple[str, ...] = ()
    baseline: Totals | None = None
    capacity: Mapping[str, float] = Field(default_factory=dict, description="The limits that it was made for.")
    window: Window | None = Field(default=None, description="For recurring DAGs. Second 0 is its start.")
    dags: tuple[PlannedDag, ...] = Field(default=(), fail_fast=True)
    tasks: tuple[PlannedTask, ...] = Field(default=(), fail_fast=True, description="In start order.")

    @property
    def totals(self) -> Totals:
        """All zero if there are no tasks."""
        return Totals(
            makespan_s=self.makespan_s or 0.0, mean_completion_s=self.mean_completion_s or 0.0, cost=self.cost or 0.0
        )

    def time_s(self, measure: TimeMeasure) -> float:
        return self.totals.time_s(measure)

    def chances(self) -> dict[str, float]:
        """By the id of each run that has one."""
        return {run.id: run.chance for dag in self.dags for run in dag.runs if run.chance is not None}

    def dag_ends_s(self) -> dict[str, float]:
        ends_s: dict[str, float] = {}
        for task in self.tasks:
            ends_s[task.dag] = max(ends_s.get(task.dag, 0.0), task.end_s)
        return ends_s
