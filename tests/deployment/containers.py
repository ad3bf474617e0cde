"""Stands in for a container: a service's own words, with its paths, hosts and ports moved onto this machine."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

from tests.deployment.compose import Service
from tests.support.postgres import hand_over, postgres_program
from tests.support.processes import LOOPBACK, free_port
from tests.support.programs import AIRFLOW3_BIN, ROOT, SPARK_BIN

# What the Dockerfile installs, and where a checkout has the same.
INSTALLED = {
    "/opt/agora": Path(sys.prefix),
    "/opt/airflow": AIRFLOW3_BIN.parent,
    "/opt/docker": ROOT / "docker",
}

# With what starts Spark quickly, all that is set here and not in a container.
LOCAL_SETTINGS = {"AWS_EC2_METADATA_DISABLED": "true", "SPARK_LOCAL_IP": LOOPBACK}

# The kernels that this machine has compiled already are used instead of the image's.
_KERNEL_CACHE = ("NUMBA_CACHE_DIR", "NUMBA_CPU_NAME")
_INHERITED = ("HOME", "JAVA_HOME", "LANG", "XDG_CACHE_HOME", *_KERNEL_CACHE)


class Network:
    """Gives each service's ports free ones on loopback."""

    def __init__(self, services: Mapping[str, Service]) -> None:
        self.ports = {port: str(free_port()) for service in services.values() for port in service.ports}
        # Only a name with the right port is replaced, so a wrong address fails here as it would there.
        self._addresses = {f"{name}:{port}": port for name, service in services.items() for port in service.ports}

    def of_another_replica(self, service: Service) -> "Network":
        """The same, but with that service's own ports elsewhere."""
        other = copy(self)
        other.ports = self.ports | {port: str(free_port()) for port in service.ports}
        return other

    def move(self, text: str, own_name: str) -> str:
        if text == own_name and "-" in text:  # `agora` and `postgres` are programs too.
            return LOOPBACK
        for address, port in self._addresses.items():
            text = re.sub(rf"(?<![\w-]){address}\b", f"{LOOPBACK}:{port}", text)
        return re.sub(r"\b\d+\b", lambda number: self.ports.get(number[0], number[0]), text).replace(
            "0.0.0.0", LOOPBACK
        )


@dataclass(frozen=True)
class Container:
    """`folder` holds the stack's volumes, and its copy of whatever it mounts from the checkout."""

    service: Service
    network: Network
    folder: Path
    spark_env: Mapping[str, str] = field(default_factory=dict)

    @property
    def home(self) -> Path:
        return self.folder / "homes" / self.service.name

    @property
    def spark(self) -> Path:
        """A link to the checkout's Spark, whose scripts fail if there is a space in the path of their Python."""
        return self.folder / "spark-installation"

    @property
    def env(self) -> dict[str, str]:
        image = self.service.stage.env if self.service.stage else {"PATH": "$PATH"}
        written = {name: text for name, text in image.items() if name not in _KERNEL_CACHE}
        written |= self.service.definition.get("environment", {})
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | LOCAL_SETTINGS
        env |= self.spark_env
        env |= {name: self.move(text) for name, text in written.items()}
        return env | {"PATH": env["PATH"].replace("$PATH", os.environ["PATH"])}

    def move(self, text: str) -> str:
        """Only its own mounts are moved, so a file in a volume that it lacks is missing here too."""
        made = {path: self.home / path[1:] for path in (self.service.stage.folders if self.service.stage else ())}
        mounted = {mount.target: self.folder / mount.source for mount in self.service.mounts}
        paths = INSTALLED | {"/opt/spark": self.spark} | made | mounted
        known = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
        moved = self.network.move(text, self.service.name)
        return re.sub(rf"(?<![\w/])({known})(?![\w.-])", lambda path: str(paths[path[0]]), moved)

    def prepare(self) -> list[str]:
        """Do what precedes the service's command, and return that command."""
        for path in (self.home, *(self.folder / mount.source for mount in self.service.mounts)):
            path.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self.spark.symlink_to(SPARK_BIN.parent)
        return [self.move(word) for word in self.service.command]

    def run(self, command: Sequence[str], given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """As `docker compose exec -T` would."""
        moved = [self.move(word) for word in command]
        return subprocess.run(moved, input=given, env=self.env, cwd=self.home, capture_output=True, timeout=120)


@dataclass(frozen=True)
class BalancerContainer(Container):
    """There is no Docker to look a service's `replicas` up in, so its configuration lists them."""

    replicas: Mapping[str, Sequence[Container]] = field(default_factory=dict)

    def prepare(self) -> list[str]:
        def servers(template: re.Match[str]) -> str:
            addresses = [each.move(template["address"]) for each in self.replicas[template["service"]]]
            return "\n".join(f"server replica{number} {address}" for number, address in enumerate(addresses))

        *command, file = super().prepare()
        written = re.sub(r"resolvers docker\n(    .*\n)+", "", Path(file).read_text())
        listed = re.sub(r"server-template \w+ \d+ (?P<address>(?P<service>\w+):\d+) .*", servers, written)
        (moved := self.home / "haproxy.cfg").write_text(self.move(listed))
        return [*command, str(moved)]


class PostgresContainer(Container):
    """Adds what the public image's entry point does on first start, and a socket folder of its own."""

    @property
    def env(self) -> dict[str, str]:
        env = super().env
        (port,) = self.service.ports
        client = {"PGHOST": str(self.home), "PGPORT": self.move(port), "PGUSER": "postgres"}
        return env | client | {"PATH": f"{postgres_program('initdb').parent}{os.pathsep}{env['PATH']}"}

    def prepare(self) -> list[str]:
        command = super().prepare()
        data = Path(self.env["PGDATA"])
        as_owner = hand_over(data)
        hand_over(self.home)
        if not (data / "PG_VERSION").exists():
            self._initialise(as_owner)
        return [*as_owner, *command, "-k", str(self.home)]

    def _initialise(self, as_owner: list[str]) -> None:
        def run(*command: str, given: str = "") -> None:
            words = [*as_owner, *command]
            subprocess.run(words, input=given, env=self.env, cwd=self.home, text=True, check=True, timeout=120)

        login = ("--username=postgres", f"--pwfile={self.env['POSTGRES_PASSWORD_FILE']}", "--auth-host=scram-sha-256")
        run("initdb", *login, "--auth-local=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        for script in sorted(Path(self.move("/docker-entrypoint-initdb.d")).glob("*.sql")):
            run("postgres", "--single", "-c", "exit_on_error=on", "postgres", given=script.read_text())
