"""A solver process and its parent: what they say to each other, and each one's end of the pipe."""

import logging
import math
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from agora_service.jobs.orphans import die_with
from agora_service.jobs.queue import Fault
from agora_service.sizing import Price
from agora_service.storage.documents import Packed

PULSE_S = 0.1

_SILENCE_S_PER_BYTE = 1e-6
_LONGEST_SIZING_S = 3600
_OVERRUN_S = 120
_LONGEST_WARM_UP_S = 900
_CHECK_S = 0.1

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    """The parent's first message. It goes through the pipe, since a command line would show the password.

    Each later order is a packed problem.
    """

    database_url: str = field(repr=False)
    prices: Sequence[Price] | None


@dataclass(frozen=True)
class Cancel:
    """End the current solve, with the best plan so far."""


@dataclass(frozen=True)
class Notice:
    """Something for the parent's log."""

    text: str


@dataclass(frozen=True)
class Warm:
    """The kernels are loaded."""


@dataclass(frozen=True)
class Read:
    """The problem is unpacked. Parsing it holds the GIL, so pulses may now stop for a time that grows with its size."""

    size_bytes: int


@dataclass(frozen=True)
class Searching:
    """The problem is sized, and its time limit has begun."""

    time_limit_s: float


@dataclass(frozen=True)
class Pulse:
    """A sign of life, with the best so far."""

    fraction: float = 0.0
    objective: float | None = None
    lower_bound: float | None = None


@dataclass(frozen=True)
class Planned:
    plan: Packed


@dataclass(frozen=True)
class Failed:
    """Another attempt would end the same way. `trace` is for the log only."""

    fault: Fault
    detail: str
    trace: str | None = None


@dataclass(frozen=True)
class Postponed:
    """Stored history could not be read just now."""

    cause: str


@dataclass(frozen=True)
class Done:
    """A result may be None, which is also what no message looks like."""

    result: object


Result = Planned | Failed | Postponed


class Watchdog:
    """Watches one attempt. `patience_s` is how long the process may be silent over a small problem."""

    def __init__(self, patience_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._patience_s = patience_s
        self._clock = clock
        self._heard_at = clock()
        self._due_at = clock() + _LONGEST_SIZING_S
        self._cancelled_at = math.inf

    def hear(self, message: object) -> None:
        self._heard_at = self._clock()
        if isinstance(message, Read):
            self._patience_s += _SILENCE_S_PER_BYTE * message.size_bytes
        elif isinstance(message, Searching):
            self._due_at = self._clock() + 2 * message.time_limit_s + self._patience_s + _OVERRUN_S

    def note_cancel(self) -> None:
        self._cancelled_at = min(self._cancelled_at, self._clock())

    def complaint(self) -> str | None:
        """Why the process should be killed, if it should."""
        now = self._clock()
        if now > self._heard_at + self._patience_s:
            return "the solver process stopped answering"
        if now > self._cancelled_at + self._patience_s:
            return "the solver process did not stop when it was cancelled"
        if now > self._due_at:
            return "the solver process ran far past its time limit"
        return None


class SolverLostError(Exception):
    """The process is of no more use. The message completes "in the last attempt, ..."."""


class SolverProcess:
    """Runs the module `program`. Linux ends the process with the thread that made this object.

    No message takes longer than `timeout_s` to pass.
    """

    def __init__(self, program: str, timeout_s: float) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            timeout = struct.pack("ll", *divmod(round(timeout_s * 1e6), 10**6))
            for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                ours.setsockopt(socket.SOL_SOCKET, option, timeout)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", program, str(theirs.fileno()), str(os.getpid())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # The very code that this process runs.
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Out of reach of the terminal's Ctrl-C.
            )
            self._connection = Connection(ours.detach())
        self.pid = self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def warm_up(self, setup: object, closing: threading.Event) -> None:
        """Send the first message, and wait until the process is warm or `closing` is set."""
        if closing.is_set():
            return
        self.send(setup)
        deadline = time.monotonic() + _LONGEST_WARM_UP_S
        while not closing.is_set() and not isinstance(self.receive(_CHECK_S), Warm):
            if time.monotonic() > deadline:
                raise SolverLostError("the solver process did not warm up")

    def send(self, message: object) -> None:
        try:
            self._connection.send(message)
        except OSError:
            raise self._lost() from None

    def receive(self, wait_s: float) -> object | None:
        """Return the next message, or None if there is none within `wait_s`."""
        try:
            message: object = self._connection.recv() if self._connection.poll(max(wait_s, 0)) else None
        except (EOFError, OSError):
            raise self._lost() from None
        if isinstance(message, Notice):
            _log.warning("%s", message.text)
        return message

    def kill(self) -> None:
        """It writes nothing but messages, so there is nothing for it to tidy up."""
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def _lost(self) -> SolverLostError:
        try:
            code = self._process.wait(timeout=1)
        except subprocess.TimeoutExpired:
            return SolverLostError("the solver process stopped answering")
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        return SolverLostError(f"the solver process {how}")


class Parent:
    """Once the parent cannot be reached, this process ends: nobody else could use its work."""

    def __init__(self, connection: Connection) -> None:
        self.pulse = Pulse()
        self._connection = connection
        self._sending = threading.Lock()
        self._orders: SimpleQueue[tuple[Any, threading.Event]] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def next_order(self) -> tuple[Any, threading.Event]:
        """Wait for an order. The event is set if the parent then cancels it."""
        return self._orders.get()

    def tell(self, message: object) -> None:
        try:
            with self._sending:
                self._connection.send(message)
        except OSError:
            os._exit(0)

    @contextmanager
    def pulsing(self) -> Iterator[None]:
        """Send `pulse` again and again for the length of a `with` block, and never after it."""
        self.pulse, ended = Pulse(), threading.Event()

        def repeat() -> None:
            while not ended.wait(PULSE_S):
                self.tell(self.pulse)

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _listen(self) -> None:
        cancel = threading.Event()
        try:
            while True:
                order = self._connection.recv()
                if isinstance(order, Cancel):
                    cancel.set()
                else:
                    cancel = threading.Event()
                    self._orders.put((order, cancel))
        except (EOFError, OSError):
            os._exit(0)


def join_parent() -> Parent:
    """The first step of every program that a `SolverProcess` runs."""
    descriptor, parent_pid = map(int, sys.argv[1:])
    die_with(parent_pid)
    # A service manager signals every process at once. The parent decides when this one ends.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    return Parent(Connection(descriptor))
