"""Runs the services of docker-compose.yml as plain processes on loopback, in the order that Compose would."""

import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path

from tests.deployment.compose import Service, read_services
from tests.deployment.containers import BalancerContainer, Container, Network, PostgresContainer
from tests.support.processes import LOOPBACK, Process, running_process
from tests.support.programs import AIRFLOW3_BIN, SPARK_BIN, require_program
from tests.support.quick_spark import quick_env

# Generous, since CI machines are shared. A passing test never waits this long.
_TIMEOUT_S = 300


class Stack:
    """A volume is the folder of its name in `folder`. Each process's output goes to a file in `logs`."""

    def __init__(self, services: Mapping[str, Service], folder: Path, logs: Path) -> None:
        self.folder = folder
        self.processes: dict[str, Process] = {}
        self._network = Network(services)
        spark_env = quick_env(folder / "spark-conf")
        self.replicas: dict[str, list[Container]] = {}
        kinds = {"postgres": PostgresContainer, "balancer": partial(BalancerContainer, replicas=self.replicas)}
        for name, service in services.items():
            others = (self._network.of_another_replica(service) for _ in range(service.replicas - 1))
            kind = kinds.get(name, Container)
            self.replicas[name] = [kind(service, network, folder, spark_env) for network in (self._network, *others)]
        self.containers = {name: first for name, (first, *_) in self.replicas.items()}
        self._needs = {name: service.definition.get("depends_on", {}) for name, service in services.items()}
        self._logs = logs
        self._running = {name: ExitStack() for name in services}

    def url(self, name: str) -> str:
        """Where a service's published port is."""
        return f"http://{LOOPBACK}:{self._network.ports[self.containers[name].service.ports[0]]}"

    def start(self, *names: str) -> None:
        """Start these services, or all, each once those that it depends on are ready. Return when all are ready."""
        order = [name for name in TopologicalSorter(self._needs).static_order() if not names or name in names]
        ready: dict[str, Future[None]] = {}
        with ThreadPoolExecutor(len(order)) as threads:
            for name in order:
                needed = [ready[other] for other in self._needs[name] if other in ready]
                ready[name] = threads.submit(self._start_after, needed, name)
        for outcome in ready.values():
            outcome.result()

    def stop(self, *names: str) -> None:
        """Stop these services, or all, each before those that it depends on."""
        sorter = TopologicalSorter(self._needs)
        sorter.prepare()
        waves = []
        while wave := sorter.get_ready():
            waves.append([name for name in wave if not names or name in names])
            sorter.done(*wave)
        for wave in reversed(waves):
            with ThreadPoolExecutor() as threads:
                list(threads.map(lambda name: self._running[name].close(), wave))

    def is_healthy(self, name: str) -> bool:
        return all(each.run(each.service.health_check).returncode == 0 for each in self.replicas[name])

    def _start_after(self, needed: list[Future[None]], name: str) -> None:
        for outcome in needed:
            outcome.result()
        for number, container in enumerate(self.replicas[name], 1):
            label = name if number == 1 else f"{name}-{number}"
            running = running_process(container.prepare(), self._logs / f"{label}.log", container.env, container.home)
            process = self.processes[label] = self._running[name].enter_context(running)
        if container.service.runs_once:
            assert process.popen.wait(_TIMEOUT_S) == 0, f"{name} failed:\n{process.log_tail()}"
        else:
            # Each check is a process, so checking more often would slow the start that it waits for.
            process.wait_until(lambda: time.sleep(1) or self.is_healthy(name), _TIMEOUT_S)


@contextmanager
def new_stack(logs: Path, variables: Mapping[str, str] | None = None) -> Iterator[Stack]:
    """A stack with empty volumes, not yet started. Afterwards it is stopped, and they are deleted."""
    for program in ("haproxy", "java", "redis-server", AIRFLOW3_BIN / "airflow", SPARK_BIN / "spark-class"):
        require_program(program)
    # Not under pytest's own folder, which PostgreSQL's user may be unable to enter.
    folder = Path(tempfile.mkdtemp(prefix="agora-stack-"))
    folder.chmod(0o711)
    stack = Stack(read_services(variables), folder, logs)
    try:
        yield stack
    finally:
        stack.stop()
        shutil.rmtree(folder)
