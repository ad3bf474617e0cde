"""The `[agora]` section of Airflow's configuration, the connection that completes it, and which DAGs take part."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agora_airflow import compat
from agora_airflow.compat import Dag

APPLY, OBSERVE, OFF = "apply", "observe", "off"
APPLY_TAG, OBSERVE_TAG, OFF_TAG = "agora", "agora:observe", "agora:off"
PATTERN_SETTINGS = ("include_dags", "observe_dags", "exclude_dags")
DEFAULT_CONN_ID = "agora_default"

_LONGEST_S = 7 * 86400


@dataclass(frozen=True)
class Settings:
    url: str = ""
    api_token: str = field(default="", repr=False)
    mode: str = APPLY
    max_hold_s: float = 3600
    max_outage_s: float = 30
    request_timeout_s: float = 3
    # Airflow ends a task's process 20 s after its success.
    upload_timeout_s: float = 10
    event_log_dir: str = ""
    outbox_dir: str = ""
    memory_metrics: bool = True
    max_rescue_wait_s: float = 600

    def mode_for(self, dag: Dag) -> str:
        """The more careful of the installation's mode and the DAG's."""
        return min(self.mode, mode_of_dag(dag), key=(OFF, OBSERVE, APPLY).index)


def mode_of_dag(dag: Dag) -> str:
    return enrolment(dag.dag_id, dag.tags or ())


def enrolment(dag_id: str, tags: Iterable[str]) -> str:
    """The most careful of what its tags and the patterns say. It asks nobody, so it is safe while parsing."""
    names = set(tags)
    included, observed, excluded = (any(fnmatchcase(dag_id, each) for each in patterns(of)) for of in PATTERN_SETTINGS)
    if excluded or OFF_TAG in names:
        return OFF
    return OBSERVE if observed or OBSERVE_TAG in names else APPLY if included or APPLY_TAG in names else OFF


def patterns(setting: str) -> list[str]:
    return _text(setting).replace(",", " ").split()


def load_settings() -> Settings:
    """This may ask the database or a secrets backend, so it is never called while parsing."""
    mode = _text("mode").lower() or APPLY
    if mode not in (APPLY, OBSERVE, OFF):
        raise ValueError(f"[agora] mode is {mode!r}. Set it to apply, observe or off.")
    if mode == OFF:
        return Settings(mode=OFF)
    url, token = _text("url"), _text("api_token")
    if not (url and token) and (connection := _find_connection()):
        stored = settings_of(connection)
        url, token = url or stored.url, token or stored.api_token
    return Settings(
        url=url,
        api_token=_checked_token(token),
        mode=mode,
        max_hold_s=_seconds("max_hold_s", Settings.max_hold_s),
        max_outage_s=_seconds("max_outage_s", Settings.max_outage_s),
        request_timeout_s=_seconds("request_timeout_s", Settings.request_timeout_s),
        upload_timeout_s=_seconds("upload_timeout_s", Settings.upload_timeout_s),
        event_log_dir=_text("event_log_dir"),
        outbox_dir=_outbox_dir(),
        memory_metrics=_switch("memory_metrics", Settings.memory_metrics),
        max_rescue_wait_s=_seconds("max_rescue_wait_s", Settings.max_rescue_wait_s),
    )


def settings_of(connection: Any) -> Settings:
    """A connection's host is a whole URL, or goes with its port and schema. Its password is the token."""
    url = (connection.host or "").strip().rstrip("/")
    if url and "://" not in url:
        url = f"{connection.schema or 'http'}://{url}"
    if url and connection.port and (parts := urlsplit(url)).port is None:
        url = parts._replace(netloc=f"{parts.netloc}:{connection.port}").geturl()
    return Settings(url=url, api_token=_checked_token((connection.password or "").strip()))


def _find_connection() -> Any:
    if not (conn_id := _text("conn_id", DEFAULT_CONN_ID)):
        return None
    try:
        return compat.airflow().BaseHook.get_connection(conn_id)
    except Exception as error:
        if conn_id == DEFAULT_CONN_ID:  # It need not exist.
            return None
        raise ValueError(f"[agora] conn_id is {conn_id!r}, which cannot be read ({error}). Create it.") from None


def _outbox_dir() -> str:
    from airflow.configuration import AIRFLOW_HOME

    # A relative one must not depend on where a task happens to run.
    return str(Path(AIRFLOW_HOME, _text("outbox_dir")).absolute())


def _checked_token(token: str) -> str:
    # The HTTP library's own complaint would quote the token in the task's log.
    if not (token.isascii() and token.isprintable()):
        raise ValueError("AGORA's token holds a line break or a character beyond ASCII. Copy it again.")
    return token


def _text(name: str, default: str = "") -> str:
    return compat.config_value("agora", name, default).strip()


def _switch(name: str, default: bool) -> bool:
    text = _text(name) or str(default)
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):  # Airflow's own spellings.
        raise ValueError(f"[agora] {name} is {text!r}. Set it to True or False.")
    return text.lower() in ("true", "t", "1")


def _seconds(name: str, default: float) -> float:
    text = _text(name)
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _LONGEST_S:
        raise ValueError(
            f"[agora] {name} is {text!r}. Set it to a number of seconds up to a week, such as {default:g}."
        )
    return seconds
