"""A real Redis server on loopback, for a test."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.processes import LOOPBACK, free_port, running_process
from tests.support.programs import require_program


class Redis:
    """It comes back from `stop` and `start` on the same port, and empty: the worst that an outage can do."""

    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.url = f"redis://{LOOPBACK}:{self.port}/0"
        self._folder = folder
        self._running = ExitStack()

    def start(self) -> None:
        if not self._answers():
            command = [require_program("redis-server"), "--bind", LOOPBACK, "--port", str(self.port), "--save", ""]
            server = running_process(command, self._folder / "redis.log", cwd=self._folder)
            self._process = self._running.enter_context(server)
            self._process.wait_until(self._answers)

    def stop(self) -> None:
        self._running.close()

    def kill(self) -> None:
        self._process.popen.kill()
        self.stop()

    def _answers(self) -> bool:
        try:
            with socket.create_connection((LOOPBACK, self.port), timeout=5) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(16).startswith(b"+PONG")
        except OSError:
            return False


@contextmanager
def running_redis(folder: Path) -> Iterator[Redis]:
    server = Redis(folder)
    try:
        server.start()
        yield server
    finally:
        server.stop()
