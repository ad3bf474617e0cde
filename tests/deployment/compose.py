"""docker-compose.yml and the Dockerfile's stages, read as data."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

import yaml

from tests.support.programs import ROOT

_VARIABLE = re.compile(r"\$\$|\$\{(\w+):-([^}]*)\}")


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    options: tuple[str, ...]


@dataclass(frozen=True)
class Service:
    name: str
    definition: dict

    @property
    def stage(self) -> "Stage | None":
        """What it is built from, unless it runs a public image."""
        return read_stages()[self.definition["build"]["target"]] if "build" in self.definition else None

    @property
    def command(self) -> list[str]:
        entrypoint = self.definition.get("entrypoint", self.stage.entrypoint if self.stage else [])
        return entrypoint + self.definition["command"]

    @property
    def health_check(self) -> list[str] | None:
        match self.definition.get("healthcheck", {}).get("test"):
            case ["CMD-SHELL", script]:
                return ["sh", "-c", script]
            case ["CMD", *command]:
                return command
        return None

    @property
    def replicas(self) -> int:
        return self.definition.get("deploy", {}).get("replicas", 1)

    @property
    def runs_once(self) -> bool:
        return self.definition["restart"] == "no"

    @property
    def mounts(self) -> list[Mount]:
        parts = (f"{volume}:".split(":") for volume in self.definition.get("volumes", []))
        return [Mount(source, target, tuple(options.split(","))) for source, target, options, *_ in parts]

    @property
    def ports(self) -> list[str]:
        """Those that it listens on, inside its container."""
        return [port.split(":")[-1] for key in ("ports", "expose") for port in self.definition.get(key, [])]


@dataclass
class Stage:
    """A stage of the Dockerfile, with what it inherits. `folders` are those that it makes for its user."""

    env: dict[str, str] = field(default_factory=dict)
    entrypoint: list[str] = field(default_factory=list)
    user: str = "root"
    folders: set[str] = field(default_factory=set)


def read_services(variables: Mapping[str, str] | None = None) -> dict[str, Service]:
    """`variables` stand for the shell's, or those in `.env`."""

    def value(found: re.Match[str]) -> str:
        return (variables or {}).get(found[1], found[2]) if found[1] else "$"

    def filled(node: object) -> object:
        if isinstance(node, dict):
            return {key: filled(inner) for key, inner in node.items()}
        if isinstance(node, list):
            return [filled(inner) for inner in node]
        return _VARIABLE.sub(value, node) if isinstance(node, str) else node

    services = filled(yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"])
    return {name: Service(name, definition) for name, definition in services.items()}


def read_stages() -> dict[str, Stage]:
    stages: dict[str, Stage] = {}
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction == "FROM":
            base, _, name = rest.split()
            parent = stages.get(base, Stage(env={"PATH": "$PATH"}))
            stage = stages[name] = Stage(dict(parent.env), parent.entrypoint, parent.user, set(parent.folders))
        elif instruction == "ENV":
            for name, text in (pair.split("=", 1) for pair in shlex.split(rest)):
                stage.env[name] = text.replace("$PATH", stage.env["PATH"])
        elif instruction == "ENTRYPOINT":
            stage.entrypoint = yaml.safe_load(rest)
        elif instruction == "USER":
            stage.user = rest
        elif instruction == "RUN":
            for arguments in re.findall(r"install -d -o agora ([^&]*)", rest):
                stage.folders |= {word for word in arguments.split() if word.startswith("/")}
    return stages
