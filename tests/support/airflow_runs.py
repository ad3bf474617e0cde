"""What an Airflow has run, read from its database and log folder: the same in 2 and 3, and no work for its servers."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psycopg

from tests.support.processes import Process

# Generous, since CI machines are shared. A passing test never waits this long.
TIMEOUT_S = 300

RUN = "run-1"
ENDED = ("success", "failed", "skipped", "upstream_failed")

T = TypeVar("T")


@dataclass(frozen=True)
class Runs:
    """A mapped task's instances go by names such as `load[0]`."""

    connection: psycopg.Connection
    home: Path
    scheduler: Process

    def query(self, statement: str, *values: object) -> list[tuple]:
        return self.connection.execute(statement, values).fetchall()

    def run_states(self, dag_id: str) -> dict[str, str]:
        return dict(self.query("SELECT run_id, state FROM dag_run WHERE dag_id = %s ORDER BY id", dag_id))

    def task_states(self, dag_id: str, run_id: str = RUN) -> dict[str, str | None]:
        statement = "SELECT task_id, map_index, state FROM task_instance WHERE dag_id = %s AND run_id = %s"
        rows = self.query(statement, dag_id, run_id)
        return {task_id if index < 0 else f"{task_id}[{index}]": state for task_id, index, state in rows}

    def wait_until(self, ready: Callable[[], T | None], timeout_s: float = TIMEOUT_S) -> T:
        try:
            return self.scheduler.wait_until(ready, timeout_s)
        except TimeoutError as error:
            waiting = "SELECT dag_id, run_id, task_id, state FROM task_instance WHERE state <> ALL(%s)"
            error.add_note(f"Tasks that had not ended: {self.query(waiting, list(ENDED))}")
            raise

    def wait_for_task(self, dag_id: str, task_id: str, state: str, run_id: str = RUN) -> None:
        """Wait until a task is in this state. It is an error if a try ends in another."""

        def reached() -> str | None:
            found = self.task_states(dag_id, run_id).get(task_id)
            return found if found in (state, "up_for_retry", *ENDED) else None

        found = self.wait_until(reached)
        assert found == state, f"{dag_id}.{task_id} is {found}:\n{self.task_log(dag_id, task_id, run_id)[-8000:]}"

    def wait_for_run(self, dag_id: str, run_id: str = RUN, timeout_s: float = TIMEOUT_S) -> str:
        """Return the state in which the run ends."""
        self.wait_until(lambda: self.run_states(dag_id).get(run_id) in ENDED, timeout_s)
        return self.run_states(dag_id)[run_id]

    def task_log(self, dag_id: str, task_id: str, run_id: str = RUN) -> str:
        """The messages of every try, as plain text."""
        name, _, index = task_id.removesuffix("]").partition("[")
        folder = self.home / "logs" / f"dag_id={dag_id}" / f"run_id={run_id}" / f"task_id={name}"
        logs = sorted(folder.glob(f"map_index={index}/attempt=*.log" if index else "attempt=*.log"))
        return "\n".join(_message(line) for log in logs for line in log.read_text().splitlines())


def _message(line: str) -> str:
    """Airflow 3 logs JSON."""
    try:
        record = json.loads(line)
        return f"{record['event']} {record.get('error_detail', '')}".rstrip()
    except (ValueError, KeyError, TypeError):
        return line
