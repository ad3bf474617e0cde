"""Which tasks ask the service before they start, and which of those may be made to wait."""

from agora_airflow import compat
from agora_airflow.adapters import adapter_for
from agora_airflow.compat import Operator, operators

OUTCOME_OF_CALLBACK = {
    "on_success_callback": "success",
    "on_failure_callback": "failed",
    "on_retry_callback": "failed",
    "on_skipped_callback": "skipped",
}


def is_gated(task: Operator) -> bool:
    """The others are left exactly as they are."""
    return (
        not operators.is_sensor(task)
        and not task.inherits_from_empty_operator  # A callback would send it to a worker.
        and not (task.start_from_trigger or operators.argument(task, "start_from_trigger"))
        and compat.airflow().calls_hook(operators.operator_class(task))
        and operators.takes_arguments(task, {operators.HOOK, *OUTCOME_OF_CALLBACK})
    )


def may_end_cluster(task: Operator) -> bool:
    """Whether it is a sensor of the kind that sees a job flow end by itself. Unlike `ends_cluster`, safe to parse."""
    modules = (each.__module__ for each in type(task).__mro__)
    return "airflow.providers.amazon.aws.sensors.emr" in modules


def ends_cluster(task: Operator) -> bool:
    ancestors = task.get_flat_relatives(upstream=True)
    return any((adapter := adapter_for(each)) and adapter.cluster_end(each) == task.task_id for each in ancestors)


def may_be_held(task: Operator) -> bool:
    """Not while a cluster waits for the task: it would be paid for meanwhile, or might end itself for being idle."""
    if task.is_teardown or (task.is_setup and not _leaves_cluster(task)):
        return False
    ancestors = task.get_flat_relative_ids(upstream=True)
    return not any(_cluster_lives(task.dag.get_task(task_id), ancestors) for task_id in ancestors)


def _leaves_cluster(task: Operator) -> bool:
    adapter = adapter_for(task)
    return adapter is not None and adapter.leaves_cluster(task)


def _cluster_lives(creator: Operator, ended: set[str]) -> bool:
    adapter = adapter_for(creator)
    return adapter is not None and adapter.leaves_cluster(creator) and adapter.cluster_end(creator) not in ended
