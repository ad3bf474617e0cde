"""The cluster, its data and its one application, made so that a JVM starts quickly for every arm alike."""

import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import run_quietly
from tests.support.programs import require_program
from tests.support.quick_spark import archive_classes, running_quick_cluster, spark_jars
from tests.support.spark import MEMORY_PER_CORE_GB, SparkCluster

CORES = 8
"""What the worker offers, whatever the machine has."""
MEMORY_GB = CORES * MEMORY_PER_CORE_GB

QUERIES = Path(__file__).with_name("queries")
_SOURCE = Path(__file__).with_name("RunQueries.java")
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

    @property
    def archive(self) -> Path:
        """The classes that its queries load, ready to be mapped into memory."""
        return self.folder / "classes.jsa"


def prepare(folder: Path, scale_factor: float) -> Application:
    application = Application(folder.resolve(), scale_factor)
    application.folder.mkdir(parents=True, exist_ok=True)
    if not application.data.exists():
        _generate_data(application)
    if not application.jar.exists() or application.jar.stat().st_mtime < _SOURCE.stat().st_mtime:
        _compile(application)
    queries = sorted(QUERIES.glob("*.sql"))
    archive_classes(application.archive, lambda scratch: _arguments(application, queries, scratch / "results"))
    return application


@contextmanager
def running_cluster(folder: Path, application: Application) -> Iterator[SparkCluster]:
    with running_quick_cluster(folder, CORES, application.archive) as cluster:
        Path(cluster.env["SPARK_CONF_DIR"], "log4j2.properties").write_text(_ONLY_WARNINGS)
        yield cluster


def submit(
    cluster: SparkCluster, application: Application, queries: Sequence[Path], results: Path, conf: Mapping[str, object]
) -> None:
    """Run queries in one application, without Airflow."""
    properties = [f"--conf={name}={value}" for name, value in conf.items()]
    command = [cluster.spark_submit, "--master", cluster.master_url, *properties]
    run_quietly([*command, *_arguments(application, queries, results)], env=cluster.env)


def _arguments(application: Application, queries: Sequence[Path], results: Path) -> list[str | Path]:
    return ["--class", _SOURCE.stem, application.jar, application.data, results, *queries]


def _generate_data(application: Application) -> None:
    generator = require_program(Path(sys.executable).with_name("tpchgen-cli"))
    unfinished = application.folder / "unfinished-data"
    # Small row groups, so that a scan can be shared among executors.
    options = [f"--scale-factor={application.scale_factor}", "--row-group-bytes=2000000", "--overwrite"]
    run_quietly([generator, "parquet", *options, f"--output-dir={unfinished}"])
    unfinished.rename(application.data)


def _compile(application: Application) -> None:
    with tempfile.TemporaryDirectory() as classes:
        run_quietly([require_program("javac"), "-proc:none", "-cp", spark_jars(), "-d", classes, _SOURCE])
        run_quietly([require_program("jar"), "--create", "--file", application.jar, "-C", classes, "."])
