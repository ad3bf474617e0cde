"""What is left of one run, as a DAG of the joint problem.

Its clock starts now, and its costs are in seconds.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from agora_service.dispatch.choice import choose
from agora_service.dispatch.dag_run import AttemptRecord, DagRun, ReferencePoint, option_of
from agora_service.dispatch.intervals import Interval, in_waves, left_of, without_interval
from agora_service.dispatch.ledger import Amounts, demand_within
from agora_service.dispatch.slots import LimitName, claims_of, most_instances
from agora_service.model import Dag, Option, Started, Task, TaskRef, longest_chains_s
from agora_service.model.goals import LEAST_WEIGHT
from agora_service.model.problem import RESCUE
from agora_service.model.quantities import TOLERANCE

_HIGHEST_COST_S = 1e12
OVERRUN_SHARE_LEFT = 0.25
_SAVED_PREFERENCE = 100


class ResidualDag:
    """A mapped task is one task, whose instances run in waves."""

    def __init__(self, run: DagRun, dag_id: str, capacity: Amounts, now_s: float, *, for_trial: bool = False) -> None:
        self.run, self.prepared, self.id = run, run.graph, dag_id
        self._capacity, self._now_s = capacity, now_s
        self.confidence = (run.graph.trial_confidence if for_trial else None) or run.graph.confidence
        self.warnings: list[str] = []

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        left = (task for task in self.prepared.dag.tasks if task.id not in self.run.ended)
        return tuple(self._pinned(task) if self.is_pinned(task.id) else self._open(task) for task in left)

    @cached_property
    def upstream(self) -> Mapping[str, list[str]]:
        return {task.id: [ref.task for ref in task.upstream] for task in self.tasks}

    def dag(self, *, keeps_promises: bool = False, may_spend: bool = True) -> Dag:
        """Without its limits. The solver's baseline is on the `current` options, and no latest end is before that.

        Unless it `may_spend`, a run that only saves gets no option that costs more than the current one.
        """
        promised = self._promised if keeps_promises else {}
        tasks = [replace(task, current=promised[task.id]) if task.id in promised else task for task in self.tasks]
        if self.prepared.only_saves:
            tasks = _self_financed(tasks) if may_spend else [_at_most(task, 0.0) for task in tasks]
        return Dag(self.id, tuple(tasks), confidence=self.confidence, correlation=self.prepared.correlation)

    @cached_property
    def _promised(self) -> dict[str, str]:
        """The faster options that were planned to win back the time of tasks which have started on slower ones.

        The baseline of what is left would forget them. A run that only saves keeps as many as it has saved for.
        """
        run, option = self.run, self.prepared.option
        started = [
            (option(task_id, record.booked), option(task_id))
            for task_id in run.attempts.keys() & self.prepared.tasks.keys()
            for record in run.records(task_id)
            if record.outcome != "failed"
        ]
        if not self.prepared.keeps_usual_end or all(taken.duration_s <= own.duration_s for taken, own in started):
            return {}
        spare = math.fsum(_cost(own) - _cost(taken) for taken, own in started) if self.prepared.only_saves else math.inf
        promised = {}
        for task in self.tasks:
            if (step := run.step(task.id)) and task.option(step.option) and not task.started:
                planned, own = option(task.id, step.option), option(task.id)
                extra = (_cost(planned) - _cost(own)) * run.instances(task.id)
                if planned.duration_s < own.duration_s and extra <= spare:
                    promised[task.id], spare = planned.name, spare - extra
        return promised

    def width(self, task_id: str, option: Option, count: int) -> int:
        """How many of `count` instances can run at once."""
        if count <= 1:
            return 1
        demand = demand_within(self._capacity, option)
        fitting = (int((self._capacity[name] + TOLERANCE / 2) / amount) for name, amount in demand.items())
        return max(1, min(count, most_instances(self.run, task_id, count), *fitting))

    def at_once(self, task: Task, option: Option) -> tuple[int, int]:
        """For one of its `tasks` on this option: how many instances run at once, and how many are left in all."""
        if (count := self.run.instances(task.id)) == 1:
            return 1, 1
        count -= sum(record.is_final for record in self.run.records(task.id)) if task.started else 0
        return self.width(task.id, self.prepared.option(task.id, option.name), count), count

    def cannot_end_by(self, end_s: float) -> bool:
        """Whether it would end later even with the cluster to itself."""
        options = {task.id: task.options for task in self.tasks}
        return _shortest_s(options, self.upstream, self._capacity) > end_s + TOLERANCE

    def own_reference(self) -> ReferencePoint:
        """The whole run as written, with the cluster to itself."""
        run = self.run
        today = {
            task: self._in_waves(task, run.graph.option(task), run.instances(task), 1.0) for task in run.graph.tasks
        }
        time_s = _shortest_s({task: [its] for task, its in today.items()}, run.graph.upstream, self._capacity)
        busy_s: defaultdict[LimitName, float] = defaultdict(float)
        for task, its in today.items():
            width = self.width(task, run.graph.option(task), run.instances(task))
            for claim in claims_of(run, task):
                busy_s[claim.limit] += its.duration_s * width * claim.slots / claim.size
        return ReferencePoint(
            max([time_s, *busy_s.values()]), math.fsum(option.cost or 0.0 for option in today.values())
        )

    @cached_property
    def _seconds_per_cost(self) -> float:
        """The seconds that one unit of cost is worth by equation 1, which also does away with the run's own unit."""
        weight = 1.0 if self.run.misses_deadline else self.prepared.weight
        weight = min(max(weight, LEAST_WEIGHT), 1 - LEAST_WEIGHT)
        time_s, cost = self.run.reference or self.own_reference()
        return (1 - weight) / weight * max(time_s, 1.0) / cost if cost else 0.0

    def _in_waves(self, task_id: str, option: Option, count: int, per_cost: float) -> Option:
        width = self.width(task_id, option, count)
        is_here = self.run.traits_of(task_id).managed and task_id not in self.run.absent
        demand = demand_within(self._capacity, option) if is_here else {}
        return replace(
            in_waves(self._trusted(task_id, option), math.ceil(count / width), width, self._scatter(task_id)),
            cost=min(_cost(option) * count * per_cost, _HIGHEST_COST_S),
            demand=demand if width == 1 else {name: amount * width for name, amount in demand.items()},
        )

    def _trusted(self, task_id: str, option: Option) -> Option:
        return option if self.run.traits_of(task_id).is_predicted else without_interval(option)

    def _scatter(self, task_id: str) -> float | None:
        return self.prepared.tasks[task_id].scatter

    def is_pinned(self, task_id: str) -> bool:
        return self.run.has_begun(task_id) and self.run.is_expected(task_id)

    def _pinned(self, task: Task) -> Task:
        run, step = self.run, self.run.step(task.id)
        records = run.records(task.id)
        running = [(record, run.booked_option(task.id, record)) for record in records if record.running]
        to_start = run.instances(task.id) - len(running) - sum(record.is_final for record in records)
        planned = run.graph.option(task.id, step.option if step else None)
        rest = self._in_waves(task.id, planned, max(to_start, 0), 0.0)
        demand: dict[str, float] = {}
        for _, option in running if run.is_dispatched(task.id) else ():
            for name, amount in demand_within(self._capacity, option).items():
                demand[name] = demand.get(name, 0.0) + amount
        for name, amount in rest.demand.items() if to_start > 0 else ():
            demand[name] = max(demand.get(name, 0.0), amount)
        lefts = [self._left(record, self._trusted(task.id, option)) for record, option in running]
        left_s, low_s, high_s = (
            max((left[at] for left in lefts), default=0.0) + rest_s
            for at, rest_s in enumerate((rest.duration_s, *Interval.of(rest)))
        )
        left = Option(planned.name, left_s, 0.0, demand)
        left = replace(left, low_s=low_s, high_s=high_s) if low_s < high_s else left
        return Task(task.id, (left,), started=Started(planned.name, 0.0))

    def _left(self, record: AttemptRecord, option: Option) -> tuple[float, float, float]:
        """The time that is planned for, and its interval."""
        elapsed_s = self._now_s - (self._now_s if record.start_s is None else record.start_s)
        left_s = option.duration_s - elapsed_s
        left_s = max(round(left_s if left_s > 0 else OVERRUN_SHARE_LEFT * elapsed_s), 1)
        return left_s, *left_of(option, elapsed_s, left_s, self.confidence)

    def _open(self, task: Task) -> Task:
        run = self.run
        only = self._only_option(task)
        options = [only] if only else self._fitting(task)
        # A task that has asked needs nothing more of its upstreams, whatever its trigger rule.
        has_asked = any(record.held for record in run.records(task.id))
        upstream = () if has_asked else (other for other in run.graph.upstream[task.id] if other not in run.ended)
        current = run.graph.option(task.id)
        if all(option is not current for option in options):
            current = max(options, key=lambda option: sum(option.demand.values()))
        refs = tuple(TaskRef(self.id, other) for other in upstream)
        return Task(task.id, self._priced(task.id, options), refs, current.name, scatter=task.scatter)

    def _priced(self, task_id: str, options: list[Option]) -> tuple[Option, ...]:
        run, count, rate = self.run, self.run.instances(task_id), self._seconds_per_cost
        state = (task_id in run.absent, run.misses_deadline, self._is_last_try(task_id))
        key = (task_id, count, rate, *state, *(option.name for option in options))
        if key not in run.priced_options:
            priced = [self._in_waves(task_id, option, count, rate) for option in self._surcharged(task_id, options)]
            run.priced_options[key] = self._favouring_saved(task_id, priced)
        return run.priced_options[key]

    def _surcharged(self, task_id: str, options: list[Option]) -> list[Option]:
        """Only differences count, so all are raised alike if that keeps one from being negative."""
        traits = self.run.traits_of(task_id)
        if traits.search is None or traits.saved_option:
            return options
        surcharges, offered = traits.search.surcharges, self.prepared.tasks[task_id].options
        costs = {option.name: _cost(option) + surcharges.get(option.name, 0.0) for option in offered}
        if self._is_last_try(task_id) and self.run.may_start_trials:
            for name, trial in traits.trials.items():
                if name in costs and trial.on_last_try in costs:
                    costs[trial.on_last_try] = min(costs[trial.on_last_try], costs[name])
        lift = max(-min(costs.values()), 0.0)
        return [replace(option, cost=costs[option.name] + lift) for option in options]

    def _favouring_saved(self, task_id: str, options: list[Option]) -> tuple[Option, ...]:
        """Every other option is made too expensive to choose, but stays open to a run that could not end in time."""
        saved = self.run.traits_of(task_id).saved_option
        if self.run.misses_deadline or all(option.name != saved for option in options):
            return tuple(options)
        extra = min(_SAVED_PREFERENCE * max(o.duration_s + (o.cost or 0.0) + 1 for o in options), _HIGHEST_COST_S)
        return tuple(o if o.name == saved else replace(o, cost=(o.cost or 0.0) + extra) for o in options)

    def _only_option(self, task: Task) -> Option | None:
        run, step = self.run, self.run.step(task.id)
        for record in run.records(task.id):
            if not record.held:
                return run.graph.option(task.id, step.option if step and run.traits_of(task.id).mapped else None)
            if step or record.try_number > 1:
                choice = choose(run, task.id, record)
                if choice.option.name == RESCUE:  # A plan names only the task's own options.
                    return run.graph.option(task.id)
                if not choice.is_applied or record.try_number > 1:
                    return choice.option
        if (control := run.traits_of(task.id).control).fixes_size:
            return run.graph.option(task.id, control.size)
        return run.graph.option(task.id, step.option) if step and task.id in run.absent else None

    def _fitting(self, task: Task) -> list[Option]:
        traits, barred = self.run.traits_of(task.id), self.run.barred_options(task.id)
        if self._is_last_try(task.id):
            barred.update(option.name for option in task.options if traits.needs_retry_for(option.name))
            barred.update(name for name, trial in traits.trials.items() if trial.on_last_try != name)
        fitting = [option for option in task.options if option.name not in barred]
        for name, limit in self._capacity.items():
            fitting = [option for option in fitting if option.demand.get(name, 0) <= limit or not option.duration_s]
        if not fitting:
            self.warnings.append(f"No option of {task.id!r} fits the capacity, so it gets the cluster to itself.")
        return fitting or [self.run.graph.option(task.id)]

    def _is_last_try(self, task_id: str) -> bool:
        return any(record.ask.last_try for record in self.run.records(task_id))


