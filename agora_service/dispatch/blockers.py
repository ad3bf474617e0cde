"""Why a task waits, and for whom. Only those are named whose end, or turn, would make a difference."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Self

from agora_service.dispatch.dag_run import DagRun
from agora_service.dispatch.ledger import Amounts, demand_within
from agora_service.dispatch.messages import RunKey, TaskKey
from agora_service.dispatch.slots import LimitName, claims_of
from agora_service.dispatch.state import DispatchState
from agora_service.model import Option
from agora_service.model.quantities import TOLERANCE

MOST_NAMED = 3

_UNITS = {"vcpus": ("vCPU", "vCPUs"), "memory_gb": ("GB of memory",) * 2, "slots": ("slot", "slots")}
_LIMITS = {"dag": "max_active_tasks", "run": "max_active_tasks", "task": "max_active_tis_per_dag"}


@dataclass(frozen=True, slots=True)
class TaskName:
    """Names one task of one run."""

    dag_id: str
    run_id: str
    task_id: str

    @classmethod
    def of(cls, key: TaskKey) -> Self:
        return cls(*key.run, key.task_id)

    def seen_from(self, run: RunKey) -> str:
        is_own = (self.dag_id, self.run_id) == run
        return self.task_id if is_own else f"{self.task_id} of {self.dag_id} (run {self.run_id})"


@dataclass(frozen=True, slots=True)
class Holder:
    """A running task, and what it `holds` of whatever is short."""

    task: TaskName
    holds: Amounts
    instances: int | None = None
    """How many are running, if it is mapped."""
    overdraft: bool = False


@dataclass(frozen=True, slots=True)
class Wait:
    """Why a task has not started: what it `needs` is not `free` or is kept for those `ahead`, or another `cause`."""

    cause: str | None = None
    needs: Amounts = field(default_factory=dict)
    free: Amounts = field(default_factory=dict)
    limit: str | None = None
    """Airflow's own limit, if it is the `slots` of this that are short."""
    holders: Sequence[Holder] = ()
    has_more_holders: bool = False
    ahead: Sequence[TaskName] = ()
    """Tasks that have not started, and go first."""

    @property
    def blockers(self) -> list[TaskName]:
        return list(dict.fromkeys((*(holder.task for holder in self.holders), *self.ahead)))

    def words(self) -> Iterator[str | TaskName]:
        """A clause to follow "since", with the tasks left for the caller to name."""
        is_one = len(self.needs) == 1
        if self.cause:
            yield self.cause
        else:
            yield f"it needs {_amounts(self.needs)}{f' of {self.limit}' if self.limit else ''}, "
            yield f"{_amounts(self.free, bare=is_one)} {'is' if list(self.free.values()) == [1] else 'are'} free"
        for holder in self.holders:
            yield f"; {holder.instances:,} instance{'s' * (holder.instances > 1)} of " if holder.instances else "; "
            yield holder.task
            yield f" hold{'s' * ((holder.instances or 1) == 1)} {_amounts(holder.holds, bare=is_one)}"
            yield f", {'some ' * ((holder.instances or 1) > 1)}as an overdraft" * holder.overdraft
        yield "; other tasks hold the rest" * self.has_more_holders
        for number, task in enumerate(self.ahead):
            yield from (" and " if number else "; " if self.holders else ", but ", task)
        if self.ahead:
            yield " goes first" if len(self.ahead) == 1 else " go first"
            yield " and needs them too" * (not self.holders)

    def seen_from(self, run: RunKey) -> str:
        return "".join(word if isinstance(word, str) else word.seen_from(run) for word in self.words())


