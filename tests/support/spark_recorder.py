"""A `spark-submit` that starts no JVM: it records its arguments, and runs for as long as a test keeps it running."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# A try's record holds its arguments. The times of that file and of its `.ended` are the job's start and end.
_SCRIPT = """#!/bin/sh
cd "$(dirname "$0")"
job="$AIRFLOW_CTX_DAG_ID $AIRFLOW_CTX_TASK_ID"
record="$job $AIRFLOW_CTX_DAG_RUN_ID $AIRFLOW_CTX_TRY_NUMBER $$"
echo "$@" > "$record.new" && mv "$record.new" "$record.submitted"
while [ -e "$job.kept" ]; do sleep 0.1; done
case "$*" in *--sleep*) sleep 0.5 ;; esac
touch "$record.ended"
case "$*" in *--fail-try=$AIRFLOW_CTX_TRY_NUMBER*) exit 1 ;; esac
"""


@dataclass(frozen=True)
class Job:
    """One call of `spark-submit`. Times are Unix times."""

    dag_id: str
    task_id: str
    run_id: str
    try_number: int
    arguments: str
    start_s: float
    end_s: float | None

    @property
    def cores(self) -> int:
        return int(re.search(r"--total-executor-cores (\d+)", self.arguments)[1])


class Recorder:
    """Put `folder` first on Airflow's PATH. A job with `--sleep` takes 0.5 s; with `--fail-try=1`, its try 1 fails."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True)
        (folder / "spark-submit").write_text(_SCRIPT)
        (folder / "spark-submit").chmod(0o755)

    def jobs(self, dag_id: str = "*", task_id: str = "*") -> list[Job]:
        """In the order in which they started."""
        records = self.folder.glob(f"{dag_id} {task_id} *.submitted")
        return sorted(map(_read_job, records), key=lambda job: job.start_s)

    def keep(self, dag_id: str, task_id: str) -> None:
        (self.folder / f"{dag_id} {task_id}.kept").touch()

    def release(self, dag_id: str, task_id: str) -> None:
        (self.folder / f"{dag_id} {task_id}.kept").unlink(missing_ok=True)

    @contextmanager
    def keeping(self, dag_id: str, task_id: str) -> Iterator[None]:
        self.keep(dag_id, task_id)
        try:
            yield
        finally:
            self.release(dag_id, task_id)


def peak_cores(jobs: Iterable[Job]) -> int:
    """The most cores that these ended jobs had asked for at one time."""
    jobs = list(jobs)
    return max(sum(other.cores for other in jobs if other.start_s <= job.start_s <= other.end_s) for job in jobs)


def _read_job(record: Path) -> Job:
    dag_id, task_id, run_id, try_number, _ = record.stem.split(" ")
    ended = record.with_suffix(".ended")
    end_s = ended.stat().st_mtime if ended.exists() else None
    return Job(dag_id, task_id, run_id, int(try_number), record.read_text(), record.stat().st_mtime, end_s)
