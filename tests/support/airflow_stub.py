"""A loopback server that answers like the REST API of Airflow 3 or 2, for DAGs and runs that a test describes."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit

from tests.predictor.event_logs import EPOCH_MS
from tests.support.processes import LOOPBACK

USER, PASSWORD, TOKEN = "viewer", "pa55-w\u00f6rd", "t0ken-of-the-stub"
EPOCH = datetime.fromtimestamp(EPOCH_MS / 1000, UTC)
DAY_S = 86_400


def at(seconds):
    return None if seconds is None else (EPOCH + timedelta(seconds=seconds)).isoformat()


@dataclass
class StubDag:
    fields: dict
    tasks: list = field(default_factory=list)
    tries: list = field(default_factory=list)
    dag_runs: list = field(default_factory=list)
    """Whole runs, oldest first, besides those that the tries imply."""

    def task(self, task_id, operator="PythonOperator", then=(), took_s=(), rendered=None, agora=None, **fields):
        """It has a good run of each length in `took_s`, a day apart."""
        params = {"agora": {"__class": "Param", "value": agora}} if agora else {}
        class_ref = {"module_path": "some.module", "class_name": operator}
        self.tasks.append(
            {"task_id": task_id, "class_ref": class_ref, "downstream_task_ids": list(then), "params": params} | fields
        )
        for day, seconds in enumerate(took_s):
            self.ran(task_id, day * DAY_S, day * DAY_S + seconds, rendered=rendered)
        return self

    def ran(self, task_id, start_s, end_s, state="success", rendered=None, **fields):
        times = {"start_date": at(start_s), "end_date": at(end_s), "dag_run_id": f"day {(start_s or 0) // DAY_S:03}"}
        usual = {"task_id": task_id, "map_index": -1, "try_number": 1, "rendered_fields": rendered or {}}
        self.tries.append(usual | times | {"state": state} | fields)
        return self

    def runs(self):
        """Newest first."""
        days = sorted({each["dag_run_id"] for each in self.tries}, reverse=True)
        return self.dag_runs[::-1] + [{"dag_run_id": day, "start_date": at(int(day[4:]) * DAY_S)} for day in days]

    def trigger(self, run):
        """Run ids and logical dates are unique, though on Airflow 3 a date may be null."""
        unique = [key for key in ("dag_run_id", "logical_date") if run[key]]
        if any(run[key] == other[key] for other in self.dag_runs for key in unique):
            return 409, {"detail": "It already exists."}, {}
        self.dag_runs.append(run | {"state": "queued", "run_type": "manual"})
        return 200, self.dag_runs[-1], {}

    def instances(self, since):
        latest = {(each["task_id"], each["dag_run_id"], each["map_index"]): each for each in self.tries}
        return [each for each in latest.values() if not since or (each["start_date"] or "") >= since]


class StubAirflow:
    """`replies` holds, by the end of a path, what to send before any true answer: (status, body, headers)."""

    def __init__(self, version):
        self.version = version
        self.url = self.prefix = ""
        self.cap = 100
        self.pools = {}
        self.dags, self.assets, self.requests, self.replies = {}, [], [], {}
        self.on_page = lambda rows, offset: rows
        self.on_read_run = lambda dag_id, run: None
        self.may_trigger = False

    def dag(self, dag_id, schedule="@daily", tags=(), agora=None, **fields):
        if self.version == 3:
            own = {"timetable_summary": schedule, "timezone": "UTC"}
        else:
            interval = {"__type": "CronExpression", "value": schedule} if isinstance(schedule, str) else schedule
            own = {"schedule_interval": interval, "timezone": "Timezone('UTC')"}
        usual = {"dag_id": dag_id, "tags": [{"name": tag} for tag in tags], "params": {"agora": {"value": agora}}}
        self.dags[dag_id] = StubDag(usual | own | fields)
        return self.dags[dag_id]

    def asset(self, uri, producers, consumers):
        tasks = [dict(zip(("dag_id", "task_id"), each.split("/"), strict=True)) for each in producers]
        key = "scheduled_dags" if self.version == 3 else "consuming_dags"
        dags = [{"dag_id": each} for each in consumers]
        self.assets.append({"id": len(self.assets), "uri": uri, "producing_tasks": tasks, key: dags})

    def answer(self, method, target, authorization, body):
        url = urlsplit(target)
        self.requests.append((method, url.path))
        for ending, replies in self.replies.items():
            if url.path.endswith(ending) and replies:
                return replies.pop(0)
        if (method, url.path, self.version) == ("POST", f"{self.prefix}/auth/token", 3):
            is_right = json.loads(body) == {"username": USER, "password": PASSWORD}
            return (201, {"access_token": TOKEN}, {}) if is_right else (401, {}, {})
        root = f"{self.prefix}/api/v{self.version - 1}/"
        if method not in ("GET", "POST") or not url.path.startswith(root):
            return 404, "<h1>Not found</h1>", {}
        if url.path == f"{root}version":
            return 200, {"version": f"{self.version}.11.0"}, {}
        basic = f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}" if self.version == 2 else None
        if not authorization or authorization not in (f"Bearer {TOKEN}", basic):
            return 401, {}, {}
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        parts = [unquote(part) for part in url.path.removeprefix(root).split("/")]
        if method == "POST":
            return self.dags[parts[1]].trigger(json.loads(body)) if self.may_trigger else (403, {}, {})
        found = self._read(parts, query)
        return (404, {"detail": "Not found."}, {}) if found is None else (200, found, {})

    def _read(self, parts, query):
        match parts:
            case ["dags"]:
                return self._page("dags", [dag.fields for dag in self.dags.values()], query)
            case ["pools"]:
                return self._page("pools", [{"name": name, "slots": n} for name, n in self.pools.items()], query)
            case [name] if name == ("assets" if self.version == 3 else "datasets"):
                return self._page(name, self.assets, query)
            case ["dags", dag_id] | ["dags", dag_id, "details"] if dag_id in self.dags:
                return self.dags[dag_id].fields
            case ["dags", dag_id, "tasks"]:
                return {"tasks": self.dags[dag_id].tasks}
            case ["dags", dag_id, "dagRuns"]:
                return self._page("dag_runs", self.dags[dag_id].runs(), query)
            case ["dags", dag_id, "dagRuns", run_id]:
                if run := next((run for run in self.dags[dag_id].dag_runs if run["dag_run_id"] == run_id), None):
                    self.on_read_run(dag_id, run)
                return run
            case ["dags", dag_id, "dagRuns", "~", "taskInstances"]:
                return self._page("task_instances", self.dags[dag_id].instances(query.get("start_date_gte")), query)
            case ["dags", dag_id, "dagRuns", run_id, "taskInstances", task_id, "tries"]:
                tries = self.dags[dag_id].tries
                return {"task_instances": [t for t in tries if (t["dag_run_id"], t["task_id"]) == (run_id, task_id)]}

    def _page(self, key, rows, query):
        offset = int(query["offset"])
        page = self.on_page(rows, offset)[offset : offset + min(int(query["limit"]), self.cap)]
        return {key: page, "total_entries": len(rows)}


@contextmanager
def running_stub(version) -> Iterator[StubAirflow]:
    stub = StubAirflow(version)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, headers = stub.answer(self.command, self.path, self.headers.get("Authorization"), sent)
            if status is None:
                self.close_connection = True
                return
            content = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = respond  # noqa: N815

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server((LOOPBACK, 0), Handler) as server:
        stub.url = f"http://{LOOPBACK}:{server.server_port}"
        thread = Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield stub
        finally:
            server.shutdown()
            thread.join()
