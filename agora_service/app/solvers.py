"""The solvers that a problem may name."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from agora_service.model import Problem, ProblemError
from agora_service.model.errors import suggestion
from agora_service.solve import SOLVERS, Solver, warm_up

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Entry:
    solver: Solver
    check_shape: Callable[[Problem], None] = lambda _: None
    """Raises `ProblemError` for a problem that the solver would refuse."""
    rehearsals: Sequence[Solver] = ()
    """They load the kernels that it has of its own."""


def _bisa() -> _Entry:
    from agora_service.app.bisa import bisa_solver
    from agora_service.learned.machines import check_shape

    return _Entry(bisa_solver(), partial(check_shape, scheduler="bisa"))


def _qin2() -> _Entry:
    from agora_service.learned.machines import check_shape
    from agora_service.learned.qin2.placement import solve_with_qin2

    return _Entry(solve_with_qin2, partial(check_shape, scheduler="qin2"))


def _spear() -> _Entry:
    from agora_service.app.models import load_model
    from agora_service.learned.spear.solver import Spear, rehearse

    return _Entry(Spear.read(load_model("spear")), rehearsals=[rehearse])


LEARNED_SOLVERS: Mapping[str, Callable[[], _Entry]] = {"bisa": _bisa, "qin2": _qin2, "spear": _spear}
"""Each is imported, and its model read, only when it is asked for."""


def find_solver(name: str) -> Solver:
    """Return the solver of this name, or raise `ProblemError`."""
    return _find(name).solver


def check_solver(problem: Problem) -> None:
    """Raise `ProblemError` if the problem's solver is unknown, or takes no problem of its shape."""
    _find(problem.solver.name).check_shape(problem)


def ready_solver(name: str, on_compile: Callable[[str], None] = _log.warning) -> Solver:
    """Like `find_solver`, and load the solver's kernels now, so that no time limit pays for it."""
    entry = _find(name)  # A misspelt name should not have to wait for the compiler.
    warm_up(on_compile, entry.rehearsals)
    return entry.solver


def _find(name: str) -> _Entry:
    if name in LEARNED_SOLVERS:
        return LEARNED_SOLVERS[name]()
    if name not in SOLVERS:
        names = [*SOLVERS, *LEARNED_SOLVERS]
        raise ProblemError(f"Unknown solver {name!r}.{suggestion(name, names)} Use one of: {', '.join(names)}.")
    return _Entry(SOLVERS[name])
