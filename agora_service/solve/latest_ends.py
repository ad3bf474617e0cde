"""Keeps a plan from delaying DAGs whose owners have not allowed it."""

from collections.abc import Mapping
from dataclasses import replace

from agora_service.model import Dag, Problem


def held_to_baseline(problem: Problem, baseline_ends_s: Mapping[str, float]) -> Problem:
    """Turn each `latest_end_s` into a deadline, now that the baseline is known."""

    def held(dag: Dag) -> Dag:
        if dag.latest_end_s is None:
            return dag
        end_s = max(dag.latest_end_s, baseline_ends_s[dag.id])
        is_tighter = dag.deadline_s is None or end_s < dag.deadline_s
        return replace(dag, deadline_s=end_s) if is_tighter else replace(dag, latest_end_s=None)

    if all(dag.latest_end_s is None for dag in problem.dags):
        return problem
    return replace(problem, dags=tuple(map(held, problem.dags)))
