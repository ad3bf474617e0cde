"""The solvers that a problem may name."""

from collections.abc import Callable, Mapping

from agora_service.model import ProblemError
from agora_service.model.errors import suggestion
from agora_service.solve import SOLVERS, Solver


def _bisa() -> Solver:
    from agora_service.app.bisa import bisa_solver

    return bisa_solver()


def _qin2() -> Solver:
    from agora_service.learned.qin2.placement import solve_with_qin2

    return solve_with_qin2


LEARNED_SOLVERS: Mapping[str, Callable[[], Solver]] = {"bisa": _bisa, "qin2": _qin2}
"""Each is imported, and its model read, only when it is asked for."""


def find_solver(name: str) -> Solver:
    """Return the solver of this name, or raise `ProblemError`."""
    if name in LEARNED_SOLVERS:
        return LEARNED_SOLVERS[name]()
    if name not in SOLVERS:
        names = [*SOLVERS, *LEARNED_SOLVERS]
        raise ProblemError(f"Unknown solver {name!r}.{suggestion(name, names)} Use one of: {', '.join(names)}.")
    return SOLVERS[name]
