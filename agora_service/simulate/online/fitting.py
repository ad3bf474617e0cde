"""Fits arriving DAGs to the cluster by the baseline's rules, before any policy sees them."""

from dataclasses import replace

from agora_service.dispatch.ledger import Amounts
from agora_service.model import Dag, Problem, TaskRef
from agora_service.model.errors import suggestion
from agora_service.solve.menus import NoOptionError, make_menus


class Fitting:
    """It keeps count of what it had to change."""

    def __init__(self, capacity: Amounts) -> None:
        self._capacity = capacity
        self._demanded: set[str] = set()
        self._first_resized: TaskRef | None = None
        self.resized_tasks = 0
        self.infeasible: dict[str, str] = {}
        """The reason, by DAG id."""

    def fitted(self, dag: Dag) -> Dag | None:
        """The DAG with only the options that fit, and none of its tasks started. None if some task has no option."""
        # A replay begins before anything has started and, like the service, sizes every task by itself.
        tasks = tuple(
            replace(task, started=None, option_group=None) if task.started or task.option_group else task
            for task in dag.tasks
        )
        problem = Problem((replace(dag, tasks=tasks),), self._capacity)
        try:
            menus = make_menus(problem)
        except NoOptionError as error:
            self.infeasible[dag.id] = str(error)
            return None
        fitted = []
        for ref, task in problem.tasks.items():
            current = menus.baseline[ref]
            self._demanded.update(current.demand)
            if task.current not in (None, current.name):
                self.resized_tasks += 1
                self._first_resized = self._first_resized or ref
            is_whole = task.current == current.name and len(menus.options[ref]) == len(task.options)
            fitted.append(task if is_whole else replace(task, options=tuple(menus.options[ref]), current=current.name))
        return replace(dag, tasks=tuple(fitted))

    def warnings(self) -> tuple[str, ...]:
        warnings = [
            f"Resource {name!r} is not in 'capacity', so it is unlimited."
            + suggestion(name, self._capacity.keys() - self._demanded)
            for name in sorted(self._demanded - self._capacity.keys())
        ]
        if self.resized_tasks:
            warnings.append(
                f"Tasks whose current option does not fit the capacity take the largest that does in its place: "
                f"{self.resized_tasks:,} of them, first {self._first_resized}."
            )
        if reason := next(iter(self.infeasible.values()), None):
            warnings.append(f"DAGs that cannot run are left out: {len(self.infeasible):,} of them. {reason}")
        return tuple(warnings)
