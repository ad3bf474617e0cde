"""The solvers that a problem may name."""

import logging
from collections.abc import Callable, Mapping

from agora_service.model import Problem, ProblemError
from agora_service.model.errors import suggestion
from agora_service.solve import SOLVERS, Solver, warm_up

_log = logging.getLogger(__name__)


def _bisa() -> Solver:
    from agora_service.app.bisa import bisa_solver

    return bisa_solver()


def _qin2() -> Solver:
    from agora_service.learned.qin2.placement import solve_with_qin2

    return solve_with_qin2


def _spear() -> Solver:
    from agora_service.app.models import load_model
    from agora_service.learned.spear.solver import Spear

    return Spear.read(load_model("spear"))


LEARNED_SOLVERS: Mapping[str, Callable[[], Solver]] = {"bisa": _bisa, "qin2": _qin2, "spear": _spear}
"""Each is imported, and its model read, only when it is asked for."""


def find_solver(name: str) -> Solver:
    """Return the solver of this name, or raise `ProblemError`."""
    if name in LEARNED_SOLVERS:
        return LEARNED_SOLVERS[name]()
    if name not in SOLVERS:
        names = [*SOLVERS, *LEARNED_SOLVERS]
        raise ProblemError(f"Unknown solver {name!r}.{suggestion(name, names)} Use one of: {', '.join(names)}.")
    return SOLVERS[name]


def check_solver(problem: Problem) -> None:
    """Raise `ProblemError` if the problem's solver is unknown, or takes no problem of its shape."""
    name = problem.solver.name
    find_solver(name)
    if name in ("bisa", "qin2"):
        from agora_service.learned.machines import check_shape

        check_shape(problem, name)


def ready_solver(name: str, on_compile: Callable[[str], None] = _log.warning) -> Solver:
    """Like `find_solver`, and load the solver's kernels now, so that no time limit pays for it."""
    solver = find_solver(name)  # A misspelt name should not have to wait for the compiler.
    rehearsals = []
    if name == "spear":
        from agora_service.learned.spear.solver import rehearse

        rehearsals.append(rehearse)
    warm_up(on_compile, rehearsals)
    return solver
