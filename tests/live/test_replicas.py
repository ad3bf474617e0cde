import signal

import pytest

from tests.support.jobs import Service, eventually, running_agora
from tests.support.processes import LOOPBACK, free_port

pytestmark = pytest.mark.slow

QUESTION = {"attempt": {"dag_id": "orders", "run_id": "tonight", "task_id": "job"}}


def answer_of(service):
    reply = service.post("/v1/admissions", json=QUESTION)
    return reply.json()["decision"] if reply.is_success else reply.status_code


def test_a_replica_that_cannot_reach_the_leader_holds_no_task_for_long_and_takes_over_from_a_frozen_one(tmp_path):
    """The leader names an address that is really the other's, as 127.0.1.1 is on every Debian host."""
    ports, database_url = (free_port(), free_port()), f"sqlite:///{tmp_path}/agora.db"

    def replica(port, url):
        return running_agora(("serve", "--port", str(port)), tmp_path, database_url=database_url, replica_url=url)

    with replica(ports[0], f"http://{LOOPBACK}:{ports[1]}") as first, Service(first, ports[0]) as leader:
        first.wait_until(leader.is_listening, 300)
        with replica(ports[1], f"http://localhost:{ports[1]}") as second, Service(second, ports[1]) as follower:
            second.wait_until(follower.is_listening, 300)
            eventually(lambda: answer_of(follower) == 503)
            assert "AGORA_REPLICA_URL" in follower.get("/health?only=live").text
            assert answer_of(leader) == "submit"

            first.popen.send_signal(signal.SIGSTOP)
            try:
                eventually(lambda: answer_of(follower) == "submit")
            finally:
                first.popen.send_signal(signal.SIGCONT)
            eventually(lambda: not leader.get("/health?only=live").json().get("leader", True))
            assert answer_of(leader) == "submit"
