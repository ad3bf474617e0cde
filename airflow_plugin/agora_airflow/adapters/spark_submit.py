"""Resizes a `SparkSubmitOperator`."""

from collections.abc import Mapping

from agora_airflow.adapters.base import Adapter
from agora_airflow.adapters.spark_properties import CORES, INSTANCES, TOTAL_CORES, planned_properties
from agora_airflow.compat import Operator

# These attributes become spark-submit's flags, which beat `conf`.
FLAG_ATTRIBUTES = {
    INSTANCES: "_num_executors",
    CORES: "_executor_cores",
    TOTAL_CORES: "_total_executor_cores",
    "spark.executor.memory": "_executor_memory",
    "spark.driver.memory": "_driver_memory",
}


class SparkSubmitAdapter(Adapter):
    def read(self, task: Operator) -> dict[str, object]:
        """The Spark properties that the operator would submit."""
        flags = {name: getattr(task, attribute) for name, attribute in FLAG_ATTRIBUTES.items()}
        return {**(task.conf or {}), **{name: value for name, value in flags.items() if value}}

    def apply(self, task: Operator, config: Mapping[str, object]) -> list[str]:
        written = self.read(task)
        planned = planned_properties(config, written)
        task.conf = {**(task.conf or {}), **planned}  # A new dict: other tasks may share the old one.
        for name, attribute in FLAG_ATTRIBUTES.items():
            if name in planned and getattr(task, attribute):
                setattr(task, attribute, planned[name])
        return [
            f"{name} is {value} (was {written.get(name, 'not set')})"
            for name, value in sorted(planned.items())
            if value != str(written.get(name))
        ]
