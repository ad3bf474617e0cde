"""Real services and workers that a test may kill or pause, and short ways to drive their jobs."""

import os
import random
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.processes import LOOPBACK, answers, free_port, running_process

ASYNC = {"Prefer": "respond-async"}
FINAL = ("done", "failed", "cancelled")
LEASE_S = 3

_START_TIMEOUT_S = 300  # The first start after an install compiles the solver.


def endless(time_limit_s=600):
    """A problem that the solver cannot prove, so it searches until its time limit."""
    chance = random.Random(0)

    def options():
        work = chance.uniform(100, 1000)
        return [
            {"name": str(n), "duration_s": round(work / n**0.7), "cost": work * n**0.3, "demand": {"vcpus": n}}
            for n in chance.sample(range(3, 14), 3)
        ]

    tasks = [{"id": f"t{n}", "upstream": [f"t{n // 2}"] if n else [], "options": options()} for n in range(80)]
    solver = {"time_limit_s": time_limit_s, "workers": 1}
    return {"capacity": {"vcpus": 23}, "solver": solver, "dags": [{"id": "d", "tasks": tasks}]}


def eventually(check, timeout_s=60):
    """Return the first true result of `check`."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {timeout_s} s"
        time.sleep(0.05)
    return result


def solvers_of(process):
    """The ids of the solver processes of a service or a worker."""
    children = (path for path in Path("/proc").glob("[0-9]*") if _parent_of(path.name) == process.popen.pid)
    return [int(path.name) for path in children if b"solver_main" in (path / "cmdline").read_bytes()]


def is_alive(pid):
    return _parent_of(pid) is not None


def _parent_of(pid):
    with suppress(OSError, ValueError):
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if state == "Z" else int(parent)
    return None


class Service(httpx.Client):
    """A client of one `agora serve`, which is its `process`."""

    def __init__(self, process, port):
        super().__init__(base_url=f"http://{LOOPBACK}:{port}", timeout=60, trust_env=False)
        self.process = process

    def is_listening(self):
        return answers(f"{self.base_url}/openapi.json")

    def is_healthy(self):
        return answers(f"{self.base_url}/health")

    def wait_until_healthy(self):
        self.process.wait_until(self.is_healthy, _START_TIMEOUT_S)

    def submit(self, problem, **headers):
        """Return the job's location."""
        reply = self.post("/optimize", json=problem, headers=ASYNC | headers)
        assert reply.status_code == 202, reply.text
        return reply.headers["Location"]

    def job(self, location):
        return self.get(location).raise_for_status().json()

    def job_when(self, location, is_so):
        return eventually(lambda: job if is_so(job := self.job(location)) else None)

    def searching(self, location, attempt=1):
        """Wait until that attempt has a plan to show."""
        return self.job_when(
            location, lambda job: job["attempt"] >= attempt and (job["progress"] or {}).get("objective")
        )

    def finished(self, location):
        return self.job_when(location, lambda job: job["state"] in FINAL)

    def cancel(self, location):
        self.delete(location).raise_for_status()
        return self.finished(location)


def environment(**settings):
    """`solver_slots=1` becomes AGORA_SOLVER_SLOTS=1."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AGORA_")}
    chosen = {"job_lease_s": LEASE_S, "job_poll_s": 0.2, "solver_slots": 1} | settings
    return inherited | {f"AGORA_{name.upper()}": str(value) for name, value in chosen.items()}


@contextmanager
def running_agora(arguments, folder, tail=40, **settings):
    log = folder / f"{arguments[0]}-{time.monotonic_ns()}.log"
    with running_process([sys.executable, "-m", "agora_service", *arguments], log, environment(**settings)) as process:
        yield process
    events = [line for line in log.read_text(errors="replace").splitlines() if "request_log" not in line]
    if tail:
        print(*events[-tail:], sep="\n")  # pytest shows it when a test fails


@contextmanager
def starting_service(folder, **settings):
    """Yield a service that may not be healthy yet."""
    port = free_port()
    with (
        running_agora(["serve", "--port", str(port)], folder, **settings) as process,
        Service(process, port) as service,
    ):
        yield service
