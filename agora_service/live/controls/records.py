"""Controls, the sizes that they hold tasks to, and the record of who changed them."""

from datetime import datetime
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from agora_service.dispatch import ControlMode, PreparedRun
from agora_service.dispatch.messages import SentConfig
from agora_service.history.ids import history_id_of
from agora_service.model import Option, ProblemError, TaskRef
from agora_service.model.goals import Goal
from agora_service.model.quantities import Name
from agora_service.sizing.size import size_keys_of

SizeRole = Literal["pinned", "approved", "waiting"]
StepBack = Literal["previous", "written"]

LONGEST_NAME = 100
AS_WRITTEN = "as written"
"""In place of a size's name."""


class Scope(NamedTuple):
    """A task; without one, a DAG; and without that, everything."""

    dag: str | None = None
    task: str | None = None

    @classmethod
    def of(cls, dag: str | None, task: str | None) -> "Scope":
        """From what a person gave. A name that is missing or empty must not come to mean more than was meant."""
        if "" in (dag, task) or (task and not dag):
            raise ProblemError("A name is missing. Give a DAG and a task, a DAG alone, or neither for everything.")
        return cls(dag, task)

    @property
    def outwards(self) -> list["Scope"]:
        """Itself and those that it is in, the nearest first."""
        return list(dict.fromkeys((self, Scope(self.dag), Scope())))

    @property
    def kind(self) -> Literal["task", "dag", "everything"]:
        return "task" if self.task else "dag" if self.dag else "everything"

    @property
    def name(self) -> str:
        return self.history_id if self.task else self.dag or "everything"

    @property
    def ref(self) -> TaskRef:
        if not (self.dag and self.task):
            raise ProblemError("This is about one task's size, so name both its DAG and the task.")
        return TaskRef(self.dag, self.task)

    @property
    def history_id(self) -> str:
        return history_id_of(self.ref)


class Actor(NamedTuple):
    """Everyone shares one token, so `name` is their own word. `origin` is what the service saw for itself."""

    name: str | None
    origin: str


class Scoped(BaseModel):
    dag: str | None = Field(default=None, description="Null for everything.")
    task: str | None = Field(default=None, description="Null for a whole DAG.")

    @property
    def scope(self) -> Scope:
        return Scope(self.dag, self.task)


class ControlRequest(BaseModel):
    """It replaces the control that was set there. What it leaves out comes from a wider control."""

    model_config = ConfigDict(extra="forbid")

    mode: ControlMode | None = None
    size: Name | None = Field(
        default=None, description=f"To pin a task: an option's name, or '{AS_WRITTEN}'. By default, its size now."
    )
    config: SentConfig | None = Field(default=None, description="In place of `size`: the settings to change.")
    goal: Goal | None = Field(default=None, description="It overrides the DAG's params, as `deadline` does.")
    deadline: str | None = Field(default=None, max_length=200, description="As in `06:30 Europe/Berlin` or `2h`.")

    @property
    def is_empty(self) -> bool:
        return not (self.mode or self.goal or self.deadline)


class Control(Scoped):
    """What is set for one task, one DAG or everything."""

    mode: ControlMode | None = None
    goal: Goal | None = None
    deadline: str | None = None
    set_by: str
    set_at: datetime


class Change(Scoped):
    """Who changed what, and when."""

    at: datetime
    by: str = Field(description="The name that they gave, or else the origin.")
    origin: str = Field(description="A page, HTTP or the command line, and the address or the account.")
    action: Literal["set", "clear", "approve", "reject", "undo", "ban", "unban"]
    detail: str


class KeptSize(BaseModel):
    """An option with all that dispatch needs of it, since a later run may not have it on offer."""

    option: Option
    written: dict[str, str] = Field(description="The size that its config changes.")
    needs_retry: bool = Field(description="Whether it could fail where the written size does not.")

    @classmethod
    def of(cls, prepared: PreparedRun, task_id: str, option: Option) -> Self | None:
        """None for the size as written."""
        traits = prepared.traits_of(task_id)
        if option is prepared.option(task_id) and (
            not traits.is_stated or option.config.items() <= traits.written.items()
        ):
            return None
        return cls(option=option, written=size_keys_of(traits.written), needs_retry=traits.needs_retry_for(option.name))


def name_of(size: KeptSize | None) -> str:
    return size.option.name if size else AS_WRITTEN


class Approval(BaseModel):
    """A size that waits for a person. Its figures are predictions, for one run of one instance."""

    dag: str
    task: str
    size: str
    config: dict[str, object]
    present_size: str
    since: datetime
    runtime_s: float
    present_runtime_s: float
    cost: float | None
    saving: float | None = Field(description="Against the present size. Below 0, it buys time.")
    cost_unit: str
    evidence: str
    risk: str

    @property
    def history_id(self) -> str:
        return Scope(self.dag, self.task).history_id


class WaitingSize(BaseModel):
    approval: Approval
    kept: KeptSize | None


class ControlState(Scoped):
    """What holds for a task, a DAG or everything."""

    mode: ControlMode
    source: Literal["task", "dag", "everything", "default"] = Field(description="Whose control gives the mode.")
    set_by: str | None
    set_at: datetime | None
    size: str | None = Field(description="What a task is pinned to, or what is approved for it.")
    config: dict[str, object]
    goal: Goal | None
    deadline: str | None
    own: Control | None = Field(description="What is set exactly here.")
    is_known: bool = Field(description="Whether Airflow has submitted a run with it. If not, check the name.")
    overruled: str | None = Field(default=None, description="Why the task runs as written all the same.")
    controls: list[Control] = Field(description="All that are set here or within.")


class Changes(BaseModel):
    changes: list[Change] = Field(description="Newest first.")


class Approvals(BaseModel):
    approvals: list[Approval] = Field(description="The largest saving first.")
