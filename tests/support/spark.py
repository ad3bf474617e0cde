"""A real standalone Spark cluster, one master and one worker, that listens on loopback only."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.processes import LOOPBACK, answers, free_port, running_process
from tests.support.programs import SPARK_BIN, require_program

MEMORY_PER_CORE_GB = 2


@dataclass(frozen=True)
class SparkCluster:
    """`env` is a whole environment, with `spark-submit` on its PATH. Under it, jobs log to `event_log_dir`."""

    master_url: str
    spark_submit: Path
    env: dict[str, str]
    event_log_dir: Path


@contextmanager
def running_spark_cluster(
    folder: Path, cores: int = 2, env: Mapping[str, str] | None = None, defaults: Mapping[str, str] | None = None
) -> Iterator[SparkCluster]:
    """Start a cluster that keeps all its files in `folder`, and yield once its worker has registered.

    `defaults` are further properties for every job.
    """
    require_program("java")
    port, status_port = free_port(), free_port()
    cluster = configure(folder.resolve(), f"spark://{LOOPBACK}:{port}", env or {}, defaults or {})
    status_url = f"http://{LOOPBACK}:{status_port}/json/"
    master = _daemon(cluster, "master.Master", f"--port {port} --webui-port {status_port}")
    size = f"--cores {cores} --memory {cores * MEMORY_PER_CORE_GB}g"
    worker = _daemon(cluster, "worker.Worker", f"--webui-port {free_port()} {size} {cluster.master_url}")
    with running_process(master, folder / "spark-master.log", cluster.env, cwd=folder) as master_process:
        master_process.wait_until(lambda: answers(status_url))
        with running_process(worker, folder / "spark-worker.log", cluster.env, cwd=folder) as worker_process:
            worker_process.wait_until(lambda: _alive_workers(status_url))
            yield cluster


def configure(folder: Path, master_url: str, extra_env: Mapping[str, str], defaults: Mapping[str, str]) -> SparkCluster:
    """Write the settings, and start nothing."""
    python = require_program(SPARK_BIN / "python")
    home = spark_home()
    conf_dir, event_log_dir = folder / "conf", folder / "event-logs"
    event_log_dir.mkdir(parents=True, exist_ok=True)
    write_defaults(conf_dir, _defaults(folder, event_log_dir) | dict(defaults))
    env = os.environ | {
        "PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "PYSPARK_PYTHON": str(python),
        "SPARK_HOME": str(home),
        "SPARK_CONF_DIR": str(conf_dir),
        "SPARK_LOCAL_DIRS": str(folder / "scratch"),
        "SPARK_WORKER_DIR": str(folder / "work"),
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_LOCAL_HOSTNAME": LOOPBACK,
        "AWS_EC2_METADATA_DISABLED": "true",
        **extra_env,
    }
    return SparkCluster(master_url, home / "bin" / "spark-submit", env, event_log_dir)


def spark_home() -> Path:
    python = require_program(SPARK_BIN / "python")
    ask = "import sysconfig; print(sysconfig.get_path('purelib'))"
    return Path(subprocess.check_output([python, "-c", ask], text=True).strip()) / "pyspark"


def write_defaults(conf_dir: Path, properties: Mapping[str, str]) -> None:
    conf_dir.mkdir(parents=True, exist_ok=True)
    (conf_dir / "spark-defaults.conf").write_text("".join(f"{name} {value}\n" for name, value in properties.items()))


def _defaults(folder: Path, event_log_dir: Path) -> dict[str, str]:
    return {
        "spark.master.rest.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": event_log_dir.as_uri(),
        "spark.sql.warehouse.dir": (folder / "warehouse").as_uri(),
    }


def _daemon(cluster: SparkCluster, class_name: str, arguments: str) -> list[str | Path]:
    # The pyspark package has no start-master.sh or start-worker.sh.
    spark_class = cluster.spark_submit.with_name("spark-class")
    return [spark_class, f"org.apache.spark.deploy.{class_name}", "--host", LOOPBACK, *arguments.split()]


def _alive_workers(status_url: str) -> int:
    return int(httpx.get(status_url, timeout=30, trust_env=False).json()["aliveworkers"])
