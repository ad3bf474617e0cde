"""What is left to choose. A started task is pinned; any other has the options that fit, one of them its baseline."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from agora_service.model import Option, PlannedTask, Problem, Task, TaskRef
from agora_service.model.errors import suggestion
from agora_service.model.quantities import TOLERANCE

_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class Slot:
    """One task's option and start."""

    ref: TaskRef
    option: Option
    start_s: float

    @classmethod
    def of(cls, task: PlannedTask, problem: Problem) -> Self:
        return cls(task.ref, problem.option_of(task.ref, task.option), task.start_s)

    @property
    def end_s(self) -> float:
        return round(self.start_s + self.option.duration_s, 11)


@dataclass(frozen=True)
class Pins:
    """Those still running are split, each part by end: once the `overflow` has ended, the `running` ones fit."""

    by_ref: Mapping[TaskRef, Slot]  # In start order.
    overflow: tuple[Slot, ...]
    running: tuple[Slot, ...]
    fit_from_s: float
    warnings: tuple[str, ...]


def find_pins(problem: Problem, in_dependency_order: Iterable[TaskRef]) -> Pins:
    slots = [
        Slot(ref, option, started.start_s)
        for ref in in_dependency_order
        if (started := problem.tasks[ref].started) and (option := problem.tasks[ref].option(started.option))
    ]
    by_ref = {pin.ref: pin for pin in sorted(slots, key=lambda pin: pin.start_s)}
    unfinished = sorted(
        (pin for pin in by_ref.values() if pin.end_s > problem.now_s and pin.option.duration_s > 0),
        key=lambda pin: pin.end_s,
    )
    overflowing, warnings = 0, []
    for resource, capacity in problem.capacity.items():
        demands = [pin.option.demand.get(resource, 0.0) for pin in unfinished]
        ended, held = len(demands), 0.0
        while ended and held + demands[ended - 1] <= capacity + TOLERANCE / 2:
            ended -= 1
            held += demands[ended]
        if ended:
            overflowing = max(overflowing, ended)
            warnings.append(
                f"The started tasks hold {math.fsum(demands):.12g} {resource}, over the capacity of {capacity:.12g}. "
                f"Nothing else starts until they fit, at {unfinished[ended - 1].end_s:.12g} s."
            )
    fit_from_s = unfinished[overflowing - 1].end_s if overflowing else problem.now_s
    return Pins(by_ref, tuple(unfinished[:overflowing]), tuple(unfinished[overflowing:]), fit_from_s, tuple(warnings))


class NoOptionError(Exception):
    """A task has no option left. The message is the plan's reason."""


@dataclass(frozen=True)
class TaskOptions:
    """The tasks of an option group list the same names in the same order."""

    options: Mapping[TaskRef, Sequence[Option]]
    baseline: Mapping[TaskRef, Option]
    warnings: tuple[str, ...]


def open_options(problem: Problem) -> TaskOptions:
    options: dict[TaskRef, Sequence[Option]] = {}
    baseline: dict[TaskRef, Option] = {}
    resized = []
    limits = {resource: capacity + TOLERANCE / 2 for resource, capacity in problem.capacity.items()}
    for ref, task in problem.tasks.items():
        if task.started:
            continue
        fitting = options[ref] = _fitting(task.options, limits)
        if not fitting:
            raise NoOptionError(_why_nothing_fits(problem, ref, task))
        current = next((option for option in fitting if task.current in (None, option.name)), None)
        baseline[ref] = current or max(fitting, key=lambda option: _size(problem, option))
        if current is None:
            resized.append(
                f"The current option {task.current!r} of {ref} does not fit the capacity, "
                f"so its baseline is the largest that does, {baseline[ref].name!r}."
            )
    if len(resized) > _MOST_NAMED:
        resized[_MOST_NAMED:] = [f"The same holds for {len(resized) - _MOST_NAMED} more tasks."]
    _align_groups(problem, options)
    return TaskOptions(options, baseline, (*_unmatched_names(problem), *resized, *_split_groups(problem, baseline)))


def _fitting(options: Sequence[Option], limits: Mapping[str, float]) -> Sequence[Option]:
    too_large = {
        id(option) for option in options for name, need in option.demand.items() if need > limits.get(name, need)
    }
    if not too_large:
        return options
    return [option for option in options if id(option) not in too_large or option.duration_s == 0]


def _size(problem: Problem, option: Option) -> tuple[float, float, float]:
    shares = [option.demand.get(resource, 0.0) / limit for resource, limit in problem.capacity.items() if limit > 0]
    return max(shares, default=0.0), sum(shares), -option.duration_s


def _why_nothing_fits(problem: Problem, ref: TaskRef, task: Task) -> str:
    def excess(option: Option) -> dict[str, float]:
        return {name: need for name, need in option.demand.items() if need > problem.capacity.get(name, need)}

    def overshoot(option: Option) -> float:
        return max(need / max(problem.capacity[name], TOLERANCE) for name, need in excess(option).items())

    nearest = min(task.options, key=overshoot)
    needs = " and ".join(
        f"{need:.12g} {name} where there are {problem.capacity[name]:.12g}" for name, need in excess(nearest).items()
    )
    return (
        f"No option of {ref} fits the capacity: the nearest, {nearest.name!r}, needs {needs}. "
        "Raise the capacity, or add a smaller option."
    )


def _align_groups(problem: Problem, options: dict[TaskRef, Sequence[Option]]) -> None:
    groups: dict[str, list[TaskRef]] = defaultdict(list)
    for ref, task in problem.tasks.items():
        if task.option_group is not None:
            groups[task.option_group].append(ref)
    for group, members in groups.items():
        by_name = {ref: {option.name: option for option in options[ref]} for ref in members if ref in options}
        pinned = {pin.option for ref in members if (pin := problem.tasks[ref].started)}
        names = list(pinned) or [option.name for option in options[members[0]]]
        shared = [name for name in names if all(name in named for named in by_name.values())]
        if not shared:
            raise NoOptionError(
                f"No option that the tasks of option_group {group!r} can share fits the capacity. "
                "Raise the capacity, or take tasks out of the group."
            )
        for ref, named in by_name.items():
            options[ref] = [named[name] for name in shared]


def _split_groups(problem: Problem, baseline: Mapping[TaskRef, Option]) -> Iterable[str]:
    names: dict[str, set[str]] = defaultdict(set)
    for ref, task in problem.tasks.items():
        if task.option_group is not None:
            names[task.option_group].add(task.started.option if task.started else baseline[ref].name)
    for group in [group for group, taken in names.items() if len(taken) > 1][:_MOST_NAMED]:
        yield (
            f"The tasks of option_group {group!r} run on different options in the baseline, which no plan may do, "
            "so the plan can be worse than it. Give them the same 'current'."
        )


def _unmatched_names(problem: Problem) -> Iterable[str]:
    demanded: set[str] = set()
    consumed: set[str] = set()
    for task in problem.tasks.values():
        demanded.update(*(option.demand for option in task.options))
        consumed.update(*(option.consumes for option in task.options))
    for resource in sorted(demanded - problem.capacity.keys()):
        hint = suggestion(resource, problem.capacity.keys() - demanded)
        yield f"Resource {resource!r} is not in 'capacity', so it is unlimited.{hint}"
    for name in sorted(problem.budgets.consumes.keys() - consumed):
        yield f"No option consumes {name!r}, so its budget has no effect.{suggestion(name, consumed)}"
