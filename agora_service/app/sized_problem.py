"""A problem together with what sizing knew of its tasks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from agora_service.model import Problem, TaskRef
from agora_service.sizing import SizedTask


@dataclass(frozen=True, slots=True)
class SizedProblem:
    """`sized` has the bills, layouts and evidence of each task whose options were predicted."""

    problem: Problem
    sized: Mapping[TaskRef, SizedTask]

    @classmethod
    def of(cls, problem: Problem, as_written: Mapping[TaskRef, SizedTask]) -> Self:
        """Each run of a recurring DAG gets what is known of that DAG's tasks."""
        written_id = {dag.id: dag.run_of or dag.id for dag in problem.dags}
        found = ((ref, as_written.get(TaskRef(written_id[ref.dag], ref.task))) for ref in problem.tasks)
        return cls(problem, {ref: sized for ref, sized in found if sized})
