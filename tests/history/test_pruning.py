import json
import time

import pytest

from agora_service.history.pruning import PrunedRows, prune
from agora_service.history.store import StoredHistory
from agora_service.jobs.leases import Leases
from agora_service.jobs.queue import JobQueue
from agora_service.live.submission import LatestSubmissions, Submission
from agora_service.storage.documents import Packed
from tests.support.samples import DAY_S, log_events, problem, run, summary_of

NOTHING = PrunedRows(0, 0, 0, 0, 0)


def prune_as_promised(database, before_s, keep_runs=1):
    """A dry run removes nothing and counts what the real one removes, after which nothing is left to remove."""
    promised = prune(database, before_s, keep_runs, dry_run=True)
    assert prune(database, before_s, keep_runs) == promised
    assert prune(database, before_s, keep_runs) == NOTHING
    return promised


def test_finished_jobs_go_with_their_plans_and_problems_and_unfinished_ones_stay(database):
    queue, leases = JobQueue(database, 10), Leases(database, lease_s=60, most_attempts=3)
    done = queue.submit(b"done")
    leases.finish(leases.claim(), Packed.of(b"plan"))
    queue.submit(b"failed")
    leases.fail(leases.claim(), "bad_input", "No.")
    queue.cancel(queue.submit(b"cancelled").id)
    queue.submit(b"running")
    running = leases.claim()
    queue.submit(b"queued")

    assert prune_as_promised(database, time.time() - DAY_S) == NOTHING
    assert prune_as_promised(database, time.time() + DAY_S) == PrunedRows(3, 1, 3, 0, 0)
    assert queue.job(done.id) is None
    assert leases.finish(running, Packed.of(b"plan"))
    assert leases.claim().problem.unpack() == b"queued"


def test_a_dag_that_has_stopped_running_loses_its_latest_submission(database):
    latest = LatestSubmissions(database)
    for dag_id, submitted_s in (("stopped", 0.0), ("running", time.time())):
        latest.keep(Submission(dag_id=dag_id, run_id="tonight", tasks=[{"id": "job"}]), submitted_s)
    prune_as_promised(database, time.time() - DAY_S)
    assert (latest.of("stopped"), latest.of("running").submission.dag_id) == (None, "running")


def test_an_old_job_that_ended_lately_keeps_its_problem(database):
    queue, leases = JobQueue(database, 10), Leases(database, lease_s=60, most_attempts=3)
    queue.submit(b"slow")
    time.sleep(0.02)
    between = time.time()
    time.sleep(0.02)
    leases.finish(leases.claim(), Packed.of(b"plan"))
    assert prune_as_promised(database, between) == NOTHING


def test_each_task_keeps_its_latest_good_runs_however_old(database):
    history = StoredHistory(database)
    history.add_runs("monthly", [run(month, ended_at=f"2020-0{month}-01", failed=month > 3) for month in range(1, 6)])
    history.add_runs("hourly", [run(ended_at="2020-01-01"), *[run()] * 600])
    assert prune_as_promised(database, time.time() - DAY_S, keep_runs=2) == PrunedRows(0, 0, 0, 4, 0)
    assert [each.runtime_s for each in history.latest_runs("monthly", 10)] == [2, 3]
    assert prune_as_promised(database, time.time() + DAY_S, keep_runs=2) == PrunedRows(0, 0, 0, 598, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_stays_while_a_run_or_an_unfinished_job_needs_it(database, encoding):
    history = StoredHistory(database)
    owners = {"older": "task", "latest": "task", "unused": None, "named": None}
    ids = {name: history.add_log(summary_of(log_events(name)), owner).id for name, owner in owners.items()}
    body = json.dumps(problem({"id": "index", "profile": {"event_log": ids["named"]}}))
    JobQueue(database, 10).submit(body.encode(encoding))
    assert prune_as_promised(database, time.time() + DAY_S) == PrunedRows(0, 0, 0, 1, 2)
    assert [name for name, log_id in ids.items() if history.log(log_id)] == ["latest", "named"]
