import csv
import io
import json
from datetime import UTC, datetime
from itertools import count

import pytest

from agora_service.app.history import StoredHistory
from agora_service.app.learning import learn
from agora_service.app.savings import measure_savings
from agora_service.app.settings import Settings
from agora_service.dispatch import Attempt, Observation
from agora_service.model import Option
from agora_service.report.savings_tables import savings_csv
from agora_service.storage.database import open_database
from tests.app.live_site import executors, keyed_events, nodes
from tests.storage.samples import DAY_S, run, summary_of
from tests.storage.test_commands import agora

NOW = datetime.now(UTC)
HOUR_S = 3600
WRITTEN, SMALL = executors(8), executors(3)  # 16 cores and 6


class Nights:
    """Reports runs one after another, as the dispatcher does. A core costs `price` an hour, and a node ten times so."""

    def __init__(self, database):
        self.database, self.history, self.price = database, StoredHistory(database), 0.05
        self._numbers = count()

    def ran(self, hours, config=None, *, written=WRITTEN, task="job", days_ago=1, input_gb=None, index=-1, **fields):
        number, config = next(self._numbers), config or written
        key, planned = f"nightly/{task}#{number}", self._option(config, written)
        seen = {
            "outcome": "success",
            "planned": planned,
            "baseline": self._option(written, written),
            "cost_unit": "USD",
        }
        observation = Observation(
            attempt=Attempt("nightly", f"night {number}", task, index),
            ended_s=NOW.timestamp() - days_ago * DAY_S + number,
            runtime_s=hours and hours * HOUR_S,
            config=config,
            written=written,
            option=None if config == written else "other",
            key=key,
            predicted_s=planned.duration_s,
            **seen | fields,
        )
        learn(observation, Settings(), self.database)
        if input_gb:
            stored = self.history.runs.run(f"nightly/{task}", key)
            facts = stored.model_dump(include={"executors", "executor_cores", "runtime_s", "ended_at"})
            self.history.runs.add_runs(f"nightly/{task}", [run(**facts, run_id=key, input_gb=input_gb)])
        return key

    def _option(self, config, written):
        """It is predicted to take an hour as written, and an hour and a half otherwise."""
        hours = 1 if config == written else 1.5
        cores = int(config.get("nodes", 0)) * 10 or int(config["spark.executor.instances"]) * 2
        changes = {} if config == written else config
        return Option("other", hours * HOUR_S, hours * cores * self.price, {"vcpus": cores}, config=changes)

    def savings(self, days=30):
        return measure_savings(self.database, days, NOW)

    @property
    def account(self):
        (task,) = self.savings().tasks
        return task


@pytest.fixture
def nights(tmp_path):
    database = open_database(f"sqlite:///{tmp_path}/agora.db")
    yield Nights(database)
    database.close()


def test_realised_is_measured_net_of_failures_and_apart_from_what_was_predicted(database):
    nights = Nights(database)
    for hours in (1, 1.25, 9):
        nights.ran(hours, days_ago=100)
    nights.ran(0.1, days_ago=99, outcome="failed")
    nights.ran(2, SMALL)
    nights.ran(0.5, SMALL, outcome="failed")
    nights.ran(2.5, SMALL)
    nights.ran(50)
    # As written, the median of the earlier good runs is 1.25 h on 16 cores: 20 core-hours, so 40 for two runs.
    # Resized, they took 4.5 h on 6 cores, which is 27, and the failure 0.5 h, which is 3. That leaves 10.
    account = nights.account
    assert (account.unit, account.resized_runs, account.not_compared) == ("core-hours", 3, {})
    assert dict(account.realised) == {
        "saving": 10,
        "runs": 2,
        "as_written_cost": 40,
        "cost": 27,
        "failures": 1,
        "failure_cost": 3,
        "as_written_s": 2.5 * HOUR_S,
        "runtime_s": 4.5 * HOUR_S,
    }
    # The plans expected 1 h on 16 cores against 1.5 h on 6, twice.
    assert dict(account.predicted) == {"runs": 2, "as_written_cost": 32, "cost": 18}


def test_a_loss_is_a_loss_however_good_the_prediction(nights):
    nights.ran(1)
    nights.ran(3, SMALL)
    assert nights.account.realised.saving == 16 - 18
    assert nights.account.realised.verdict == "2.00 lost"


def test_without_earlier_runs_there_is_no_figure_but_a_failure_still_counts(nights):
    nights.ran(1, SMALL)
    nights.ran(1)  # Later, so it says nothing of that one.
    assert (nights.account.realised, nights.account.gaps) == (None, "1 with no earlier run as written")
    assert nights.savings().totals[0].realised is None
    nights.ran(None, SMALL, outcome="failed")
    assert nights.account.realised.saving == -9  # Unmeasured, so charged its predicted 1.5 h on 6 cores.


