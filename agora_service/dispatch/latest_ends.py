"""How late each run of a joint plan may end. Times are from now."""

import math
from typing import NamedTuple

from agora_service.dispatch.remainder import Remainder
from agora_service.model import Option, Task
from agora_service.model.quantities import TOLERANCE


class LatestEnd(NamedTuple):
    """The baseline meets every run's `safe_s` at once. `wanted_s` may be sooner, and then may prove impossible."""

    safe_s: float
    wanted_s: float
    is_deadline: bool = False


def latest_end(remainder: Remainder, baseline_s: float, now_s: float) -> LatestEnd:
    prepared = remainder.prepared
    deadline_s = math.inf if prepared.deadline_s is None else prepared.deadline_s - now_s
    if deadline_s < baseline_s - TOLERANCE:
        return LatestEnd(baseline_s, baseline_s if remainder.run.misses_deadline else deadline_s, is_deadline=True)
    wants_speed = prepared.has_goal and prepared.weight == 1
    if wants_speed or not (prepared.has_goal or prepared.deadline_s is not None):
        allowed_s = _whole_baseline_s(remainder, baseline_s, now_s)
    else:
        allowed_s = math.inf if prepared.latest_end_s is None else max(prepared.latest_end_s - now_s, baseline_s)
    allowed_s = min(allowed_s, deadline_s)
    return LatestEnd(max(allowed_s, baseline_s), allowed_s)


def is_out_of_reach(remainder: Remainder, end_s: float) -> bool:
    """Whether the run would end later even with the cluster to itself."""
    return remainder.shortest_s(lambda task: task.options) > end_s + TOLERANCE


def _whole_baseline_s(remainder: Remainder, baseline_s: float, now_s: float) -> float:
    """The baseline of what is left forgets that started tasks were slowed, on the promise that later ones be faster.

    So the run's first baseline stands, as far as the options that are planned explain the difference.
    """
    run = remainder.run
    if run.baseline_end_s is None:
        return baseline_s

    def planned(task: Task) -> list[Option]:
        step = run.step(task.id)
        return [(step and task.option(step.option)) or as_written(task)[0]]

    def as_written(task: Task) -> list[Option]:
        return [task.option(task.current or "") or task.options[0]]

    on_plan_s = baseline_s + remainder.shortest_s(planned) - remainder.shortest_s(as_written)
    return sorted((baseline_s, on_plan_s, run.baseline_end_s - now_s))[1]
