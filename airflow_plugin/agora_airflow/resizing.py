"""Gives an admitted task its planned size, unless that is unsafe, and says in its log what was done and why."""

from collections.abc import Mapping

from agora_airflow.adapters import RefusedError, adapter_for
from agora_airflow.client import Admission
from agora_airflow.compat import Context, Operator, running_task
from agora_airflow.log import task_log, tolerated
from agora_airflow.memory import cuts_memory


def is_last_try(context: Context) -> bool:
    return bool(context["ti"].try_number > context["ti"].max_tries)


def take_option(context: Context, admission: Admission) -> bool:
    """Whether the task now runs on the admission's option."""
    if admission.option is None:
        task_log.info("AGORA: this task runs as written, since %s.", admission.reason)
        return False
    with tolerated(f"this task runs as written, and not on option {admission.option!r}"):
        _refuse_risks(context, admission.config)
        changes = resize(running_task(context), admission.config)
        task_log.info("AGORA: the plan gives this task option %r, %s.", admission.option, admission.reason)
        for change in changes:  # Airflow's rendered fields do not show them.
            task_log.info("AGORA: %s", change)
        return True
    return False


def resize(task: Operator, config: Mapping[str, object]) -> list[str]:
    if not config:
        return []
    if (adapter := adapter_for(task)) is None:
        raise RefusedError(f"{type(task).__name__} cannot be resized.")
    return adapter.apply(task, config)


def _refuse_risks(context: Context, config: Mapping[str, object]) -> None:
    """The service keeps these rules too. They are kept here as well because it may be of any version."""
    task = running_task(context)
    if not config or (adapter := adapter_for(task)) is None:
        return
    if context["ti"].try_number > 1:
        raise RefusedError("A retry uses its author's settings.")
    tiers, written = adapter.tiers(task), adapter.read(task)
    before, after = ({**tiers.get(str(size.get("tier")), {}), **size} for size in (written, config))
    if is_last_try(context) and cuts_memory(before, after):
        raise RefusedError(
            "It has less memory per core, and no retry would follow a failure. Set retries to 1 or more."
        )
