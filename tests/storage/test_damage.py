"""However a database is damaged, a command gives one message, and the service a `detail` and one line of log."""

import asyncio
import sqlite3
from contextlib import closing

import httpx
import pytest
from fastapi import FastAPI
from sqlalchemy import text
from typer.testing import CliRunner

from agora_predictor import read_event_log
from agora_service import cli
from agora_service.api.errors import report_refusals
from agora_service.history.records import StoredAttempt
from agora_service.history.store import StoredHistory
from agora_service.model.errors import StorageError
from agora_service.storage.database import DatabaseDamagedError, open_database
from agora_service.storage.documents import Packed
from tests.support.samples import log_bytes


def sql(*statements):
    def damage(file):
        with closing(sqlite3.connect(file)) as connection, connection:
            for statement in statements:
                connection.execute(statement)

    return damage


def overwrite_runs(file):
    with closing(sqlite3.connect(file)) as connection:
        pages = connection.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name = 'runs'").fetchall()
        (size,) = connection.execute("PRAGMA page_size").fetchone()
    with file.open("r+b") as opened:
        for (page,) in pages:
            opened.seek((page - 1) * size)
            opened.write(b"\xee" * size)


OF_THE_WHOLE = {
    "no database": lambda file: file.write_text("Not a database. " * 100),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:20_000]),
    "overwritten": overwrite_runs,
    "overwritten schema": lambda file: file.write_bytes(
        file.read_bytes().replace(b"CREATE TABLE", b"CREATE \xff\xffBLE")
    ),
    "no table": sql("DROP TABLE runs"),
    "no text": sql("UPDATE runs SET run_id = CAST(x'ff' AS TEXT)"),
}
OF_A_RECORD = {
    "log": sql("UPDATE event_logs SET summary = substr(summary, 1, 100)"),
    "no JSON": sql("UPDATE attempts SET config = '{'"),
    "other JSON": sql("UPDATE attempts SET config = '[]'"),
    "no number": sql("UPDATE runs SET nodes = 'many'"),
}
DAMAGE = OF_THE_WHOLE | OF_A_RECORD


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    (folder / "log").write_bytes(log_bytes())
    with closing(open_database(f"sqlite:///{folder}/agora.db")) as database:
        history = StoredHistory(database)
        history.add_log(read_event_log(str(folder / "log")), "d/t")
        facts = {"executors": 2, "executor_cores": 2, "runtime_s": 60, "failed": False}
        history.add_attempt("d/t", "d/t#1", facts, StoredAttempt(dag_run_id="r"))
    return (folder / "agora.db").read_bytes()


@pytest.fixture(params=DAMAGE)
def kind(request):
    return request.param


@pytest.fixture
def url(sound, kind, tmp_path):
    (file := tmp_path / "agora.db").write_bytes(sound)
    DAMAGE[kind](file)
    return f"sqlite:///{file}"


def test_a_command_gives_one_message(url, tmp_path):
    (problem := tmp_path / "problem.yaml").write_text("dags: [{id: d, tasks: [{id: t}]}]")
    result = CliRunner().invoke(cli.app, ["optimize", str(problem)], env={"AGORA_DATABASE_URL": url})
    assert isinstance(result.exception, SystemExit)
    (error,) = [line for line in result.stderr.splitlines() if line.startswith("Error:")]
    assert (result.exit_code, "is damaged" in error, "from a backup" in error) == (1, True, True)


def test_a_route_gives_a_detail_and_one_line_of_log(url, kind, caplog):
    app = FastAPI()
    report_refusals(app)

    @app.get("/")
    def read():
        with closing(open_database(url)) as database:
            history = StoredHistory(database)
            history.open_log(next(run.log_id for run in history.latest_runs("d/t", 9) if run.log_id))

    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
            return await client.get("/")

    reply = asyncio.run(send())
    assert reply.status_code == (503 if kind in OF_THE_WHOLE else 500)
    assert "is damaged" in reply.json()["detail"]
    (record,) = [record for record in caplog.records if record.levelname == "ERROR"]
    assert ("is damaged" in record.message, record.exc_info) == (True, None)


def test_a_missing_table_is_damage_on_each_back_end(database):
    with database.transaction() as connection:
        connection.execute(text("DROP TABLE bans"))
    with pytest.raises(DatabaseDamagedError, match="bans"):
        StoredHistory(database).bans.of("d/t")


@pytest.mark.parametrize("content", ["text", b"", Packed.of(b"{}" * 100).content[:-1]])
def test_a_damaged_document_is_named(content):
    with pytest.raises(StorageError, match="is damaged"):
        Packed(1, content).unpack()
