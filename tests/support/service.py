"""Runs a real `agora serve` on loopback for a test."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import LOOPBACK, Process, answers, free_port, running_process

# The first start after an install compiles the solver.
_START_TIMEOUT_S = 300


@contextmanager
def running_service(env: Mapping[str, str] | None = None) -> Iterator[str]:
    """Yield the base URL of a healthy service that has `env` as its only `AGORA_*` settings, and its own database."""
    with service_process(env) as (url, _):
        yield url


@contextmanager
def service_process(
    env: Mapping[str, str] | None = None, port: int | None = None, tail: int = 200
) -> Iterator[tuple[str, Process]]:
    """Like `running_service`, for a test that also reads the service's log or sends it signals."""
    port = port or free_port()
    url = f"http://{LOOPBACK}:{port}"
    command = [sys.executable, "-m", "agora_service", "serve", "--port", str(port)]
    with (
        tempfile.TemporaryDirectory() as folder,
        running_process(command, Path(folder, "service.log"), _environment(env or {}, folder)) as process,
    ):
        try:
            process.wait_until(lambda: answers(f"{url}/health"), _START_TIMEOUT_S)
            yield url, process
        finally:
            print(process.log_tail(tail) if tail else "")  # pytest shows it when the test fails


def _environment(settings: Mapping[str, str], folder: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AGORA_")}
    database = {} if "AGORA_DATABASE_URL_FILE" in settings else {"AGORA_DATABASE_URL": f"sqlite:///{folder}/agora.db"}
    return {**inherited, **database, **settings}
