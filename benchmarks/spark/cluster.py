"""The cluster, its data and its one application, made so that a JVM starts quickly for every arm alike."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.programs import require_program
from tests.support.spark import MEMORY_PER_CORE_GB, QUICK_JVMS, SparkCluster, running_spark_cluster, spark_home

CORES = 8
"""What the worker offers, whatever the machine has."""
MEMORY_GB = CORES * MEMORY_PER_CORE_GB

QUERIES = Path(__file__).with_name("queries")
_ROLES = ("driver", "executor")
_SOURCE = Path(__file__).with_name("RunQueries.java")
# Fewer page faults, and no full collections merely because classes are being loaded.
_QUICK_START = "-XX:+UseTransparentHugePages -XX:MetaspaceSize=256m -XX:-UsePerfData"
_ONLY_WARNINGS = """\
rootLogger = warn, console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{HH:mm:ss} %p %c{1}: %m%n%ex
"""


@dataclass(frozen=True)
class Application:
    """What every run needs. It is made once, in `folder`."""

    folder: Path
    scale_factor: float

    @property
    def data(self) -> Path:
        return self.folder / f"scale-factor-{self.scale_factor:g}"

    @property
    def jar(self) -> Path:
        return self.folder / "queries.jar"

    def archive(self, role: str) -> Path:
        """The classes of a driver or an executor, ready to be mapped into memory."""
        return self.folder / f"{role}.jsa"


def prepare(folder: Path, scale_factor: float) -> Application:
    application = Application(folder.resolve(), scale_factor)
    application.folder.mkdir(parents=True, exist_ok=True)
    if not application.data.exists():
        _generate_data(application)
    if not application.jar.exists() or application.jar.stat().st_mtime < _SOURCE.stat().st_mtime:
        _compile(application)
    if not application.archive("executor").exists():
        _archive_classes(application)
    return application


@contextmanager
def running_cluster(folder: Path, application: Application) -> Iterator[SparkCluster]:
    options = {role: f"-XX:SharedArchiveFile={application.archive(role)} {_QUICK_START}" for role in _ROLES}
    with _cluster_with(folder, options) as cluster:
        yield cluster


def submit(
    cluster: SparkCluster, application: Application, queries: Sequence[Path], results: Path, conf: Mapping[str, object]
) -> None:
    """Run queries in one application, without Airflow."""
    properties = [f"--conf={name}={value}" for name, value in conf.items()]
    command = [cluster.spark_submit, "--master", cluster.master_url, "--class", _SOURCE.stem, *properties]
    _run([*command, application.jar, application.data, results, *queries], env=cluster.env)


@contextmanager
def _cluster_with(folder: Path, java_options: Mapping[str, str]) -> Iterator[SparkCluster]:
    # Every run is on one machine, so waiting for a task's best place gains nothing.
    defaults = {"spark.locality.wait": "0"}
    for role, options in java_options.items():
        # An archive is used only if the class path starts with its jars. Spark would put its conf folder first.
        defaults |= {f"spark.{role}.extraClassPath": _jars(), f"spark.{role}.defaultJavaOptions": options}
    with running_spark_cluster(folder, CORES, QUICK_JVMS, defaults) as cluster:
        Path(cluster.env["SPARK_CONF_DIR"], "log4j2.properties").write_text(_ONLY_WARNINGS)
        yield cluster


def _generate_data(application: Application) -> None:
    generator = require_program(Path(sys.executable).with_name("tpchgen-cli"))
    unfinished = application.folder / "unfinished-data"
    # Small row groups, so that a scan can be shared among executors.
    options = [f"--scale-factor={application.scale_factor}", "--row-group-bytes=2000000", "--overwrite"]
    _run([generator, "parquet", *options, f"--output-dir={unfinished}"])
    unfinished.rename(application.data)


def _compile(application: Application) -> None:
    with tempfile.TemporaryDirectory() as classes:
        _run([require_program("javac"), "-proc:none", "-cp", _jars(), "-d", classes, _SOURCE])
        _run([require_program("jar"), "--create", "--file", application.jar, "-C", classes, "."])


def _archive_classes(application: Application) -> None:
    """Run every query once, and archive the classes that this loads."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        lists = {role: folder / f"{role}.classes" for role in _ROLES}
        options = {role: f"-XX:DumpLoadedClassList={path}" for role, path in lists.items()}
        with _cluster_with(folder, options) as cluster:
            one_executor = {"spark.cores.max": 1, "spark.executor.cores": 1}
            submit(cluster, application, sorted(QUERIES.glob("*.sql")), folder / "results", one_executor)
        for role, path in lists.items():
            files = [f"-XX:SharedClassListFile={path}", f"-XX:SharedArchiveFile={application.archive(role)}"]
            _run([require_program("java"), "-Xshare:dump", *files, "-cp", _jars()])


def _jars() -> str:
    return str(spark_home() / "jars" / "*")


def _run(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    ended = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(
            f"{command[0]} exited with {ended.returncode}:\n{ended.stdout[-2000:]}{ended.stderr[-4000:]}"
        )
