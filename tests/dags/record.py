"""`make demo-logs`: runs the example jobs, and saves the demo's event logs."""

import json
import tempfile
from pathlib import Path

import zstandard

from tests.dags.anonymize import anonymize
from tests.dags.pipeline import DEMO, JOBS, run_job
from tests.support.programs import ROOT
from tests.support.spark import running_spark_cluster

EXECUTORS = 2
SCALE = 100
PARTITIONS = {"index": 64, "sentiment": 32, "airline_delay": 48, "recommendation": 12}


def arguments_of(job: str) -> list[str]:
    return [f"--scale={SCALE}", f"--partitions={PARTITIONS[job]}"]


def record(folder: Path) -> dict[str, str]:
    """Return each job's anonymized event log."""
    paths = {ROOT: "/opt/agora", folder: "/srv/spark"}
    logs = {}
    with running_spark_cluster(folder, cores=EXECUTORS) as cluster:
        for job in JOBS:
            run = run_job(cluster, job, folder / "data", EXECUTORS, *arguments_of(job))
            logs[job] = anonymize(run.event_log.read_text(), paths)
            print(f"{job} took {runtime_s(logs[job])} s", flush=True)
    return logs


def save(logs: dict[str, str]) -> None:
    for job, log in logs.items():
        (DEMO / "logs" / f"{job}.zstd").write_bytes(zstandard.compress(log.encode(), level=19))


def runtime_s(log: str) -> float:
    times = {event["Event"]: event.get("Timestamp") for event in map(json.loads, log.splitlines())}
    return round((times["SparkListenerApplicationEnd"] - times["SparkListenerApplicationStart"]) / 1000, 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        save(record(Path(name).resolve()))
