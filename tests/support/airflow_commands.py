"""Starts `airflow` commands quickly, as forks of one process."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import Process

_LAUNCHER = Path(__file__).with_name("airflow_launcher.py")

Launch = Callable[[Sequence[str], Path], Process]
"""Takes a command's arguments and its log."""


@dataclass
class _Fork:
    """As much of `Popen` as `Process` uses, for a child of the launcher."""

    pid: int
    exit_file: Path
    launcher: subprocess.Popen[str]
    returncode: int | None = None

    def poll(self) -> int | None:
        code = self.exit_file.read_text() if self.exit_file.exists() else ""
        self.returncode = int(code) if code else self.launcher.poll()
        return self.returncode

    def wait(self, timeout: float = 60) -> int:
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("airflow", timeout)
            time.sleep(0.02)
        return self.returncode


@contextmanager
def running_launcher(python: Path, home: Path, env: Mapping[str, str]) -> Iterator[Launch]:
    """Stop the commands before the block ends."""
    errors = home / "launcher.log"
    command = [python, "-P", _LAUNCHER]  # Without -P, `import airflow` would find the file beside it.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        errors.open("w") as stderr,
        subprocess.Popen(
            command, env=env, cwd=home, text=True, stderr=stderr, start_new_session=True, **pipes
        ) as launcher,
    ):

        def launch(arguments: Sequence[str], log: Path) -> Process:
            log.touch()
            print(json.dumps([str(log), *arguments]), file=launcher.stdin, flush=True)
            pid = next((int(line.split()[1]) for line in launcher.stdout if line.startswith("pid ")), None)
            assert pid is not None, errors.read_text()
            return Process(_Fork(pid, home / f"exit-{pid}", launcher), log)

        yield launch
