import json

import pytest
from typer.testing import CliRunner

from agora_service.cli import app
from tests.predictor.event_logs import write
from tests.support.samples import log_events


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
