"""Real servers for tests: each in its own process group, with a log file, and gone afterwards."""

import atexit
import os
import secrets
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import httpx

LOOPBACK = "127.0.0.1"
POLL_INTERVAL_S = 0.2

T = TypeVar("T")

# Made once. Otherwise every poll would load the certificates again, though it uses none.
_TLS = httpx.create_ssl_context(trust_env=False)

# Below the ports that the system hands out by itself, which any connection could take before a slow server binds.
_PORTS = range(20_000, 32_000)


def free_port() -> int:
    """A loopback port that nothing listens on, and that no other call has returned in any process that still runs."""
    while True:
        address = (LOOPBACK, secrets.choice(_PORTS))
        # Holding the UDP port of the same number is the claim that other test processes see.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        atexit.register(claim.close)
        with suppress(OSError), socket.socket() as probe:
            claim.bind(address)
            probe.bind(address)
            return address[1]


def answers(url: str) -> bool:
    """Whether a GET of the URL gives 200."""
    try:
        return httpx.get(url, timeout=5, trust_env=False, verify=_TLS).status_code == httpx.codes.OK
    except httpx.TransportError:
        return False


def run_quietly(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    """Run a command to its end, and show its output only if it fails."""
    ended = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(
            f"{command[0]} exited with {ended.returncode}:\n{ended.stdout[-2000:]}{ended.stderr[-4000:]}"
        )


@dataclass(frozen=True)
class Process:
    """The leader of a process group, and the file that takes the group's output."""

    popen: subprocess.Popen[bytes]
    log: Path

    def log_tail(self, lines: int = 40) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-lines:])

    def wait_until(self, ready: Callable[[], T | None], timeout_s: float = 120) -> T:
        """Return the first true result of `ready`. If the process ends or time runs out, raise with its log."""
        deadline = time.monotonic() + timeout_s
        while not (result := ready()):
            if self.popen.poll() is not None:
                raise RuntimeError(f"{self.log.stem} exited with {self.popen.returncode}:\n{self.log_tail()}")
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.log.stem} was not ready after {timeout_s:g} s:\n{self.log_tail()}")
            time.sleep(POLL_INTERVAL_S)
        return result

    def stop(self, grace_s: float = 10) -> None:
        """Ask the group to end, then kill what is left of it. A second call does no harm."""
        self._signal_group(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(grace_s)
        self._signal_group(signal.SIGKILL)
        self.popen.wait()

    def _signal_group(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)


@contextmanager
def running_process(
    command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> Iterator[Process]:
    """Run a command for the length of a `with` block. `env`, when given, is its whole environment."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        popen = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env, cwd=cwd, start_new_session=True
        )
    process = Process(popen, log)
    try:
        yield process
    finally:
        process.stop()
