"""Makes Spark's JVMs start quickly. A short job spends most of its time loading classes, so they are archived."""

import fcntl
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import run_quietly
from tests.support.programs import SPARK_BIN, require_program
from tests.support.spark import SparkCluster, configure, running_spark_cluster, spark_home, write_defaults

# For short jobs. Long ones would be slower.
_QUICK_JVMS = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
# Fewer page faults, and no full collections merely because classes are being loaded.
_QUICK_START = "-XX:+UseTransparentHugePages -XX:MetaspaceSize=256m -XX:-UsePerfData"
_TYPICAL_JOB = Path(__file__).with_name("typical_job.py")


@contextmanager
def running_quick_cluster(folder: Path, cores: int, archive: Path | None = None) -> Iterator[SparkCluster]:
    """`archive` is one that `archive_classes` has made; by default, a typical job's."""
    options = _options_to_use(archive or _typical_archive())
    with running_spark_cluster(folder, cores, _env(options), _properties(options)) as cluster:
        yield cluster


def quick_env(conf_dir: Path) -> dict[str, str]:
    """The same for a cluster that something else starts."""
    options = _options_to_use(_typical_archive())
    write_defaults(conf_dir, _properties(options))
    return _env(options) | {"SPARK_CONF_DIR": str(conf_dir)}


def archive_classes(archive: Path, job: Callable[[Path], Sequence[str | Path]]) -> None:
    """Archive the classes that a job loads, unless that has been done with this Java and this Spark.

    `job` takes a temporary folder, and gives the arguments of `spark-submit`.
    """
    # A JVM would silently ignore an archive that was made with others.
    used = (require_program("java"), spark_home() / "jars")
    versions = str([(str(path.resolve()), path.stat().st_mtime) for path in used])
    with archive.with_suffix(".made-with").open("a+") as record, tempfile.TemporaryDirectory() as temporary:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        if record.read() == versions and archive.exists():
            return
        folder = Path(temporary)
        # Here one JVM is both the driver and the executor, so its archive serves either.
        spark = configure(folder, "local[1]", _QUICK_JVMS, _properties(f'"-XX:ArchiveClassesAtExit={archive}"'))
        run_quietly([spark.spark_submit, "--master", spark.master_url, *job(folder)], spark.env)
        record.truncate(0)
        record.write(versions)


def spark_jars() -> str:
    return str(spark_home() / "jars" / "*")


def _typical_archive() -> Path:
    archive = SPARK_BIN.parent / "classes.jsa"
    archive_classes(archive, lambda folder: [_TYPICAL_JOB, folder / "table"])
    return archive


def _options_to_use(archive: Path) -> str:
    return f'"-XX:SharedArchiveFile={archive}" {_QUICK_START}'


def _properties(java_options: str) -> dict[str, str]:
    # Every run is on one machine, so waiting for a task's best place gains nothing.
    properties = {"spark.locality.wait": "0"}
    for role in ("driver", "executor"):
        # An archive is used only if the class path starts with its jars. Spark would put its conf folder first.
        properties |= {f"spark.{role}.extraClassPath": spark_jars(), f"spark.{role}.defaultJavaOptions": java_options}
    return properties


def _env(java_options: str) -> dict[str, str]:
    return _QUICK_JVMS | {"SPARK_DAEMON_CLASSPATH": spark_jars(), "SPARK_DAEMON_JAVA_OPTS": java_options}
