"""The cluster policy that puts the gate on the tasks of enrolled DAGs. It does no I/O, and never raises.

Airflow imports this module while it is still starting, so the rest of the plugin is imported later.
"""

import logging
from functools import cache

from airflow.policies import hookimpl

from agora_airflow import compat
from agora_airflow.compat import RESUME_METHOD, Context, Dag, Operator
from agora_airflow.settings import OFF, mode_of_dag

_log = logging.getLogger(__name__)


# Last, so that the gate wraps the hooks and keeps the callbacks that other policies set.
@hookimpl(trylast=True)
def task_policy(task: Operator) -> None:
    for step in (_hide_params, _gate, _follow_sensor):
        try:
            step(task)
        except Exception as error:
            _log.warning("AGORA leaves task %r as written. %s", task.task_id, error)


@hookimpl(trylast=True)
def dag_policy(dag: Dag) -> None:
    try:
        _follow_runs(dag)
    except Exception as error:
        _log.warning("AGORA may not hear when runs of DAG %r end. %s", dag.dag_id, error)


@cache
def _prepare_airflow() -> bool:
    if reason := compat.unsupported_reason():
        _log.warning("AGORA is off: %s.", reason)
        return False
    # On the class, so that a held task can still resume after its DAG has lost the tag.
    setattr(compat.airflow().BaseOperator, RESUME_METHOD, _resume)
    return True


def _resume(task: Operator, context: Context, event: object = None) -> object:
    """Where a held task comes back to. The gate has already run again by then."""
    return task.execute(context=context)


def _hide_params(task: Operator) -> None:
    """Also without the tag: taking that away is how a DAG's owner turns AGORA off."""
    if not any("agora" in (owner.params or ()) for owner in (task, task.dag)):
        return
    from agora_airflow.adapters import forwards_params
    from agora_airflow.reporting import HideParams

    name = "on_execute_callback"
    if forwards_params(task) and compat.takes_arguments(task, {name}):
        own = [each for each in compat.callbacks(task, name) if not isinstance(each, HideParams)]
        compat.set_argument(task, name, [*own, HideParams()])


def _gate(task: Operator) -> None:
    if not _is_managed(task.dag):
        return
    from agora_airflow.gate import Gate
    from agora_airflow.reporting import ReportOutcome, UploadLog
    from agora_airflow.submission import Declared
    from agora_airflow.tasks import OUTCOME_OF_CALLBACK, is_gated

    if not is_gated(task) or isinstance(own_hook := compat.argument(task, compat.HOOK), Gate):
        return
    gate = Gate(Declared.by(task), own_hook)
    for name, outcome in OUTCOME_OF_CALLBACK.items():
        own = compat.callbacks(task, name)
        compat.set_argument(task, name, [ReportOutcome(outcome), *own, UploadLog(outcome)])
    compat.set_argument(task, compat.HOOK, gate)


def _follow_sensor(task: Operator) -> None:
    if not _is_managed(task.dag):
        return
    from agora_airflow.adapters import may_end_cluster
    from agora_airflow.reporting import ReportClusterEnd
    from agora_airflow.tasks import OUTCOME_OF_CALLBACK

    for name, outcome in OUTCOME_OF_CALLBACK.items() if may_end_cluster(task) else ():
        own = [each for each in compat.callbacks(task, name) if not isinstance(each, ReportClusterEnd)]
        compat.set_argument(task, name, [ReportClusterEnd(outcome), *own])


def _follow_runs(dag: Dag) -> None:
    if not _is_managed(dag):
        return
    from agora_airflow.reporting import OUTCOME_OF_RUN_CALLBACK, ReportRunEnd

    for name, outcome in OUTCOME_OF_RUN_CALLBACK.items():
        own = [each for each in compat.callbacks(dag, name) if not isinstance(each, ReportRunEnd)]
        setattr(dag, name, [ReportRunEnd.of(dag, outcome), *own])
        setattr(dag, f"has_{name}", True)  # All that the scheduler sees of it.


def _is_managed(dag: Dag) -> bool:
    return _prepare_airflow() and mode_of_dag(dag) != OFF
