import io
import json
import threading
import zipfile
from urllib.parse import parse_qs, urlsplit

import pytest
import zstandard

from agora_airflow import event_logs
from agora_airflow.spark_defaults import default_event_log_dir
from tests.airflow_plugin.support import run_job

pytestmark = pytest.mark.usefixtures("cluster")


def events(key):
    environment = {"Event": "SparkListenerEnvironmentUpdate", "Spark Properties": {"spark.agora.key": key}}
    return [b'{"Event":"SparkListenerLogStart"}\n', json.dumps(environment).encode() + b"\n"]


def plain(folder, name, key):
    (folder / name).write_bytes(b"".join(events(key)))


def compressed(folder, name, key):
    """Spark ends a frame whenever it flushes."""
    (folder / f"{name}.zstd").write_bytes(b"".join(map(zstandard.compress, events(key))))


def rolling(folder, name, key):
    log = folder / f"eventlog_v2_{name}"
    log.mkdir()
    compressed(log, f"events_1_{name}", key)
    compressed(log, f"events_2_{name}", "")
    (log / f"appstatus_{name}").touch()


def spark(folder, write=plain, name="app-1"):
    """Leaves the job's log among other people's, which are newer."""

    def work(operator):
        write(folder, name, operator.conf["spark.agora.key"])
        write(folder, "app-2", "dag/job#another")
        (folder / "app-3.zstd").write_bytes(b"\x28\xb5\x2f\xfd damaged")

    return work


@pytest.mark.parametrize(("write", "file"), [(plain, "app-1"), (compressed, "app-1.zstd")])
def test_the_log_follows_the_outcome_as_spark_wrote_it(service, tmp_path, write, file):
    folder = {"spark.eventLog.dir": tmp_path.as_uri()}
    worker = run_job(work=spark(tmp_path, write), conf=folder)
    (_, outcome), (path, body) = service.requests[-2:]
    assert parse_qs(urlsplit(path).query) == {"dag_id": ["dag"], "task_id": ["job"], "key": [outcome["key"]]}
    assert body == (tmp_path / file).read_bytes()
    assert worker.task.conf.items() >= folder.items()


def test_a_rolling_log_in_the_configured_folder_goes_as_a_zip(service, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__AGORA__EVENT_LOG_DIR", str(tmp_path))
    run_job(work=spark(tmp_path, rolling), conf={"spark.eventLog.dir": "hdfs:///mounted/here"})
    (body,) = service.bodies("logs")
    assert zipfile.ZipFile(io.BytesIO(body)).namelist() == [f"eventlog_v2_app-1/events_{n}_app-1.zstd" for n in (1, 2)]


def test_the_folder_may_come_from_sparks_defaults(service, tmp_path, monkeypatch):
    (tmp_path / "spark-defaults.conf").write_text(f"spark.eventLog.dir  file://{tmp_path}\n")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    run_job(work=spark(tmp_path))
    assert service.bodies("logs") == [(tmp_path / "app-1").read_bytes()]


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ("spark.eventLog.dir=/logs", "/logs"),
        ("\ufeffspark.eventLog.dir = /my logs  \r\n", "/my logs"),
        ("  spark.eventLog.dir\tfile\\:///logs\n", "file:///logs"),
        ("spark.eventLog.dir /old\nspark.eventLog.dir: /new\n", "/new"),
        ("# spark.eventLog.dir /logs\nspark.eventLog.enabled true\n", "/tmp/spark-events"),
        ("spark.master local\n", None),
    ],
)
def test_sparks_defaults_are_read_as_people_write_them(tmp_path, monkeypatch, text, folder):
    (tmp_path / "spark-defaults.conf").write_bytes(text.encode())
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert default_event_log_dir(None) == folder


@pytest.mark.parametrize("fails", [False, True])
def test_an_unfinished_log_is_sent_only_for_a_failure(service, tmp_path, fails):
    write = spark(tmp_path, name="app-1.inprogress")
    run_job(work=lambda operator: (write(operator), 1 / (not fails)), conf={"spark.eventLog.dir": str(tmp_path)})
    assert len(service.bodies("logs")) == fails


def test_a_folder_in_an_object_store_is_left_to_the_service(service, said):
    assert run_job(conf={"spark.eventLog.dir": "s3://bucket/logs"}).state == "success"
    assert (service.bodies("logs"), "sees no folder" in said()) == ([], True)


def test_a_folder_that_hangs_is_given_up_after_the_tasks_own_callbacks(service, tmp_path, monkeypatch, said):
    released, order = threading.Event(), []
    monkeypatch.setenv("AIRFLOW__AGORA__UPLOAD_TIMEOUT_S", "0.05")
    monkeypatch.setattr(event_logs, "_logs_since", lambda *_: released.wait() and [])
    worker = run_job(
        conf={"spark.eventLog.dir": str(tmp_path)},
        on_success_callback=lambda _: order.append((len(service.bodies("outcomes")), "not sent" in said())),
    )
    released.set()
    assert (worker.state, order) == ("success", [(1, False)])
    assert "event log was not sent. It took more than 0.05 s" in said()
