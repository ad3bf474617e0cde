import time
from contextlib import closing

from agora_service.jobs.leases import Leases
from agora_service.jobs.queue import JobQueue
from agora_service.jobs.sweeper import Sweeper
from agora_service.storage.database import open_database
from tests.support.jobs import eventually

LEASE_S = 0.4


def test_after_a_stall_workers_get_a_lease_to_renew_theirs(tmp_path):
    with closing(open_database(f"sqlite:///{tmp_path}/agora.db")) as database:
        queue, leases = JobQueue(database, size=1), Leases(database, LEASE_S, most_attempts=3)
        job = queue.submit(b"{}")
        leases.claim()
        states = []

        def stall_once():
            states.append(queue.job(job.id).state)
            if len(states) == 1:
                time.sleep(2 * LEASE_S)

        with closing(Sweeper(leases, stall_once, on_queued=lambda _: None)) as sweeper:
            sweeper.start()
            eventually(lambda: "queued" in states)
    assert states[:2] == ["running", "running"]
