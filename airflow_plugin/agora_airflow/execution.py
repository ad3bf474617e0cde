"""Follows a task while it runs in this process: sends its heartbeats, and keeps what its outcome will need."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from agora_airflow import compat
from agora_airflow.adapters import adapter_for
from agora_airflow.client import Attempt, Client
from agora_airflow.compat import Context, running_task
from agora_airflow.log import tolerated
from agora_airflow.marker import Marker
from agora_airflow.out_of_memory import MemoryWatch

_executions: dict[Attempt, "Execution"] = {}


class Execution:
    def __init__(self, context: Context, client: Client, marker: Marker) -> None:
        task = running_task(context)
        self.attempt = Attempt.of(context["ti"])
        self.client = client
        self.marker = marker
        self.memory = MemoryWatch()
        adapter = adapter_for(task)
        self.event_log_dir = adapter.event_log_dir(task) if adapter else None
        self._is_job = adapter is not None
        self._stopped = threading.Event()
        self._stop_watching: Callable[[], None] | None = None

    @staticmethod
    def find(context: Context) -> "Execution | None":
        """None outside the process that ran the task, as in the DAG processor."""
        return _executions.get(Attempt.of(context["ti"]))

    @property
    def running_s(self) -> float | None:
        return None if self.marker.started_s is None else max(0.0, time.time() - self.marker.started_s)

    def start(self) -> None:
        if earlier := _executions.get(self.attempt):  # `dag.test()` resumes a task in the same process.
            earlier.stop()
        _executions[self.attempt] = self
        threading.Thread(target=self._keep_beating, name="agora-heartbeat", daemon=True).start()
        if self._is_job:
            with tolerated("running out of memory may go unnoticed"):
                self._stop_watching = compat.airflow().watch_log(self.memory.read_line)

    def stop(self) -> None:
        self._stopped.set()
        stop_watching, self._stop_watching = self._stop_watching, None
        if stop_watching:
            stop_watching()

    def beat(self) -> None:
        # Silent, and with no call to Airflow: the task's own code may fork, or be using the same channel.
        with suppress(Exception):
            self.client.beat(self.attempt, running_s=self.running_s or 0.0, config=self.marker.config)

    def _keep_beating(self) -> None:
        while not self._stopped.wait(self.marker.heartbeat_s):
            self.beat()
