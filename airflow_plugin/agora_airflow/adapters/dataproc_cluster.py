"""`DataprocCreateClusterOperator` with the tasks that use and delete its cluster."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from agora_airflow.adapters import pairing
from agora_airflow.adapters.cluster import ClusterAdapter
from agora_airflow.adapters.config import (
    SHAPE_KEYS,
    Config,
    text,
)
from agora_airflow.adapters.draft import Draft, Place
from agora_airflow.adapters.errors import RefusedError
from agora_airflow.adapters.workers import WorkerGroup
from agora_airflow.compat import Operator

_DELETE = "airflow.providers.google.cloud.operators.dataproc.DataprocDeleteClusterOperator"
_SUBMIT_JOB = "airflow.providers.google.cloud.operators.dataproc.DataprocSubmitJobOperator"
_SPARK_JOBS = ("spark_job", "pyspark_job", "spark_sql_job", "spark_r_job")
SPARK_PREFIX = "spark:"

_FEWEST_PRIMARY = 2


class DataprocClusterAdapter(ClusterAdapter):
    _platform = "dataproc"

    def leaves_cluster(self, task: Operator) -> bool:
        return True

    def _check_editable(self, draft: Draft) -> None:
        if draft["virtual_cluster_config"].value:
            raise RefusedError("The cluster is a virtual one, whose machines belong to GKE.")
        is_single = text(_cluster_properties(draft)["dataproc:dataproc.allow.zero.workers"].value).lower() == "true"
        if is_single or text(draft["cluster_config"]["cluster_type"].value).endswith(("SINGLE_NODE", "ZERO_SCALE")):
            raise RefusedError("The cluster has no primary workers.")

    def _properties(self, draft: Draft) -> Config:
        return unprefixed(_cluster_properties(draft))

    def _update_properties(self, draft: Draft, changes: Mapping[str, str]) -> None:
        _cluster_properties(draft).update({SPARK_PREFIX + key: value for key, value in changes.items()})

    def _groups(self, draft: Draft) -> list[WorkerGroup]:
        if draft["cluster_config"]["autoscaling_config"]["policy_uri"].value:
            raise RefusedError("An autoscaling policy sizes this cluster, and its limits cannot be seen from here.")
        primary, secondary = _workers(draft)
        return [
            WorkerGroup(
                primary["num_instances"],
                _FEWEST_PRIMARY,
                default=_FEWEST_PRIMARY,
                capped=[primary["min_num_instances"]],
            ),
            WorkerGroup(secondary["num_instances"], fewest=0),
        ]

    def _types(self, draft: Draft) -> list[Place]:
        primary, secondary = (workers["machine_type_uri"] for workers in _workers(draft))
        return [place for place in (primary, secondary) if place.value and primary.value]

    def _check_type_is_free(self, draft: Draft) -> None:
        for workers in _workers(draft):
            tied = [workers[name] for name in ("accelerators", "instance_flexibility_policy", "min_cpu_platform")]
            for place in (*tied, workers["disk_config"]["num_local_ssds"]):
                if place.value:
                    raise RefusedError(f"{place} goes with some machine types only.")

    def _fitted_elsewhere(self, draft: Draft) -> Collection[str]:
        yarn = [key for key in _cluster_properties(draft).mapping() if key.startswith("yarn:")]
        fitted = [key for key in yarn if "memory" in key or "allocation" in key]
        jobs = pairing.later_tasks(pairing.as_written(draft.task), _SUBMIT_JOB)
        return fitted + [f"the job of task {job.task.task_id}" for job in jobs if _may_shape_executors(job, draft)]

    def _runs_one_job(self, draft: Draft) -> bool:
        return False

    def _sees_the_end(self, draft: Draft) -> bool:
        return self._cluster_end(draft) is not None

    def _time_limits_s(self, draft: Draft) -> list[float]:
        return [seconds_in(draft["cluster_config"]["lifecycle_config"]["auto_delete_ttl"])]

    def _cluster_end(self, draft: Draft) -> str | None:
        create = pairing.as_written(draft.task)
        deletes = pairing.later_tasks(create, _DELETE)
        return pairing.deleting_task(create, [task for task in deletes if _names(task["cluster_name"], draft)])


def _workers(draft: Draft) -> tuple[Place, Place]:
    return draft["cluster_config"]["worker_config"], draft["cluster_config"]["secondary_worker_config"]


def _cluster_properties(draft: Draft) -> Place:
    return draft["cluster_config"]["software_config"]["properties"]


def unprefixed(properties: Place) -> Config:
    return {key.removeprefix(SPARK_PREFIX): value for key, value in properties.mapping().items()}


def _names(name: Place, create: Draft) -> bool:
    """Whether a place in another task names the cluster that `create` makes."""
    written = Draft(pairing.as_written(create.task))
    if pairing.is_output_of(name.value, written.task):
        return True
    is_in_region = pairing.is_same(name.draft["region"].value, written["region"].value)
    return is_in_region and pairing.is_same(name.value, written["cluster_name"].value)


def _may_shape_executors(job: Draft, create: Draft) -> bool:
    try:
        keys = {key for kind in _SPARK_JOBS for key in job["job"][kind]["properties"].mapping()}
        name = job["job"]["placement"]["cluster_name"]
        # Without a name, the job chooses its cluster by labels.
        return not SHAPE_KEYS.isdisjoint(keys) and (not name.value or _names(name, create))
    except RefusedError:
        return True


def seconds_in(duration: Place) -> float:
    """A duration may be a timedelta, a text such as 3600s, a dict or a protocol buffer."""
    value = duration.value
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str):
        return float(value.removesuffix("s"))
    return float(value.seconds if hasattr(value, "seconds") else duration["seconds"].count())
