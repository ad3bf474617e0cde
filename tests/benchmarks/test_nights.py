from dataclasses import replace

import pytest

from agora_predictor import Cluster, Prior
from benchmarks.nights.__main__ import main
from benchmarks.nights.clock import AsWritten, Launch, night_of, play
from benchmarks.nights.scoring import AGORA, HINDSIGHT, POLICIES, Group, Score, play_case, verdicts
from benchmarks.nights.sets import SETS, Sets
from benchmarks.nights.workloads import Case, Job, NightlyDag, NightlyTask

SIZES = {count: Cluster(count, 4, None, 16) for count in range(2, 33, 2)}


def job(serial_s, parallel_s, scatter=0.0, counts=(2, 4, 6, 8, 12, 16, 24, 32)):
    return Job("made-up", "", {SIZES[count]: [serial_s + parallel_s / count] for count in counts}, scatter)


def case_of(*tasks, terms="deadline", **more):
    return Case("case", (NightlyDag("dag", tasks),), terms, **more)


def test_agora_makes_most_of_the_saving_and_is_never_late():
    case = case_of(NightlyTask("task", job(600, 4000, scatter=0.02), SIZES[32]))

    score = Score.of(play_case(case, [AGORA], nights=30), AGORA)

    # The deadline is 1,087 s, and 12 executors take 933 s.
    assert score.possible_change == pytest.approx(12 * 933 / (32 * 725) - 1, abs=0.001)
    assert score.share > 0.8
    assert score.late == 0


def test_the_tag_alone_saves_on_a_job_that_does_not_use_its_cores():
    case = case_of(NightlyTask("task", job(1000, 300, scatter=0.01, counts=SIZES), SIZES[32]), terms="tag")

    score = Score.of(play_case(case, [AGORA], nights=15), AGORA)

    assert score.change < -0.2
    assert score.late == 0


def test_a_failure_is_paid_for_and_retried():
    class Risky(AsWritten):
        def launches(self, ready, now_s):
            return [Launch(attempt, SIZES[2 if attempt.number == 1 else 8]) for attempt in ready]

    case = case_of(NightlyTask("task", replace(job(0, 7200), failing=frozenset({SIZES[2]})), SIZES[8]))

    (run,) = play(case, Risky(case), night_of(case, 1))

    assert (run.took_s, run.limit_s, run.is_late) == (3600 + 900, 1350, True)
    assert run.cost == pytest.approx(8 + 8)


def test_tasks_queue_for_capacity_and_are_not_billed_meanwhile():
    first, second = (NightlyTask(name, job(3600, 0), SIZES[8]) for name in "ab")
    case = case_of(first, second, replace(first, id="c", upstream=("a", "b")), vcpus=40)

    (run,) = play(case, AsWritten(case), night_of(case, 1))

    assert (run.took_s, run.cost) == (3 * 3600, pytest.approx(3 * 32))


def test_a_deadline_suits_the_slower_form_of_a_job_and_never_moves():
    task = NightlyTask("task", job(100, 0), SIZES[8], growth=0.01, changed_job=job(200, 0))

    assert [night_of(case_of(task), night).limits_s["dag"] for night in (1, 15, 16)] == [300, 300, 300]
    assert night_of(case_of(task, terms="tag"), 2).limits_s["dag"] == pytest.approx(1.1 * 101)


def test_each_target_has_a_verdict():
    score = Score(change=-0.08, possible_change=-0.1, late=0.02, dearer=0, failures=0)

    def met(*group):
        return [verdict.is_met for verdict in verdicts(Group(*group), score)]

    assert (met("scout", "deadline"), met("bell", "deadline")) == ([True, False], [False, False])
    assert (met("scout", "tag"), met("bell", "tag")) == ([True, False, True], [True])


def test_the_command_plays_every_policy(tmp_path, monkeypatch, capsys):
    runs = [f"bell,made-up,,node,{count},,{600 + 4000 / count + repeat}" for count in SIZES for repeat in range(5)]
    (tmp_path / "spark").mkdir()
    header = "source,job,context,instance_type,nodes,data_size_mb,runtime_s"
    (tmp_path / "spark" / "runtimes.csv").write_text("\n".join([header, *runs]))
    monkeypatch.setenv("AGORA_DATA", str(tmp_path))
    left_out, prior = [], Prior.shipped()
    monkeypatch.setattr("benchmarks.nights.__main__.prior_without", lambda *jobs: left_out.extend(jobs) or prior)

    flags = "--sets bell --terms deadline --starts 1 --nights 4 --show nights --processes 1"
    assert main(flags.split()) == 1  # The first night, which runs as written, is a quarter of so short a month.

    output = capsys.readouterr().out
    assert all(f"deadline, {policy};" in output for policy in POLICIES)
    assert f"| {HINDSIGHT} | 100% |" in output
    assert "85% of the possible saving" in output
    assert left_out == ["made-up"]


def test_no_set_starts_on_a_size_that_fails_or_shows_a_program_its_other_input(data_dir):
    sets = Sets(data_dir, starts=2)

    for case in (case for name in SETS for case in sets.cases(name, "tag")):
        tasks = case.tasks.values()
        assert all(task.written in task.sizes and task.written not in task.job_on(30).failing for task in tasks)
        assert len({task.job.name for task in tasks}) == len(case.programs)
