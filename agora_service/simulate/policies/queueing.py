"""What the simple policies share: today's sizes, and the best ready task that fits starts, until none does."""

import heapq
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from agora_service.dispatch.ledger import Amounts
from agora_service.model import Dag, Option, Task, TaskRef
from agora_service.model.quantities import TOLERANCE
from agora_service.simulate.online import Start
from agora_service.simulate.policies.line import Demand, Line, Place
from agora_service.solve.kernels.tables import Floats


@dataclass(slots=True, eq=False)
class Job:
    """A DAG that has arrived. Its `tasks` are those yet to end, by id."""

    id: str
    tasks: dict[str, "Entry"] = field(default_factory=dict)
    ready: dict[Demand, list[int]] = field(default_factory=dict)
    """A heap of task numbers for each demand. The first of each stands in line for the rest."""
    places: dict[Demand, Place] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Entry:
    """Tasks are numbered by their DAG's arrival, and then by most `urgency` and file order."""

    number: int
    job: Job
    id: str
    option: Option
    demand: Demand
    urgency: float


def current_option(task: Task) -> Option:
    return task.option(task.current or "") or task.options[0]


class Queueing(ABC):
    """A task that does not fit is passed over, so no capacity is idle that a ready task could use."""

    wake_s = math.inf

    def __init__(self, capacity: Amounts) -> None:
        self._capacity = capacity
        self._margin = np.array([TOLERANCE + 1e-12 * limit for limit in capacity.values()])
        self._line = Line(len(capacity))
        self._jobs: dict[str, Job] = {}
        self._ready: dict[int, Entry] = {}
        self._arrived_tasks = 0

    def arrive(self, dag: Dag, now_s: float) -> None:
        job = self._jobs[dag.id] = Job(dag.id)
        for urgency, task in sorted(zip(self._urgencies(dag), dag.tasks, strict=True), key=lambda pair: -pair[0]):
            option = current_option(task)
            demand = tuple(map(option.holds, self._capacity))
            job.tasks[task.id] = Entry(self._arrived_tasks, job, task.id, option, demand, urgency)
            self._arrived_tasks += 1
        self._on_arrival(job)

    def ready(self, task: TaskRef, now_s: float) -> None:
        entry = self._jobs[task.dag].tasks[task.task]
        self._ready[entry.number] = entry
        heapq.heappush(entry.job.ready.setdefault(entry.demand, []), entry.number)
        self._refile(entry.job, entry.demand)

    def end(self, task: TaskRef, now_s: float) -> None:
        job = self._jobs[task.dag]
        self._on_end(job.tasks.pop(task.task))
        if not job.tasks:
            del self._jobs[job.id]

    def starts(self, free: Mapping[str, float], now_s: float) -> Iterator[Start]:
        while self._line and (entry := self._best(np.array([free[name] for name in self._capacity], float))):
            del self._ready[entry.number]
            heapq.heappop(entry.job.ready[entry.demand])
            self._refile(entry.job, entry.demand)
            self._on_start(entry)
            yield Start(TaskRef(entry.job.id, entry.id), entry.option.name)

    @abstractmethod
    def _rank(self, entry: Entry) -> float:
        """The least goes first, and among equals the lowest number. Call `_rank_again` when a job's ranks change."""

    def _urgencies(self, dag: Dag) -> Sequence[float]:
        return [0.0] * len(dag.tasks)

    def _scores(self, ranks: Floats, demands: Floats, free: Floats) -> Floats:
        """Lets the choice among the tasks that fit depend on what is free. The least wins."""
        return ranks

    def _on_arrival(self, job: Job) -> None:
        return

    def _on_start(self, entry: Entry) -> None:
        return

    def _on_end(self, entry: Entry) -> None:
        return

    def _rank_again(self, job: Job) -> None:
        for demand in list(job.ready):
            self._refile(job, demand)

    def _best(self, free: Floats) -> Entry | None:
        line = self._line
        columns = line.fitting(free + self._margin)
        if len(columns) > 1:
            scores = self._scores(line.ranks[columns], line.demands[:, columns], free)
            columns = columns[scores == scores.min()]
        return self._ready[int(line.numbers[columns].min())] if len(columns) else None

    def _refile(self, job: Job, demand: Demand) -> None:
        before = job.places.pop(demand, None)
        if numbers := job.ready[demand]:
            job.places[demand] = Place(self._rank(self._ready[numbers[0]]), numbers[0])
            self._line.join(demand, job.places[demand])
        else:
            del job.ready[demand]
        if before:
            self._line.leave(demand, before)
