"""Plays tasks forward in time, at any durations. Unlike the solvers' kernels it counts seconds, not whole ticks."""

import heapq
from typing import NamedTuple

import numpy as np

from agora_service.solve.kernels.compiler import kernel
from agora_service.solve.kernels.tables import Flags, Floats, Ints

_SAME_MOMENT_S = 1e-7


class Network(NamedTuple):
    """Tasks, most urgent first. One starts once it is released, those that it waits for have ended, and it fits."""

    release_s: Floats
    waits: Ints
    first_follower: Ints
    followers: Ints
    demand: Floats
    capacity: Floats
    has_started: Flags
    """These need not fit."""


@kernel
def play(network: Network, durations_s: Floats) -> Floats:
    """Return each task's end, with a row for each row of durations."""
    ends_s = np.empty_like(durations_s)
    for replay in range(len(durations_s)):
        _play_once(network, durations_s[replay], ends_s[replay])
    return ends_s


@kernel
def _play_once(network: Network, duration_s: Floats, end_s: Floats) -> None:
    count, demand = len(duration_s), network.demand
    waits, free = network.waits.copy(), network.capacity.copy()
    # An event is a task's end or, if its number is `count` higher, the moment that it becomes ready.
    events = [(network.release_s[task], task + count) for task in range(count) if waits[task] == 0]
    heapq.heapify(events)
    ready, in_line = np.empty(count, np.int64), 0
    while events:
        now_s = events[0][0]
        while events and events[0][0] <= now_s + _SAME_MOMENT_S:
            task = heapq.heappop(events)[1]
            if task >= count:
                in_line = _join_line(ready, in_line, task - count)
                continue
            for resource in range(len(free)):
                free[resource] += demand[task, resource]
            for edge in range(network.first_follower[task], network.first_follower[task + 1]):
                follower = network.followers[edge]
                waits[follower] -= 1
                if waits[follower] == 0:
                    heapq.heappush(events, (max(now_s, network.release_s[follower]), follower + count))
        passed_over = 0
        for place in range(in_line):
            task, fits = ready[place], True
            for resource in range(len(free)):
                fits &= demand[task, resource] <= free[resource]
            if fits or network.has_started[task]:
                for resource in range(len(free)):
                    free[resource] -= demand[task, resource]
                end_s[task] = now_s + duration_s[task]
                heapq.heappush(events, (end_s[task], task))
            else:
                ready[passed_over] = task
                passed_over += 1
        in_line = passed_over


@kernel
def _join_line(ready: Ints, in_line: int, task: int) -> int:
    place = in_line
    while place and ready[place - 1] > task:
        ready[place] = ready[place - 1]
        place -= 1
    ready[place] = task
    return in_line + 1
