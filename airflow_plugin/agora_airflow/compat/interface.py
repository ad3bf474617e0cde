"""What `airflow2` and `airflow3` each provide, and what they share."""

from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from typing import Any, NamedTuple, Protocol, TypeAlias

# These are other classes in each version, with no common base.
Context: TypeAlias = Any
Dag: TypeAlias = Any
Operator: TypeAlias = Any
Hook: TypeAlias = Callable[[Context], object]

TaskStates: TypeAlias = list[tuple[str, int, "str | None"]]
"""Each task instance's id, map index and state."""

RESUME_METHOD = "agora_resume"
"""Where a held task resumes. Airflow stores it with the task, so it must outlast an upgrade."""

FAILED_DEFERRAL = "__fail__"
"""The resume method of a task whose trigger timed out or crashed."""


class Pool(NamedTuple):
    slots: int
    """-1 is no limit."""
    counts_deferred: bool


class Airflow(Protocol):
    BaseHook: Any
    BaseOperator: Any
    BaseSensorOperator: Any
    MappedOperator: Any
    RUNS_SHARE_ACTIVE_TASKS: bool
    """Whether `max_active_tasks` is for all of a DAG's runs together."""
    COUNTS_DEFERRED_INSTANCES: bool
    """Whether a deferred task counts against `max_active_tis_per_dag`."""

    def private_names(self) -> Mapping[str, bool]:
        """The private names that only this version uses, and whether each is there."""

    def calls_hook(self, operator_class: type[Any]) -> bool:
        """Whether the pre-execute hook is sure to run, and before anything else of the operator's."""

    def run_hook(self, hook: Hook, context: Context) -> None:
        """Call a hook as Airflow would: it may be a generator of asset metadata."""

    def resume_method(self, context: Context) -> str | None:
        """The method at which a deferred task is resuming, or None when it is starting."""

    def deferral(self, trigger: Any, method_name: str, timeout: timedelta) -> BaseException:
        """The exception that defers a task."""

    def end_hold(self, context: Context) -> BaseException | None:
        """Have a task that is back from a hold start afresh, or return the exception that brings it back to do so."""

    def was_rescheduled(self, context: Context) -> bool:
        """Whether `end_hold` has brought this try back."""

    def restart_clock(self, context: Context) -> None:
        """Keep the time up to now from counting against the task's `execution_timeout`."""

    def task_states(self, dag_id: str, run_id: str) -> TaskStates:
        """Empty for a run that does not exist. Works in a task and, through `sync_to_async`, in a trigger."""

    def triggerer_is_alive(self, timeout_s: float) -> bool | None:
        """None when there is no way to tell."""

    def pools(self, names: Collection[str]) -> Mapping[str, Pool]:
        """Those of them that a task can read."""

    def watch_log(self, on_line: Callable[[str], None]) -> Callable[[], None]:
        """Pass on what the operator and its hooks log, until the returned function is called."""

    def load_dags(self, folder: str) -> tuple[list[Dag], Mapping[str, str]]:
        """For a command: the DAGs in a folder, with policies applied, and the import errors by file."""

    def act_as_command(self) -> None:
        """Let this process read connections from the database, as Airflow's own commands do."""


def config_value(section: str, name: str, default: str = "") -> str:
    from airflow.configuration import conf

    return conf.get(section, name, fallback=default) or ""
