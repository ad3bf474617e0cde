import csv
import io
import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from agora_service.cli import app
from tests.predictor.event_logs import application, encode, stage, write
from tests.support.browser import watch
from tests.support.samples import DAY_S, log_events

HOSTILE = "+cmd|<img src=x onerror=\"document.title='hit'\"> café"


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def fleet(tmp_path):
    """Three nights of two jobs that leave most of their executors idle, and a file that is no log."""
    (tmp_path / "logs").mkdir()
    for name, executors in (("small", 8), (HOSTILE, 32)):
        for night in range(3):
            events = application(stage(0, [(10, 90)] * 4), 100, executors)
            events[2] |= {"App Name": f"{name} 2026-03-0{night + 1}"}
            moved = re.sub(rb"\d{13}", lambda ms: b"%d" % (int(ms[0]) + night * DAY_S * 1000), encode(events))  # noqa: B023
            (tmp_path / "logs" / f"{executors}-{night}").write_bytes(moved)
    (tmp_path / "logs" / "notes").write_text("no log")
    return tmp_path / "logs"


def advise(*arguments):
    return CliRunner().invoke(app, ["advise", *map(str, arguments)])


def test_a_folder_is_grouped_into_jobs_and_what_cannot_be_read_is_listed(tmp_path):
    for number, name in enumerate(["orders_2026-03-01", "orders_2026-03-02", "stock"]):
        write(tmp_path / f"app-{number}", log_events(f"app-{number}", name))
    write(tmp_path / "copy", log_events("app-0", "orders_2026-03-01"))
    (tmp_path / "notes").write_text("no log")

    result = advise(tmp_path, tmp_path / "app-2", tmp_path / "gone", "--json")

    document = json.loads(result.stdout)
    assert result.exit_code == 0
    assert {job["name"]: job["runs"] for job in document["jobs"]} == {"orders": 2, "stock": 1}
    assert document["jobs"][0].keys() >= {"cost", "saving", "cost_unit", "changes"}
    assert {each["location"] for each in document["skipped"]} == {str(tmp_path / "gone"), str(tmp_path / "notes")}


def test_a_files_name_may_be_any_bytes(tmp_path):
    write(tmp_path / os.fsdecode(b"log\xff"), log_events())
    (tmp_path / os.fsdecode(b"notes\xff")).write_text("no log")
    document = json.loads(advise(tmp_path, "--json", "--report", tmp_path / "out.html").stdout)
    assert (len(document["jobs"]), len(document["skipped"])) == (1, 1)


def test_a_price_turns_core_hours_into_money(tmp_path):
    log = write(tmp_path / "log", log_events())
    plain, priced = (json.loads(advise(log, "--json", *f).stdout)["jobs"][0] for f in ([], ["--core-hour-price=2"]))
    assert (plain["cost_unit"], priced["cost_unit"]) == ("core-hours", "USD")
    assert priced["cost"] == pytest.approx(2 * plain["cost"], rel=1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--platform", "emmr"], "emr"),
        (["--pin", "heap"], "executor_memory"),
        (["--instance-type", "m5.4xlarg"], "m5.4xlarge"),
        (["--prices", "gone.csv"], "gone.csv"),
    ],
)
def test_a_bad_flag_is_bad_input(tmp_path, flags, message):
    result = advise(write(tmp_path / "log", log_events()), *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_it_is_bad_input_if_no_log_is_of_use(tmp_path):
    assert "no event logs" in advise(tmp_path).stderr
    assert advise(tmp_path).exit_code == advise(tmp_path / "gone").exit_code == 2


def test_the_table_ranks_the_jobs_with_their_changes(fleet):
    table = advise(fleet).stdout.partition("Cost a run")[2]
    assert 0 < table.index(HOSTILE) < table.index("small")
    assert "executor.instances 32 -> " in table
    assert "predictions, not measured" in table


def test_the_csv_has_the_documents_figures_and_no_formula(fleet, tmp_path):
    jobs = json.loads(advise(fleet, "--json", "--csv", tmp_path / "out.csv").stdout)["jobs"]
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    assert [row["name"] for row in rows] == [f"'{HOSTILE}", "small"]
    assert [float(row["saving"]) for row in rows] == [job["saving"] for job in jobs]
    assert jobs[0]["saving"] > jobs[1]["saving"] > 0
    assert float(rows[0]["saving_per_month"]) == pytest.approx(30 * jobs[0]["saving"])


def test_an_output_that_cannot_be_written_is_refused_before_any_work(fleet, tmp_path):
    result = advise(fleet, "--report", tmp_path / "gone" / "out.html")
    assert (result.exit_code, result.stdout) == (2, "")


@pytest.mark.slow
def test_the_report_opens_offline_and_names_stay_text(fleet, tmp_path, page):
    advise(fleet, "--report", report := tmp_path / "out.html")
    seen = watch(page)
    page.goto(report.as_uri())
    first = page.locator("#ranking tbody tr").first
    first.get_by_text("Why").click()
    assert HOSTILE in first.inner_text()
    assert "--conf spark.executor.instances=" in first.inner_text()
    assert "notes" in page.locator("#skipped").inner_text()
    assert (seen.requests, seen.errors) == ([report.as_uri()], [])


@pytest.mark.slow
@pytest.mark.parametrize("spelling", [str, lambda path: path.as_uri()], ids=["forked", "spawned"])
def test_several_processes_give_the_same_answer_and_a_terminal_sees_their_progress(fleet, spelling):
    command = [sys.executable, "-m", "agora_service", "advise", spelling(fleet), "--json", "--workers", "2"]
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as it:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # That is how a terminal ends.
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert json.load(it.stdout) == json.loads(advise(fleet, "--json", "--reread", "--workers", 1).stdout)
    assert b"2 of 2 jobs" in shown
