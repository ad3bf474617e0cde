"""Plans a problem with the solver that it names."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Event

from agora_service.app.solvers import ready_solver
from agora_service.model import Plan, Problem
from agora_service.solve import Progress, solve

_SIGNAL_CHECK_S = 0.1


def plan_problem(
    problem: Problem, *, on_progress: Callable[[Progress], None] | None = None, cancel: Event | None = None
) -> Plan:
    """Return a checked plan. Once `cancel` is set, it is the best one found so far."""
    return solve(problem, ready_solver(problem.solver.name), on_progress=on_progress, cancel=cancel)


def plan_until_interrupted(
    problem: Problem, cancel: Event, on_progress: Callable[[Progress], None] | None = None
) -> Plan:
    """Like `plan_problem`, but a first Ctrl-C sets `cancel` and raises nothing."""
    # Python handles a signal only on its main thread, and not while that is inside compiled code.
    with ThreadPoolExecutor(1) as pool:
        try:
            solving = pool.submit(plan_problem, problem, on_progress=on_progress, cancel=cancel)
            _wait_through_one_interrupt(solving, cancel)
        except BaseException:
            cancel.set()  # Or leaving the pool would wait out the time limit.
            raise
    return solving.result()


def _wait_through_one_interrupt(solving: Future[Plan], cancel: Event) -> None:
    try:
        _wait_for(solving)
    except KeyboardInterrupt:
        if cancel.is_set():
            raise
        cancel.set()
        _wait_for(solving)


def _wait_for(solving: Future[Plan]) -> None:
    while not solving.done():
        wait([solving], timeout=_SIGNAL_CHECK_S)
