"""Runs the application on a socket, in a process that is set up for thousands of open requests."""

import asyncio
import gc
import logging
import resource
import signal
import socket
import sys
from contextlib import suppress
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from agora_service.api.app import create_app
from agora_service.service_log import start_logging
from agora_service.settings import Settings

_LAST_CALLS_S = 0.3
_OPEN_FILES = 2**16

_log = logging.getLogger(__name__)


def serve_on(listener: socket.socket, settings: Settings) -> None:
    """Until SIGTERM or Ctrl-C. Raises `StorageError`."""
    start_logging(settings)
    address, port, *_ = listener.getsockname()
    app = create_app(settings, _url_of(_own_address() if ip_address(address).is_unspecified else address, port))
    _log.info("Serving on %s", _url_of(address, port))
    _prepare_process()
    # uvicorn raises the signal again once it has drained. Being asked to stop is no failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    _Server(app, settings).run(sockets=[listener])


class _Server(uvicorn.Server):
    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self._app = app
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,  # It would show query strings.
            server_header=False,
            ws="none",
            backlog=4096,
            timeout_graceful_shutdown=settings.shutdown_grace_s,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Another replica leads from now on, however long a solve goes on here."""
        await asyncio.gather(super().shutdown(sockets), self._hand_over())

    async def _hand_over(self) -> None:
        await asyncio.sleep(_LAST_CALLS_S)
        await self._app.state.hand_over()


def _prepare_process() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # Each held task keeps a connection open.
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    # A full collection stops every request, so it should be rare and skip what was loaded at the start.
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
    # A request needs the GIL several times, and each time waits this long for a thread that has it.
    sys.setswitchinterval(0.001)


def _own_address() -> str:
    try:
        return socket.gethostbyname(socket.gethostname())
    except OSError:
        return "127.0.0.1"


def _url_of(address: str, port: int) -> str:
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