def costs_more(dag: Dag, chosen: Mapping[str, str]) -> bool:
    """Whether these options, by task, cost more in all than the current ones."""
    return math.fsum(_cost(option_of(task, chosen[task.id])) - _cost(option_of(task)) for task in dag.tasks) > TOLERANCE


def _self_financed(tasks: Sequence[Task]) -> list[Task]:
    """Leave out each option that costs more than all the other tasks could save."""
    savings = [_cost(option_of(task)) - min(map(_cost, task.options)) for task in tasks]
    total = math.fsum(savings)
    return [_at_most(task, total - saving) for task, saving in zip(tasks, savings, strict=True)]


def _at_most(task: Task, extra: float) -> Task:
    limit = _cost(option_of(task)) + extra + TOLERANCE
    return replace(task, options=tuple(option for option in task.options if _cost(option) <= limit))


def _cost(option: Option) -> float:
    return option.cost or 0.0


def _shortest_s(
    options: Mapping[str, Sequence[Option]], upstream: Mapping[str, Iterable[str]], capacity: Amounts
) -> float:
    """The longest chain, or the time that the scarcest resource needs."""
    least_s = {task_id: min(option.duration_s for option in its) for task_id, its in options.items()}
    ends_s = (start_s + least_s[task_id] for task_id, start_s in longest_chains_s(upstream, least_s).items())
    busy_s = (
        sum(min(o.duration_s * o.demand.get(name, 0) for o in its) for its in options.values()) / limit
        for name, limit in capacity.items()
        if limit > 0
    )
    return max([0.0, *ends_s, *busy_s])
