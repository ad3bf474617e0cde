"""A real PostgreSQL server on loopback, for a test."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.processes import LOOPBACK, Process, free_port, running_process
from tests.support.programs import require_program

USER = "agora"


def postgres_program(name: str) -> Path:
    """Debian keeps the server's programs off the path, in a folder for each version."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    return require_program(found[-1] if found else name)


class Postgres:
    """`url` is that of an empty database. Its port and its data last through `stop` and `start`."""

    def __init__(self, home: Path, log: Path) -> None:
        self.port = free_port()
        self.password = secrets.token_hex(8)
        self.url = self.url_of("postgres")
        self._home = home
        self._log = log
        self._running = ExitStack()
        self._process: Process | None = None
        self._as_owner = hand_over(home)

    def url_of(self, database: str) -> str:
        return f"postgresql://{USER}:{self.password}@{LOOPBACK}:{self.port}/{database}"

    def new_database(self, options: str = "") -> str:
        """Return the URL of another empty database."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url_of(name)

    @contextmanager
    def temporary_database(self) -> Iterator[str]:
        """Like `new_database`. Removing each while its files are still in memory is far quicker than all at the end."""
        url = self.new_database()
        yield url
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def initialise(self) -> None:
        (self._home / "password").write_text(self.password)
        (self._home / "password").chmod(0o644)
        options = [f"--username={USER}", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        command = [*self._as_owner, postgres_program("initdb"), *options, "--no-sync", "data"]
        subprocess.run(command, cwd=self._home, check=True, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        if self._process is None:
            options = ["-D", "data", "-h", LOOPBACK, "-p", str(self.port), "-k", "", "-F"]
            command = [*self._as_owner, postgres_program("postgres"), *options]
            self._process = self._running.enter_context(running_process(command, self._log, cwd=self._home))
            self._process.wait_until(self._answers)

    def stop(self) -> None:
        """Cut every connection, and end the server."""
        if self._process is not None:
            self._process.popen.send_signal(signal.SIGINT)  # After SIGTERM it would wait for its clients to leave.
            self._process.popen.wait(60)
            self._running.close()
            self._process = None

    def kill(self) -> None:
        """It has to recover from its log when it is started again."""
        assert self._process is not None
        server = psutil.Process(self._process.popen.pid)
        server.suspend()
        _signal_each(processes := [*server.children(), server], signal.SIGKILL)
        self._running.close()
        self._process = None
        psutil.wait_procs(processes, timeout=1)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, and nothing answers on them."""
        assert self._process is not None
        server = psutil.Process(self._process.popen.pid)
        server.suspend()
        processes = [*server.children(), server]
        try:
            _signal_each(processes, signal.SIGSTOP)
            yield
        finally:
            _signal_each(processes, signal.SIGCONT)

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url, connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def running_postgres(folder: Path) -> Iterator[Postgres]:
    """The server's log goes in `folder`. Its data does not, since the server's user may be unable to enter it."""
    home = Path(tempfile.mkdtemp(prefix="agora-postgres-"))
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, home)
        server = Postgres(home, folder / "postgres.log")
        stack.callback(server.stop)
        server.initialise()
        server.start()
        yield server


def _signal_each(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def hand_over(home: Path) -> list[str]:
    """PostgreSQL does not run as root. For root, give `home` to nobody, and return the words that run as that user."""
    if os.geteuid() != 0:
        return []
    user = pwd.getpwnam("nobody")
    os.chown(home, user.pw_uid, user.pw_gid)
    return [str(require_program("setpriv")), f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
