"""A plan by DAG: when each run ends, and what changes for all its runs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from agora_service.model import Change, Dag, Option, PlannedDag, PlannedRun, Problem, TaskRef, structure_of
from agora_service.solve.pins import Slot
from agora_service.solve.timetable import dag_ends_s


def planned_dags(
    problem: Problem, slots: Sequence[Slot], baseline: Mapping[TaskRef, Option], baseline_ends_s: Mapping[str, float]
) -> tuple[PlannedDag, ...]:
    ends_s, chosen = dag_ends_s(slots), {slot.ref: slot.option for slot in slots}
    runs: defaultdict[str, list[Dag]] = defaultdict(list)
    for dag in problem.dags:
        runs[dag.run_of or dag.id].append(dag)

    def planned(run: Dag) -> PlannedRun:
        times_s = {"end_s": ends_s[run.id], "baseline_end_s": baseline_ends_s[run.id]}
        return PlannedRun(id=run.id, release_s=run.release_s, deadline_s=run.deadline_s, **times_s)

    def changes(run: Dag) -> Iterator[Change]:
        for task in run.tasks:
            after = chosen[ref := TaskRef(run.id, task.id)]
            if (before := baseline.get(ref, after)).name != after.name:
                yield Change(task=task.id, before=before, after=after)

    return tuple(
        PlannedDag(id=name, structure=_structure(its[0]), runs=tuple(map(planned, its)), changes=tuple(changes(its[0])))
        for name, its in runs.items()
    )


def _structure(dag: Dag) -> str:
    return dag.structure or structure_of({t.id: [r.task for r in t.upstream if r.dag == dag.id] for t in dag.tasks})
