"""How an explanation writes one problem's names, times and costs, and how much of a long list it shows."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.text import Text

from agora_service.model import Problem, TaskRef
from agora_service.report import wording
from agora_service.report.bottlenecks import Link
from agora_service.report.clock import Clock

_Item = TypeVar("_Item")


class Terms:
    def __init__(self, problem: Problem, in_full: bool) -> None:
        self.problem, self.in_full = problem, in_full
        self.dags = {dag.id: dag for dag in problem.dags}
        self.time = Clock(problem.window.moment(0) if problem.window else None).day_and_time

    def name(self, dag: str, task: str) -> str:
        return task if len(self.dags) == 1 else f"{dag}.{task}"

    def written_name(self, ref: TaskRef) -> str:
        """The same for every run of a recurring task."""
        return self.name(self.dags[ref.dag].run_of or ref.dag, ref.task)

    def cost(self, amount: float) -> str:
        return f"{wording.amount(amount)} {self.problem.cost_unit}"

    def why_then(self, link: Link) -> str:
        waited = wording.duration(link.waited_s)
        return {
            "release": "at its release",
            "upstream": "after its upstream",
            "capacity": f"after {waited} waiting for {' and '.join(link.resources)}",
            "order": f"after {waited} waiting its turn",
            "started": "before this plan",
        }[link.cause]

    def first(self, items: Sequence[_Item], most: int) -> Sequence[_Item]:
        return items if self.in_full else items[:most]

    def left_out(self, number: int, noun: str) -> Iterator[Text]:
        if number:
            yield Text(f"For {wording.count(number, noun)}, add --all or --json.", "dim")
