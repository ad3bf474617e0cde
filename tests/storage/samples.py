"""Logs and runs to store."""

import tempfile
from pathlib import Path

from agora_predictor import read_event_log
from agora_service.storage.run_records import ReportedRun
from tests.predictor.event_logs import encode, event, four_waves, moment

DAY_S = 86_400


def log_events(app_id="app-1", name="nightly.index", *, attempt=None, executors=2, failed=False):
    """A run of 100 s, which starts on 14 November 2023."""
    events = four_waves(executors)
    events[2] = event("ApplicationStart", Timestamp=moment(0), App_ID=app_id, App_Name=name, App_Attempt_ID=attempt)
    events[-1] |= {"ExitCode": int(failed)}
    return events


def log_bytes(*arguments, **keywords):
    return encode(log_events(*arguments, **keywords))


def summary_of(events):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log").write_bytes(encode(events))
        return read_event_log(Path(folder, "log"))


def run(runtime_s=600, **fields):
    size = {} if "executors" in fields else {"nodes": 4, "instance_type": "m5.xlarge"}
    return ReportedRun(runtime_s=runtime_s, **size | fields)


def problem(*tasks, dag="nightly"):
    return {"solver": {"time_limit_s": 0.2}, "dags": [{"id": dag, "tasks": list(tasks)}]}
