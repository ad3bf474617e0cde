"""`SparkSubmitOperator` and `SparkSqlOperator`, which take executors of a cluster that is already there."""

import re
from collections.abc import Mapping
from pathlib import Path

from agora_airflow.adapters.base import Adapter
from agora_airflow.adapters.command_line import FLAGS
from agora_airflow.adapters.config import Config, spark_only
from agora_airflow.adapters.draft import Draft, Place
from agora_airflow.adapters.errors import RefusedError
from agora_airflow.adapters.spark_properties import planned_properties
from agora_airflow.compat import Operator

_PLATFORMS_BY_MASTER = {"yarn": "yarn", "spark": "standalone", "k8s": "kubernetes"}


class SparkSubmitAdapter(Adapter):
    def _settings(self, draft: Draft) -> Config:
        flags = {key: place.value for key, place in _flags_in_use(draft).items()}
        return {**_properties_in_file(draft["properties_file"].value), **self._conf(draft), **flags}

    def _check_editable(self, draft: Draft) -> None:
        if draft["_hook"].value is not None:
            raise RefusedError("The operator has already made its hook, which would not see a change.")

    def _plan(self, draft: Draft, asked: Mapping[str, str], written: Config) -> dict[str, str]:
        return planned_properties(spark_only(asked), written, maybe_standalone=True)

    def _write(self, draft: Draft, changes: Mapping[str, str]) -> None:
        self._update_conf(draft, changes)
        for key, place in _flags_in_use(draft).items():
            if key in changes:
                place.set(changes[key])

    def _conf(self, draft: Draft) -> Config:
        return draft["conf"].mapping()

    def _update_conf(self, draft: Draft, changes: Mapping[str, str]) -> None:
        draft["conf"].update(changes)


class SparkSqlAdapter(SparkSubmitAdapter):
    def platform(self, task: Operator) -> str | None:
        master = self._ask(task, lambda draft: str(draft["_master"].value), "")
        return _PLATFORMS_BY_MASTER.get(master.partition(":")[0])

    def _conf(self, draft: Draft) -> Config:
        conf = draft["_conf"]
        if conf.value and isinstance(conf.value, str):
            return {key: value for key, _, value in (pair.partition("=") for pair in conf.value.split(","))}
        return conf.mapping()

    def _update_conf(self, draft: Draft, changes: Mapping[str, str]) -> None:
        conf = {**self._conf(draft), **changes}
        # Older providers take only the string, in which a value cannot hold a comma.
        as_text = isinstance(draft["_conf"].value, str) and not any("," in value for value in changes.values())
        draft["_conf"].set(",".join(f"{key}={value}" for key, value in conf.items()) if as_text else conf)


def _flags_in_use(draft: Draft) -> dict[str, Place]:
    """`--num-executors` comes from `_num_executors`, and so on."""
    places = {key: draft[flag[1:].replace("-", "_")] for flag, key in FLAGS.items()}
    return {key: place for key, place in places.items() if place.value}


def _properties_in_file(path: object) -> dict[str, str]:
    try:
        lines = Path(str(path)).read_text(encoding="utf-8", errors="replace") if path else ""
    except (OSError, ValueError):
        return {}  # A template, or a file that only another worker has.
    return dict(re.findall(r"^[ \t]*(spark\.[^\s=:]+)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", lines, re.MULTILINE))
