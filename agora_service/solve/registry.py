"""Plans a problem with the solver that it names, after a JIT warm-up that no time limit pays for."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from threading import Event, Lock, Thread
from typing import TypeVar

from numba.core import event

from agora_service.model import Dag, Option, Plan, Problem, ProblemError, SolverSettings, Task, TaskRef
from agora_service.model.errors import suggestion
from agora_service.solve.agora import solve_with_agora
from agora_service.solve.comparison import cpsat, packing, rules
from agora_service.solve.run import Progress, run_solver
from agora_service.solve.solver import Solver

_log = logging.getLogger(__name__)

_SIGNAL_CHECK_S = 0.1

_T = TypeVar("_T")


SOLVERS: Mapping[str, Solver] = {
    "agora": solve_with_agora,
    "paper": cpsat.solve_as_published,
    "cpsat": cpsat.solve_with_cpsat,
    "airflow": rules.solve_as_airflow,
    "critical-path": rules.solve_by_critical_path,
    "sjf": rules.solve_shortest_first,
    "tetris": packing.solve_with_tetris,
    "graphene": packing.solve_with_graphene,
    "ernest-cp": cpsat.solve_with_ernest_and_critical_path,
    "ernest-milp": cpsat.solve_with_ernest_and_exact_schedule,
    "stratus": rules.solve_with_stratus,
}

_HEED_DEADLINES = (solve_with_agora, cpsat.solve_as_published, cpsat.solve_with_cpsat)

_NOTICE = "Compiling the solver. This happens once, and does not count towards the time limit."
_lock = Lock()
_rehearsed: set[Solver] = set()


@dataclass(frozen=True, slots=True)
class SolverEntry:
    """What an entry point in the group `agora.solvers` returns. It is loaded only when its name is asked for."""

    solver: Solver
    check_shape: Callable[[Problem], None] = lambda _: None
    """Raises `ProblemError` for a problem that the solver would refuse."""
    rehearsals: Sequence[Solver] = ()
    """They load the kernels that it has of its own."""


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


def plan_problem(
    problem: Problem, *, on_progress: Callable[[Progress], None] | None = None, cancel: Event | None = None
) -> Plan:
    """Return a checked plan. Once `cancel` is set, it is the best one found so far."""
    return solve(problem, ready_solver(problem.solver.name), on_progress=on_progress, cancel=cancel)


def solve(
    problem: Problem,
    solver: Solver,
    *,
    on_progress: Callable[[Progress], None] | None = None,
    cancel: Event | None = None,
) -> Plan:
    """Return a checked plan for a well-formed problem. Once `cancel` is set, return the best so far."""
    warm_up()
    return run_solver(problem, solver, on_progress, cancel, heeds_deadlines=solver in _HEED_DEADLINES)


def until_interrupted(search: Callable[[], _T], cancel: Event) -> _T:
    """Return what `search` finds. A first Ctrl-C only sets `cancel`, on which it must end; a second does not wait."""
    found: Future[_T] = Future()

    def run() -> None:
        try:
            found.set_result(search())
        except BaseException as error:
            found.set_exception(error)

    # Python handles a signal only on its main thread, and not while that is inside compiled code.
    Thread(target=run, daemon=True).start()
    while not found.done():
        try:
            wait([found], timeout=_SIGNAL_CHECK_S)
        except BaseException as error:
            is_first_interrupt = isinstance(error, KeyboardInterrupt) and not cancel.is_set()
            cancel.set()
            if not is_first_interrupt:
                raise
    return found.result()


def warm_up(on_compile: Callable[[str], None] = _log.warning, rehearsals: Sequence[Solver] = ()) -> None:
    """Load the kernels from the cache. If they must be compiled instead, first give `on_compile` the notice.

    `rehearsals` are solvers with kernels of their own, to be loaded too.
    """
    notice = _CompileNotice(on_compile)
    with _lock:
        for solver in (solve_with_agora, *rehearsals):
            if solver not in _rehearsed:
                with event.install_listener("numba:compile", notice):
                    run_solver(_problem_that_needs_every_kernel(), solver, None, None)
                _rehearsed.add(solver)


def _find(name: str) -> SolverEntry:
    if name in SOLVERS:
        return SolverEntry(SOLVERS[name])
    if name not in _installed().names:
        names = [*SOLVERS, *sorted(_installed().names)]
        raise ProblemError(f"Unknown solver {name!r}.{suggestion(name, names)} Use one of: {', '.join(names)}.")
    entry: SolverEntry = _installed()[name].load()()
    return entry


@cache
def _installed() -> EntryPoints:
    return entry_points(group="agora.solvers")


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce: Callable[[str], None] | None = announce

    def on_start(self, started: object) -> None:
        if self._announce:
            announce, self._announce = self._announce, None
            announce(_NOTICE)

    def on_end(self, ended: object) -> None:
        """Only the start is of interest."""


def _problem_that_needs_every_kernel() -> Problem:
    options = (Option("small", 5, 1, {"vcpus": 2}), Option("large", 3, 2, {"vcpus": 3}))
    tasks = (Task("a", options), Task("b", options), Task("c", options, (TaskRef("dag", "a"),)))
    settings = SolverSettings(time_limit_s=86_400, workers=1, work_limit=0.001)
    return Problem((Dag("dag", tasks),), {"vcpus": 3}, solver=settings)
