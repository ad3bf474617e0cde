import json
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, inspect, select, text

from agora_service.history.ingest import IngestMarks
from agora_service.history.outcomes import WaitingOutcomes
from agora_service.history.store import StoredHistory
from agora_service.jobs.leases import Leases
from agora_service.jobs.queue import JobQueue
from agora_service.live.controls.store import ControlStore
from agora_service.model import Plan
from agora_service.model.errors import StorageError
from agora_service.problems.building import build_problem
from agora_service.storage.database import (
    SCHEMA_VERSION,
    VERSION_TABLE,
    Database,
    known_versions,
    make_engine,
    open_database,
    read_url,
    stored_version,
)
from agora_service.storage.tables import key_of, metadata
from tests.storage.keep import AWKWARD_ID, CHANGE, KEPT, OUTCOME, PIN, PINNED, PROBLEM, restore
from tests.support.samples import log_events, run, summary_of


def drift(database):
    with database.reading() as connection:
        options = {"version_table": VERSION_TABLE, "compare_server_default": True}
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)


def unopened(url):
    return closing(Database(make_engine(read_url(url))))


def test_the_migrations_make_the_tables_that_the_code_uses(database):
    assert drift(database) == []
    with database.transaction() as connection:
        connection.execute(text("ALTER TABLE runs ADD COLUMN stray INTEGER"))
    assert [change[0] for change in drift(database)] == ["remove_column"]


def test_every_migration_has_a_kept_database_for_each_back_end():
    assert known_versions()[-1] == SCHEMA_VERSION
    wanted = {f"{version}/{backend}.sql" for version in known_versions() for backend in ("sqlite", "postgresql")}
    assert {path.relative_to(KEPT).as_posix() for path in KEPT.glob("*/*")} == wanted, "run make keep-database"


def test_the_latest_kept_database_has_a_row_in_every_table(database_url):
    restore(database_url, SCHEMA_VERSION)
    with closing(open_database(database_url)) as database, database.reading() as connection:
        rows = {name: connection.scalar(select(func.count()).select_from(t)) for name, t in metadata.tables.items()}
    assert all(rows.values()), rows


@pytest.mark.parametrize("version", known_versions()[known_versions().index("0006") :])
def test_an_outcome_that_waited_through_an_upgrade_is_read_whole(database_url, version):
    restore(database_url, version)
    with closing(open_database(database_url)) as database:
        assert [each.read() for each in WaitingOutcomes(database).take(10)] == [OUTCOME]


@pytest.mark.parametrize("version", known_versions()[known_versions().index("0007") :])
def test_a_pin_outlasts_an_upgrade_with_its_size_and_its_record(database_url, version):
    restore(database_url, version)
    with closing(open_database(database_url)) as database:
        store = ControlStore(database)
        assert (store.read().size_of(PIN.scope), store.changes(PIN.scope, 10)) == (PINNED, [CHANGE])


@pytest.fixture(params=known_versions())
def upgraded(request, database_url):
    restore(database_url, request.param)
    with unopened(database_url) as kept, kept.reading() as connection:
        assert stored_version(connection) == request.param
    with closing(open_database(database_url)) as database:
        yield database


def test_a_kept_database_is_upgraded_with_its_history(upgraded):
    assert drift(upgraded) == []
    history = StoredHistory(upgraded)
    index, report = build_problem(json.loads(PROBLEM) | {"sizing": {"startup_s": 0}}, history=history).tasks.values()
    assert index.option(index.current).duration_s == pytest.approx(100, rel=0.05)
    assert report.option(report.current).duration_s == pytest.approx(500, rel=0.1)
    logged = [run for run in history.latest_runs("nightly/index", 10) if run.is_good]
    assert [(run.core_seconds, run.waiting_s, run.work_s) for run in logged] == [(400, 0, 100)]
    (awkward,) = history.latest_runs(AWKWARD_ID, 10)
    assert (awkward.runtime_s, awkward.executor_memory_gb, awkward.input_gb) == (60, 8, 1.5)
    assert AWKWARD_ID in [summary.history_id for summary in history.summaries()]
    # What was stored then still counts once.
    assert not history.add_log(summary_of(log_events("app-1")), "nightly/index").is_new
    again = [run(900, run_id="first"), run(500, nodes=8, ended_at="2100-01-01"), run(1, run_id="new")]
    assert history.add_runs("nightly/report", again) == 1
    assert IngestMarks(upgraded, key_of("source")).has(key_of("file"))


def test_a_kept_database_is_upgraded_with_its_jobs(upgraded):
    queue, leases = JobQueue(upgraded, 10), Leases(upgraded, lease_s=60, most_attempts=3)
    jobs = {state: queue.submit(PROBLEM, state) for state in ("done", "failed", "cancelled", "running", "queued")}
    assert [job.state for job in jobs.values()] == list(jobs)
    plan = Plan.model_validate_json(queue.plan_json(jobs["done"].plan_id))
    assert [task.task for task in plan.tasks] == ["index", "report"]
    lease = leases.claim()
    assert (lease.job_id, lease.problem.unpack()) == (jobs["queued"].id, PROBLEM)


def test_a_newer_database_is_refused_and_left_as_it_is(database, database_url):
    with database.transaction() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(StorageError, match=r"written by a newer AGORA.* 9999.* Upgrade agora-scheduler"):
        open_database(database_url)
    with database.reading() as connection:
        assert stored_version(connection) == "9999"


def test_a_migration_that_fails_changes_nothing(database_url):
    with unopened(database_url) as other:
        with other.transaction() as connection:
            connection.execute(text("CREATE TABLE jobs (theirs INTEGER)"))
        with pytest.raises(StorageError, match=r"jobs.* already exists"):
            open_database(database_url)
        assert inspect(other.engine).get_table_names() == ["jobs"]


OPEN_ON_CUE = """
import sys, alembic.command
from agora_service.storage.database import open_database
print(flush=True)
sys.stdin.read()
open_database(sys.argv[1]).close()
"""


def test_several_processes_may_start_on_an_empty_database_at_once(database_url):
    command = [sys.executable, "-c", OPEN_ON_CUE, database_url]
    starters = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for starter in starters:
        with starter.stdout:
            starter.stdout.readline()
    for starter in starters:
        starter.stdin.close()
    assert [starter.wait() for starter in starters] == [0, 0, 0]
    with unopened(database_url) as database:
        assert drift(database) == []
