"""A problem together with what sizing knew of its tasks."""

from collections.abc import Mapping
from dataclasses import dataclass

from agora_service.model import Problem, TaskRef
from agora_service.sizing import SizedTask


@dataclass(frozen=True, slots=True)
class SizedProblem:
    """`sized` has the bills, layouts and evidence of each task whose options were predicted."""

    problem: Problem
    sized: Mapping[TaskRef, SizedTask]
