"""A short form of `make bench-live`'s kills."""

import pytest

from benchmarks.live.kills import CAPACITY, kill_during_runs

pytestmark = pytest.mark.slow


def test_kills_of_the_leader_a_worker_redis_and_postgresql_lose_no_outcome_and_no_capacity(tmp_path):
    after = kill_during_runs(tmp_path, kills=5, seed=0)
    assert CAPACITY / 2 < after.books.peak_vcpus <= CAPACITY
    assert len(after.books.acknowledged) >= 24
    assert (after.lost_outcomes, after.leaked_vcpus, after.tracebacks) == (0, 0, 0)
