"""Makes up fan-outs after the paper's workload, to learn on and to be tested on."""

from collections.abc import Mapping, Sequence

import numpy as np

from agora_service.learned.machines import Batch
from agora_service.model import Dag, Option, Task, TaskRef
from agora_service.solve.kernels.tables import Floats

CONFIGURATIONS: Mapping[str, Sequence[float]] = {
    "1": (82_000, 49_000, 49_000, 49_000, 26_000, 26_000, 26_000),
    "2": (82_000, 82_000, 82_000, 49_000, 49_000, 26_000, 26_000),
}
"""The paper's two sets of machines, in millions of instructions a second."""

_RUNTIME_FACTOR = 1e6
_ARRIVAL_SHAPE = 4.25


def arriving_batches(speeds: Sequence[float], count: int, load: float, rng: np.random.Generator) -> list[Batch]:
    """Their work would keep the machines busy for the share `load` of the time."""
    sizes = [_task_sizes(rng) for _ in range(count)]
    gaps = rng.weibull(_ARRIVAL_SHAPE, count)
    span_s = sum(size.sum() for size in sizes) / sum(speeds) / load
    ready_s = (np.cumsum(gaps) - gaps) / gaps.sum() * span_s
    return [
        Batch(
            refs=[TaskRef(f"batch_{number}", f"part_{task}") for task in range(len(size))],
            duration_s=np.maximum(np.round(size[:, None] / np.array(speeds), 1), 0.1),
            ready_s=round(float(ready_s[number]), 1),
        )
        for number, size in enumerate(sizes)
    ]


def capacity_for(batch: Batch) -> dict[str, float]:
    return {f"vm{machine}": 1 for machine in range(batch.duration_s.shape[1])}


def as_dag(batch: Batch) -> Dag:
    demands = {name: {name: limit} for name, limit in capacity_for(batch).items()}

    def options(duration_s: list[float]) -> tuple[Option, ...]:
        return tuple(Option(name, its_s, demand=demands[name]) for name, its_s in zip(demands, duration_s, strict=True))

    tasks = (Task(ref.task, options(row)) for ref, row in zip(batch.refs, batch.duration_s.tolist(), strict=True))
    return Dag(batch.refs[0].dag, tuple(tasks), batch.ready_s)


def _task_sizes(rng: np.random.Generator) -> Floats:
    """In millions of instructions. The numbers are those of the paper's Table III."""
    count = 2 ** min(2 + int(2.11 * rng.weibull(1.76)), 9)
    mean, spread = rng.normal(2.73, 6.1), 12.05 * rng.weibull(2.05)
    return np.asarray(np.abs(rng.normal(mean, spread, count)) * _RUNTIME_FACTOR)
