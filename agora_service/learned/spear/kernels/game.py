"""Ordering as a game for one player, in which a move starts a task now or waits for the next end."""

from typing import NamedTuple

import numpy as np

from agora_service.solve.kernels.compiler import inlined, subroutine
from agora_service.solve.kernels.tables import Edges, Floats, Ints

WAIT = -1
MOST_CHOICES = 16
"""Waiting, and the 15 most urgent tasks that fit. The others are the paper's backlog."""

# The entries of `Position.counters`.
NOW, MOVES, UNSTARTED, READY, RUNNING, CHAIN_END = range(6)

_MOST_LOOKED_AT = 128  # Or a game would take time in the square of a fan-out.
_PRICE_OF_LATENESS = 1000.0

at = np.uint64
"""An unsigned index spares numba its test for counting from the end."""


class Board(NamedTuple):
    """What no move changes. Running pins and releases to come are numbered after the tasks, and end as tasks do."""

    # By task, pin and release.
    followers: Edges
    demand: Ints
    # By task. A share is of a resource's capacity; a load is a share times a duration.
    duration: Ints
    dag: Ints
    b_level: Ints
    b_load: Floats
    largest_share: Floats
    mean_share: Floats
    # By DAG.
    deadline: Ints
    # By resource.
    share_per_unit: Floats
    # Of the whole.
    mean_duration: float
    mean_largest_share: float
    sums_dags: bool


class Position(NamedTuple):
    """`ready` has the highest b-level last. `running` and `ends` have the soonest end last."""

    counters: Ints
    free: Ints
    waits_for: Ints
    ready: Ints
    running: Ints
    ends: Ints
    dag_end: Ints
    load_left: Floats
    moves: Ints


@subroutine
def copy_position(source: Position, target: Position) -> None:
    """Leave out `moves`, which the two must share: one is only ever ahead of the other."""
    _copy(source.counters, target.counters, len(source.counters))
    _copy(source.free, target.free, len(source.free))
    _copy(source.waits_for, target.waits_for, len(source.waits_for))
    _copy(source.ready, target.ready, source.counters[READY])
    _copy(source.running, target.running, source.counters[RUNNING])
    _copy(source.ends, target.ends, source.counters[RUNNING])
    _copy(source.dag_end, target.dag_end, len(source.dag_end))
    target.load_left[0] = source.load_left[0]


@subroutine
def play(board: Board, position: Position, move: int, choices: Ints) -> int:
    """Make a move and every forced one after it. List the choices that follow, and count them: none at the end."""
    while True:
        position.moves[at(position.counters[MOVES])] = move
        position.counters[MOVES] += 1
        if move == WAIT:
            _wait(board, position)
        else:
            _start(board, position, move)
        choice_count = _list_choices(board, position, choices)
        if choice_count != 1:
            return choice_count
        move = choices[0]


@inlined
def final_cost(board: Board, position: Position) -> float:
    """The objective's time in ticks, and a price for each tick past a deadline."""
    time, lateness = 0.0, 0.0
    for dag in range(len(position.dag_end)):
        end = position.dag_end[dag]
        time = time + end if board.sums_dags else max(time, end)
        lateness += max(end - board.deadline[dag], 0)
    return time + _PRICE_OF_LATENESS * lateness


@inlined
def _list_choices(board: Board, position: Position, choices: Ints) -> int:
    """The paper's pruning: only tasks that can start before the next end, and no waiting on an empty cluster."""
    listed, last = 0, position.counters[READY] - 1
    for place in range(last, max(last - _MOST_LOOKED_AT, -1), -1):
        task = position.ready[at(place)]
        if board.largest_share[at(task)] == 0:  # It is in nobody's way.
            choices[0] = task
            return 1
        fits = True
        for resource in range(len(position.free)):
            fits &= board.demand[at(task), resource] <= position.free[resource]
        choices[at(listed)] = task
        listed += fits
        if listed == MOST_CHOICES - 1:
            break
    choices[at(listed)] = WAIT
    return listed + int(position.counters[RUNNING] > 0 and position.counters[UNSTARTED] > 0)


@inlined
def _start(board: Board, position: Position, task: int) -> None:
    counters, ready = position.counters, position.ready
    place = counters[READY] - 1
    moved = ready[at(place)]
    while moved != task:
        place -= 1
        moved, ready[at(place)] = ready[at(place)], moved
    counters[READY] -= 1
    counters[UNSTARTED] -= 1
    counters[CHAIN_END] = max(counters[CHAIN_END], counters[NOW] + board.b_level[at(task)])
    for resource in range(len(position.free)):
        position.free[resource] -= board.demand[at(task), resource]
    position.load_left[0] -= board.mean_share[at(task)] * board.duration[at(task)]
    end, dag = counters[NOW] + board.duration[at(task)], at(board.dag[at(task)])
    position.dag_end[dag] = max(position.dag_end[dag], end)
    if end == counters[NOW]:
        _finish(board, position, task)
    else:
        _add_running(position, task, end)


@inlined
def _add_running(position: Position, task: int, end: int) -> None:
    running, ends, place = position.running, position.ends, position.counters[RUNNING]
    while place > 0 and ends[at(place - 1)] < end:
        running[at(place)], ends[at(place)] = running[at(place - 1)], ends[at(place - 1)]
        place -= 1
    running[at(place)], ends[at(place)] = task, end
    position.counters[RUNNING] += 1


@inlined
def _wait(board: Board, position: Position) -> None:
    counters = position.counters
    counters[NOW] = position.ends[at(counters[RUNNING] - 1)]
    while counters[RUNNING] > 0 and position.ends[at(counters[RUNNING] - 1)] == counters[NOW]:
        counters[RUNNING] -= 1
        _finish(board, position, position.running[at(counters[RUNNING])])


@inlined
def _finish(board: Board, position: Position, ended: int) -> None:
    for resource in range(len(position.free)):
        position.free[resource] += board.demand[at(ended), resource]
    for edge in range(board.followers.first[at(ended)], board.followers.first[at(ended + 1)]):
        follower = board.followers.tasks[at(edge)]
        position.waits_for[at(follower)] -= 1
        if position.waits_for[at(follower)] == 0:
            _add_ready(board, position, follower)


@inlined
def _add_ready(board: Board, position: Position, task: int) -> None:
    ready, place = position.ready, position.counters[READY]
    while place > 0 and board.b_level[at(ready[at(place - 1)])] > board.b_level[at(task)]:
        ready[at(place)] = ready[at(place - 1)]
        place -= 1
    ready[at(place)] = task
    position.counters[READY] += 1


@inlined
def _copy(source: Ints, target: Ints, length: int) -> None:
    for index in range(length):
        target[at(index)] = source[at(index)]
