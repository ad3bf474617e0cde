"""The sums and verdicts of `make bench-spark`, without its servers."""

import json
import subprocess
import sys

import pytest
import zstandard

from benchmarks.spark.held import read_held
from benchmarks.spark.nights import schedule
from benchmarks.spark.results import AGORA, DYNAMIC, WRITTEN, DagRun, Night, QueryRun, verdicts
from tests.support.programs import ROOT


def event(kind, **fields):
    return json.dumps({"Event": f"SparkListener{kind}", **fields}).encode() + b"\n"


def added(name, at_s):
    return event("ExecutorAdded", Timestamp=at_s * 1000, **{"Executor ID": name, "Executor Info": {"Total Cores": 2}})


EVENTS = [
    event("EnvironmentUpdate", **{"Spark Properties": {"spark.executor.memory": "1536m"}}),
    event("ApplicationStart", Timestamp=0, **{"App Name": "query"}),
    added("0", 10),
    added("1", 20),
    event("ExecutorRemoved", Timestamp=50_000, **{"Executor ID": "0"}),
    event("TaskEnd", **{"Task Info": {"Finish Time": 70_000}}),
    event("ApplicationEnd", Timestamp=100_000),
]


def test_an_executor_is_held_until_it_is_removed_or_the_application_ends(tmp_path):
    for name, events in {"events_10_app.zstd": EVENTS[4:], "events_9_app.zstd": EVENTS[:4]}.items():
        (tmp_path / name).write_bytes(b"".join(map(zstandard.compress, events)))

    held = read_held(tmp_path)

    assert (held.app_name, held.executors, held.core_s, held.gb_s) == ("query", 2, 2 * (40 + 80), 1.5 * (40 + 80))


def test_a_log_that_was_cut_short_ends_at_its_last_whole_event(tmp_path):
    (tmp_path / "app").write_bytes(b"".join(EVENTS)[:-10])

    assert read_held(tmp_path / "app").core_s == 2 * (40 + 50)


def test_the_sum_imports_nothing_of_agora():
    program = "import sys, benchmarks.spark.held; print([name for name in sys.modules if name.startswith('agora')])"

    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).strip() == "[]"


def test_the_other_arms_run_among_the_last_five_nights():
    order = "".join(arm[0] for arm, _ in schedule(nights=10, compared=2))

    assert order == "aaaaaawdaadwaa"


def night(arm, core_s, claimed_core_s=0, checksum="same"):
    sizes = {"settings": "", "seconds": core_s, "core_s": core_s, "gb_s": core_s}
    query = QueryRun(query="q", is_well_tuned=True, tries=1, checksum=checksum, reason="", logs=[], **sizes)
    savings = {"totals": [{"unit": "core-hours", "realised": {"saving": claimed_core_s / 3600}}]}
    dag_run = DagRun(dag="d", state="success", seconds=core_s, queries=[query])
    return Night(arm=arm, number=1, dag_runs=[dag_run], savings=savings)


@pytest.mark.parametrize(
    ("last", "missed"),
    [
        (night(AGORA, 40, claimed_core_s=200), []),
        (night(AGORA, 40, claimed_core_s=240), ["`agora savings`"]),
        (night(AGORA, 40, claimed_core_s=200, checksum="other"), ["Results"]),
        (night(AGORA, 100, claimed_core_s=140), ["GB-seconds held", "Core-seconds held"]),
    ],
)
def test_only_the_last_five_nights_are_judged(last, missed):
    before = [night(AGORA, 200, claimed_core_s=-100), *[night(AGORA, 40)] * 4]

    found = verdicts([night(WRITTEN, 100), night(DYNAMIC, 45), *before, last])

    assert [verdict.work for verdict in found if not verdict.is_met] == missed


def test_the_well_tuned_jobs_target_is_missed_if_none_ran():
    nights = [night(WRITTEN, 100), night(DYNAMIC, 45), night(AGORA, 40, claimed_core_s=60)]
    for each in nights:
        each.queries[0].is_well_tuned = False

    assert [verdict.work for verdict in verdicts(nights) if not verdict.is_met] == ["The well-tuned jobs"]