def lack_of_room(state: DispatchState, option: Option, awaited: Iterable[TaskKey] = ()) -> Wait | None:
    """None if the option fits. Of the `awaited`, those are ahead that are held for the same room."""
    ledger = state.ledger
    if not (lacking := {name: -spare for name, spare in ledger.spare_after(option).items() if spare < -TOLERANCE}):
        return None
    found = {key: None for name in lacking for key in _decisive(ledger.largest(name, MOST_NAMED + 1), lacking[name])}
    rivals = (key for key in awaited if _is_held_for(state, key, lacking))
    return Wait(
        needs=_part_of(demand_within(ledger.capacity, option), lacking),
        free=_part_of(ledger.free, lacking),
        holders=[_holder(state, key, ledger.held_by(key, lacking)) for key in islice(found, MOST_NAMED)],
        has_more_holders=len(found) > MOST_NAMED,
        ahead=[TaskName.of(key) for key in islice(rivals, MOST_NAMED)],
    )


def giving_way(state: DispatchState, option: Option, to: TaskKey, spare: Amounts) -> Wait:
    """The option fits, but only so much would be `spare` at the start of a task that is planned before it."""
    ledger, contested = state.ledger, [name for name, amount in spare.items() if amount < -TOLERANCE]
    needs = _part_of(demand_within(ledger.capacity, option), contested)
    return Wait(needs=needs, free=_part_of(ledger.free, contested), ahead=[TaskName.of(to)])


class TakenSlots:
    """Who has the slots of Airflow's limits. It looks at all that is booked, so it is not for admissions."""

    def __init__(self, state: DispatchState) -> None:
        self._state = state

    def lack_of(self, run: DagRun, task_id: str) -> Wait | None:
        for limit, size, slots in claims_of(run, task_id):
            taken = self._by_limit[limit]
            if (lacking := taken.total() + slots - size) > 0:
                found = _decisive(taken.most_common(MOST_NAMED + 1), lacking)
                return Wait(
                    needs={"slots": slots},
                    free={"slots": max(size - taken.total(), 0)},
                    limit=f"Airflow's pool {limit[1]}" if limit[0] == "pool" else f"Airflow's {_LIMITS[limit[0]]}",
                    holders=[_holder(self._state, key, {"slots": taken[key]}) for key in found[:MOST_NAMED]],
                    has_more_holders=len(found) > MOST_NAMED,
                )
        return None

    @cached_property
    def _by_limit(self) -> Mapping[LimitName, Counter[TaskKey]]:
        taken: defaultdict[LimitName, Counter[TaskKey]] = defaultdict(Counter)
        for key in self._state.ledger.grants:
            for claim in claims_of(self._state.runs[key.run], key.task_id):
                taken[claim.limit][key.task] += claim.slots
        return taken


def _decisive(largest_first: Iterable[tuple[TaskKey, float]], lacking: float) -> list[TaskKey]:
    """The fewest holders whose ends would make up what is lacking, and any that would do in the last one's place."""
    found, is_enough = [], False
    for key, amount in largest_first:
        if amount >= lacking - TOLERANCE:
            is_enough = True
        elif is_enough:
            break
        else:
            lacking -= amount
        found.append(key)
    return found


def _holder(state: DispatchState, key: TaskKey, holds: Amounts) -> Holder:
    running, records = state.ledger.instances[key], state.runs[key.run].attempts[key.task_id]
    # Of a mapped task's instances, the last to start is the one that did not fit.
    is_overdraft = records[next(reversed(running))].overdraft
    return Holder(TaskName.of(key), holds, None if -1 in running else len(running), is_overdraft)


def _is_held_for(state: DispatchState, key: TaskKey, resources: Iterable[str]) -> bool:
    run = state.runs[key.run]
    if not state.is_active(key) or key in state.ledger.instances or (step := run.step(key.task_id)) is None:
        return False
    return any(run.graph.option(key.task_id, step.option).demand.get(name) for name in resources)


def _part_of(amounts: Amounts, names: Iterable[str]) -> Amounts:
    return {name: amounts[name] for name in names}


def _amounts(amounts: Amounts, *, bare: bool = False) -> str:
    def one(name: str, amount: float) -> str:
        number = f"{round(amount, 3):,.10g}"
        return number if bare else f"{number} {_UNITS.get(name, (name, name))[amount != 1]}"

    return " and ".join(one(*each) for each in amounts.items())
