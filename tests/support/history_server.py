"""A real Spark History Server on loopback, logs that it accepts, and a small server to stand in front of it."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from agora_predictor import locate, read_event_log
from agora_predictor.eventlog.parts import MAX_UNPACKED_BYTES, read_content
from tests.support.processes import LOOPBACK, answers, free_port, running_process
from tests.support.programs import ROOT, require_program
from tests.support.spark import configure

_RECORDED = ROOT / "agora_service" / "demo" / "logs" / "index.zstd"
_MOMENT = re.compile(rb'(?:(?<= Time":)|(?<="Timestamp":)|(?<="time":))\d{13}(?!\d)')


@contextmanager
def running_history_server(logs: Path, folder: Path) -> Iterator[str]:
    """Yield its URL, once it lists every log."""
    require_program("java")
    port = free_port()
    properties = {"spark.history.fs.logDirectory": logs.as_uri(), "spark.history.ui.port": str(port)}
    spark = configure(
        folder, "local", {"SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}, properties
    )
    command = [spark.spark_submit.with_name("spark-class"), "org.apache.spark.deploy.history.HistoryServer"]
    url = f"http://{LOOPBACK}:{port}"
    listing = f"{url}/api/v1/applications"
    with running_process(command, folder / "history-server.log", spark.env, cwd=folder) as process:
        process.wait_until(lambda: answers(listing), 300)
        expected = len(list(logs.iterdir()))
        process.wait_until(
            lambda: sum(len(app["attempts"]) for app in httpx.get(listing, trust_env=False).json()) == expected
        )
        yield url


@contextmanager
def answering(answer):
    """`answer` makes a status, headers and a body of a request. Yields the URL, and each request's path and login."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers["Authorization"]))
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as it:
        threading.Thread(target=it.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{LOOPBACK}:{it.server_port}", seen
        finally:
            it.shutdown()


def spark_log(app_id: str, name: str, start: datetime, attempt: str | None = None) -> bytes:
    """A log that Spark recorded, as if of another application."""
    shift_ms = round(1000 * (start - read_event_log(_RECORDED).started_at).total_seconds())
    content = b"".join(read_content(locate(str(_RECORDED)), MAX_UNPACKED_BYTES)).rstrip() + b"\n"
    whose = f'"App Name":"{name}","App ID":"{app_id}"' + (f',"App Attempt ID":"{attempt}"' if attempt else "")
    content = re.sub(rb'"App Name":"[^"]*","App ID":"[^"]*"', whose.encode(), content)
    return _MOMENT.sub(lambda found: b"%d" % (int(found[0]) + shift_ms), content)
