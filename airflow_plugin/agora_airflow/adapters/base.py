"""What every adapter offers."""

from collections.abc import Mapping

from agora_airflow.compat import Operator

Config = Mapping[str, object]


class RefusedError(ValueError):
    """A size cannot be applied safely. The message is a sentence for the task's log."""


class Adapter:
    """Every method but `apply` and `tag` also takes a mapped task, or one whose templates are not rendered yet."""

    def read(self, task: Operator) -> dict[str, str]:
        """The task's size as a config, without the values that are not known yet."""
        return {}

    def apply(self, task: Operator, config: Config) -> list[str]:
        """Make every change and describe each one, or raise `RefusedError` and make none."""
        raise RefusedError("It has no size of its own.")

    def tag(self, task: Operator, key: str) -> bool:
        """Give the job `spark.agora.key`, if that can be done safely, and say whether it was."""
        return False

    def resizable(self, task: Operator) -> bool:
        return True

    def platform(self, task: Operator) -> str | None:
        return None

    def tiers(self, task: Operator) -> dict[str, dict[str, str]]:
        """The only sizes that the task can take, by name. Empty if it can take any."""
        return {}

    def pinned(self, task: Operator) -> list[str]:
        """Sizing's pins for what cannot be changed on this task."""
        return []

    def cluster_end(self, task: Operator) -> str | None:
        """On a task that creates a cluster, the id of the task with which the cluster ends."""
        return None

    def event_log_dir(self, task: Operator) -> str | None:
        return None
