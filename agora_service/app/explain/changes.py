"""Reads the changes of a what-if as they are typed, and makes them. Each comes back with its description."""

import math
import re
from dataclasses import replace
from datetime import UTC

from agora_service.app.explain.names import find_dags
from agora_service.formats.deadlines import Span, parse_deadline
from agora_service.formats.durations import parse_duration
from agora_service.model import Dag, Problem, ProblemError
from agora_service.model.errors import suggestion
from agora_service.report import wording

_MOST_CAPACITY = 1e15
_DATA_SCALES = (0.001, 1000)
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[0-9]{1,2})?"
_AMOUNT = re.compile(rf"(?P<sign>[+-])?(?P<number>{_NUMBER})(?P<unit>[%x])?")
_SHIFT = re.compile(r"(?P<sign>[+-])(?P<span>.+)|(?P<worded>.+) (?P<way>earlier|later)")


def _amount(text: str, now: float) -> float | None:
    """Read `512`, `+64`, `+50%`, `150%` or `2x`."""
    found = _AMOUNT.fullmatch("".join(text.lower().replace("\N{MULTIPLICATION SIGN}", "x").split()))
    if not found or (found["sign"] and found["unit"] == "x"):
        return None
    amount = float(found["number"]) * {"%": now / 100, "x": now}.get(found["unit"], 1)
    return {"+": now + amount, "-": now - amount}.get(found["sign"], amount)


def parse_data_scale(text: str) -> float:
    scale, (least, most) = _amount(text, 1.0), _DATA_SCALES
    if scale is None or not least <= scale <= most:
        raise ProblemError(f"--if-data is {text!r}. Give a multiple from {least} to {most}, such as 2, 2x or +50%.")
    return scale


def with_capacity(problem: Problem, text: str) -> tuple[Problem, list[str]]:
    """`vcpus=512,memory_gb=+50%`; or, without a name, a multiple of every resource."""
    capacity = dict(problem.capacity)
    for part in text.split(","):
        name, _, written = (word.strip() for word in part.rpartition("="))
        if not problem.capacity:
            raise ProblemError("The problem has no 'capacity' to change. Give today's with --capacity.")
        if name and name not in capacity:
            hint = suggestion(name, capacity)
            raise ProblemError(
                f"--if-capacity names {name!r}, but the problem limits only {', '.join(capacity)}.{hint}"
            )
        for resource in [name] if name else capacity:
            amount = _amount(written, problem.capacity[resource])
            is_clear = name or len(capacity) == 1 or not written[-1:].isdigit()
            if amount is None or not is_clear or not 0 <= amount <= _MOST_CAPACITY:
                raise ProblemError(f"--if-capacity is {text!r}. Write it as vcpus=512, vcpus=+64, vcpus=+50% or 2x.")
            capacity[resource] = round(amount, 9)
    changed = [name for name in capacity if capacity[name] != problem.capacity[name]]
    described = [f"{name} {problem.capacity[name]:,.10g} -> {capacity[name]:,.10g}" for name in changed]
    return replace(problem, capacity=capacity), described or ["capacity as it is"]


def with_deadline(problem: Problem, text: str) -> tuple[Problem, list[str]]:
    """`[DAG=]WHEN`. Without a DAG it is for those that have a deadline or, if none has, for all."""
    name, _, when = (word.strip() for word in text.rpartition("="))
    dags = find_dags(problem, name) if name else [dag for dag in problem.dags if dag.deadline_s is not None]
    deadlines_s = {dag.id: _deadline_s(problem, dag, when) for dag in dags or problem.dags}

    def changed(dag: Dag) -> Dag:
        return replace(dag, deadline_s=deadlines_s[dag.id]) if dag.id in deadlines_s else dag

    owners = name or (next(iter(deadlines_s)) if len(deadlines_s) == 1 else wording.count(len(deadlines_s), "DAG"))
    return replace(problem, dags=tuple(map(changed, problem.dags))), [f"deadline of {owners}: {when}"]


def _deadline_s(problem: Problem, dag: Dag, when: str) -> float:
    if (shift_s := _shift_s(when)) is not None:
        if dag.deadline_s is None:
            raise ProblemError(f"DAG {dag.id!r} has no deadline to move. Give --if-deadline a span, such as 2h.")
        return max(dag.deadline_s + shift_s, 0.0)
    deadline = parse_deadline(when)
    if isinstance(deadline, Span):
        return dag.release_s + deadline.length.total_seconds()
    if (window := problem.window) is None:
        raise ProblemError(f"The problem has no 'window', so {when!r} is not on its clock. Give a span, such as 2h.")
    return window.seconds(deadline.first_after(window.moment(dag.release_s), window.zone or UTC))


def _shift_s(when: str) -> float | None:
    found = _SHIFT.fullmatch(when.lower())
    seconds = parse_duration(found["span"] or found["worded"]) if found else None
    if not found or seconds is None or not math.isfinite(seconds):
        return None
    return -seconds if found["sign"] == "-" or found["way"] == "earlier" else seconds
