"""`agora serve` and `agora worker`."""

import logging
import socket
from contextlib import closing
from ipaddress import ip_address
from typing import TYPE_CHECKING, Annotated

import typer

from agora_service.cli.output import EXIT_BAD_INPUT, EXIT_FAILED, fail, note

if TYPE_CHECKING:
    from agora_service.settings import Settings
    from agora_service.storage.database import Database

_log = logging.getLogger(__name__)


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address to listen on. Beyond loopback, a token is needed.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on; 0 takes a free one.")
    ] = 8700,
) -> None:
    """Run the HTTP service, which the Airflow plugin calls.

    Open its address in a browser for its pages, or /docs there for the API reference.
    Set AGORA_CAPACITY to what Airflow's DAGs may use at once, such as vcpus=64,memory_gb=256.
    With AGORA_API_TOKEN or AGORA_API_TOKEN_FILE set, requests need that bearer token.
    """
    from agora_service.settings import load_settings

    settings = load_settings()
    with _bind(host, port, has_token=settings.api_token is not None) as listener:
        from agora_service.api.server import serve_on

        serve_on(listener, settings)


def worker(
    check: Annotated[
        bool, typer.Option("--check", help="Only check that a worker on this machine is ready: exit code 0 or 1.")
    ] = False,
) -> None:
    """Solve, learn and read event logs for the service, as a Celery worker on this machine.

    Workers are only for a service that spans several machines. Each needs the same settings as the service,
    AGORA_BROKER_URL and AGORA_DATABASE_URL among them.
    """
    from agora_service.settings import load_settings
    from agora_service.storage.database import open_database

    settings = load_settings()
    if settings.broker_url is None:
        raise fail(
            "A worker needs a broker. Set AGORA_BROKER_URL, as in redis://host:6379/0, here and on the service. "
            "Without one, 'agora serve' runs its jobs itself.",
            EXIT_BAD_INPUT,
        )
    with closing(open_database(settings.database_url)) as database:
        if check:
            _check(database)
        else:
            _work(settings, database)


def _bind(host: str, port: int, *, has_token: bool) -> socket.socket:
    """Take the port before anything slow is loaded, so that a refusal comes at once."""
    family, address = _resolve(host, port)
    if not has_token and not ip_address(address).is_loopback:
        raise fail(
            f"Refusing to listen on {host} without a token, because other machines could reach it. "
            "Set AGORA_API_TOKEN or AGORA_API_TOKEN_FILE, or use --host 127.0.0.1.",
            EXIT_BAD_INPUT,
        )
    # Naming the protocol is what makes asyncio turn on TCP_NODELAY; without it, each reply stalls for 40 ms.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
    except OSError as error:
        listener.close()
        raise fail(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --host or --port.", EXIT_FAILED
        ) from None
    return listener


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, str]:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise fail(
            f"Unknown host {host!r}. Give an address of this machine, such as 127.0.0.1.", EXIT_BAD_INPUT
        ) from None
    # IPv4 first: clients of `localhost` all try it, and only some try IPv6.
    return min((family, str(address[0])) for family, *_, address in found)


def _check(database: "Database") -> None:
    from agora_service.jobs.leases import ready_hosts

    if (host := socket.gethostname()) not in ready_hosts(database):
        raise fail(f"No worker on {host} is ready. Start one with 'agora worker', or read its log.", EXIT_FAILED)
    note(f"A worker on {host} is ready.")


def _work(settings: "Settings", database: "Database") -> None:
    from agora_service.service_log import start_logging
    from agora_service.workers.worker import run_worker

    start_logging(settings)
    run_worker(settings, database)