def test_units_are_never_added_and_a_change_of_prices_is_no_saving(nights):
    nights.ran(1)
    nights.ran(2, SMALL)
    nights.ran(1, written=nodes(4), task="rented")
    nights.price = 0.025
    nights.ran(1.5, nodes(2), written=nodes(4), task="rented")
    # At today's 0.25 a node: 4 nodes for 1 h cost 1.00, and 2 for 1.5 h cost 0.75. The fixed cluster: 16 less 12.
    assert [(total.unit, total.realised.saving) for total in nights.savings().totals] == [
        ("USD", 0.25),
        ("core-hours", 4),
    ]


def test_runs_of_another_written_size_are_not_compared(nights):
    nights.ran(1, written=executors(100))
    nights.ran(2, SMALL)
    assert nights.account.not_compared == {"written_size_changed": 1}


@pytest.mark.parametrize(
    ("input_gb", "saving"),
    [
        (90, 16 * 0.9 - 6),  # Less data is not our doing.
        (120, 16 - 6),  # More data would have cost more as written, but that was not measured.
        (50, None),
        (200, None),
    ],
)
def test_a_changed_input_never_flatters(nights, input_gb, saving):
    nights.ran(1, input_gb=100)
    nights.ran(1, SMALL, input_gb=input_gb)
    account = nights.account
    assert (account.realised and account.realised.saving) == pytest.approx(saving)
    assert account.not_compared == ({} if saving else {"input_changed": 1})


def test_each_instance_of_a_mapped_task_is_compared_with_itself(nights):
    for index, hours in enumerate((1, 1, 10)):
        nights.ran(hours, index=index)
    for index, hours in enumerate((2, 2, 20, 2)):
        nights.ran(hours, SMALL, index=index)
    # 12 h on 16 cores against 24 h on 6. The fourth is new.
    assert (nights.account.realised.saving, nights.account.not_compared) == (192 - 144, {"no_earlier_runs": 1})


def test_runs_from_before_the_plugin_serve_if_they_had_the_written_size(nights):
    def outside(hours, count, days_ago):
        ended_at = NOW.timestamp() - days_ago * DAY_S
        return run(hours * HOUR_S, executors=count, executor_cores=2, executor_memory_gb=4, ended_at=ended_at)

    nights.history.runs.add_runs("nightly/job", [outside(1, 8, 9), outside(7, 4, 8), outside(30, 8, 3)])
    nights.ran(2, SMALL, days_ago=5)
    nights.ran(2, SMALL)
    assert nights.account.realised.saving == 2 * (16 - 12)


def test_a_job_that_ignored_its_new_size_saves_nothing(nights):
    for number, config in enumerate((WRITTEN, SMALL)):
        events = keyed_events(nights.ran(1, config), app_id=f"app-{number}", executors=8)
        nights.history.add_log(summary_of(events), "nightly/job")
    assert (nights.account.realised.runs, nights.account.realised.saving) == (1, 0)


def test_a_run_that_the_service_had_no_plan_for_is_priced_by_its_configs(nights):
    nights.ran(1)
    nights.ran(2, SMALL, planned=None, baseline=None)
    assert (nights.account.realised.saving, nights.account.predicted) == (16 - 12, None)


def test_only_the_period_counts(nights):
    nights.ran(1, days_ago=50)
    nights.ran(2, SMALL, days_ago=40)
    assert (nights.savings().tasks, nights.savings(days=45).tasks[0].realised.saving) == ([], 4)


def test_the_csv_keeps_names_as_text_and_a_loss_as_a_number(nights):
    nights.ran(1)
    nights.ran(3, SMALL)
    nights.ran(3, SMALL, task="new")
    savings = nights.savings()
    savings.tasks[0].history_id = '=1+1,"é"'
    lost, new = csv.DictReader(io.StringIO(savings_csv(savings).removeprefix("\ufeff")))
    assert (lost["history_id"], lost["realised_saving"], lost["predicted_cost"]) == ('\'=1+1,"é"', "-2.0", "9.0")
    assert (new["realised_saving"], new["not_compared"]) == ("", "1 with no earlier run as written")


def test_the_command(nights, tmp_path, monkeypatch):
    monkeypatch.setenv("AGORA_DATABASE_URL", f"sqlite:///{tmp_path}/none.db")
    assert agora("savings").exit_code == 2
    monkeypatch.setenv("AGORA_DATABASE_URL", f"sqlite:///{tmp_path}/agora.db")
    assert "No run has been resized" in agora("savings").stdout
    for hours, config in ((1, None), (3, SMALL)):
        nights.ran(hours, config, task="[bold]\x1b[2J")
    text = agora("savings", "--csv", str(tmp_path / "out.csv")).stdout
    assert r"nightly/[bold]\x1b[2J 2.00 lost 1 of 1 0 16.00 -> 9.00" in " ".join(text.split())
    assert "-2.0" in (tmp_path / "out.csv").read_text(encoding="utf-8")
    assert json.loads(agora("savings", "--json").stdout)["totals"][0]["realised"]["saving"] == -2
