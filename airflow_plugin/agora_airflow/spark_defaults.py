"""Reads the folder of event logs from the defaults that spark-submit would use on this worker."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from agora_airflow.compat import Operator

_FILE_NAME = "spark-defaults.conf"
_PROPERTY = re.compile(r"^[ \t]*(spark\.eventLog\.\w+)[ \t]*[=: \t][ \t]*(.*?)[ \t]*$", re.MULTILINE)
_SPARKS_OWN_DEFAULT = "/tmp/spark-events"


def default_event_log_dir(task: Operator) -> str | None:
    if (file := next((file for file in _candidates(task) if file.is_file()), None)) is None:
        return None
    properties: dict[str, str] = dict(_PROPERTY.findall(file.read_text("utf-8-sig", errors="replace")))
    if folder := properties.get("spark.eventLog.dir"):
        return re.sub(r"\\(.)", r"\1", folder)  # Java writes a colon as \:
    return _SPARKS_OWN_DEFAULT if properties.get("spark.eventLog.enabled", "").lower() == "true" else None


def _candidates(task: Operator) -> Iterator[Path]:
    if isinstance(own := getattr(task, "properties_file", None), str):
        yield Path(own)
    if folder := os.environ.get("SPARK_CONF_DIR"):
        yield Path(folder, _FILE_NAME)
    if home := os.environ.get("SPARK_HOME"):
        yield Path(home, "conf", _FILE_NAME)
    if program := shutil.which("spark-submit"):
        yield Path(program).resolve().parent.parent / "conf" / _FILE_NAME
