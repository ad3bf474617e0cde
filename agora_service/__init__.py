"""AGORA chooses the size and the start order of a pipeline's tasks together.

    import agora_service

    plan = agora_service.optimize("problem.yaml", goal="cost")
    print(plan)

The public interface is `__all__`. Each name is loaded on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agora_service.advising.choosing import Advice
    from agora_service.analysis.explain import Explanation
    from agora_service.analysis.frontier import Frontier
    from agora_service.analysis.predict import PredictResponse
    from agora_service.analysis.savings.accounts import Savings
    from agora_service.library import advise, explain, frontier, optimize, predict, savings, scan, simulate
    from agora_service.model import (
        Budgets,
        Option,
        Plan,
        PlannedTask,
        ProblemError,
        Reference,
        SolverSettings,
        Started,
        TaskRef,
        Totals,
    )
    from agora_service.model.errors import StorageError
    from agora_service.problems.document import DagDocument as Dag
    from agora_service.problems.document import ObjectiveDocument as Objective
    from agora_service.problems.document import ProblemDocument as Problem
    from agora_service.problems.document import TaskDocument as Task
    from agora_service.problems.document import WindowDocument as Window
    from agora_service.scanning.client import AirflowError
    from agora_service.scanning.scanner import Scan
    from agora_service.simulation.comparison import Simulation
    from agora_service.sizing import MeasuredRun, Profile, Size, SizingSettings

__all__ = [
    "Advice",
    "AirflowError",
    "Budgets",
    "Dag",
    "Explanation",
    "Frontier",
    "MeasuredRun",
    "Objective",
    "Option",
    "Plan",
    "PlannedTask",
    "PredictResponse",
    "Problem",
    "ProblemError",
    "Profile",
    "Reference",
    "Savings",
    "Scan",
    "Simulation",
    "Size",
    "SizingSettings",
    "SolverSettings",
    "Started",
    "StorageError",
    "Task",
    "TaskRef",
    "Totals",
    "Window",
    "advise",
    "explain",
    "frontier",
    "optimize",
    "predict",
    "savings",
    "scan",
    "simulate",
]

_HOMES = {
    "agora_service.library": ("advise", "explain", "frontier", "optimize", "predict", "savings", "scan", "simulate"),
    "agora_service.problems.document": ("Dag", "Objective", "Problem", "Task", "Window"),
    "agora_service.model.problem": (
        "Budgets",
        "Option",
        "Reference",
        "SolverSettings",
        "Started",
        "TaskRef",
    ),
    "agora_service.sizing": ("MeasuredRun", "Profile", "Size", "SizingSettings"),
    "agora_service.model.plan": ("Plan", "PlannedTask", "Totals"),
    "agora_service.advising.choosing": ("Advice",),
    "agora_service.analysis.explain": ("Explanation",),
    "agora_service.analysis.frontier": ("Frontier",),
    "agora_service.analysis.predict": ("PredictResponse",),
    "agora_service.analysis.savings.accounts": ("Savings",),
    "agora_service.scanning.scanner": ("Scan",),
    "agora_service.simulation.comparison": ("Simulation",),
    "agora_service.model.errors": ("ProblemError", "StorageError"),
    "agora_service.scanning.client": ("AirflowError",),
}
_WRITTEN_AS = {name: f"{name}Document" for name in _HOMES["agora_service.problems.document"]}

if not TYPE_CHECKING:  # Or a type checker would accept any name.

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                import_module("agora_service.library")  # It says how results print.
                return getattr(import_module(home), _WRITTEN_AS.get(name, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
