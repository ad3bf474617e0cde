"""What the prior expects of other hardware, and what tasks teach each other."""

import math
import subprocess
import sys
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from agora_predictor import Cluster, Clusters, History, Lesson, Prior, Run, fit_predictor, lesson_of, read_event_log
from agora_predictor.history.prior import Workload, family_of
from agora_predictor.models.training import fit_prior
from tests.predictor.event_logs import four_waves, write
from tests.predictor.predicting import from_runs, spread


def nodes(count, family="m5", gb_per_core=4):
    return Cluster(count, 4, f"{family}.xlarge", 4 * gb_per_core)


TODAY = Run(nodes(8), 1000)


def predicted(prior, cluster, run=TODAY):
    (prediction,) = fit_predictor(History.of([run], prior=prior)).predict(Clusters.of([cluster]))
    return prediction


def taught(runs, tasks=20):
    return Prior.shipped().with_lessons(lesson_of(History.of(runs), f"task{number}") for number in range(tasks))


@pytest.fixture
def log(tmp_path):
    return read_event_log(write(tmp_path / "log", four_waves()))


def with_cpu(log, share):
    return replace(log, stages=tuple(replace(each, cpu_ms=round(share * sum(each.tasks_ms))) for each in log.stages))


@pytest.mark.parametrize(
    ("name", "family", "is_scored"),
    [
        ("M6i.4xlarge", "m6i", True),
        ("n2-highmem-16", "n2-highmem", True),
        ("n2-custom-8-32768", "n2-custom", True),
        ("Standard_D8ds_v5", "standard_dds_v5", False),
        ("rack-7", "rack", False),
    ],
)
def test_a_family_is_a_type_without_its_size(name, family, is_scored):
    assert family_of(name) == family
    assert math.isfinite(Prior.shipped().coremark(family)) == is_scored


def test_two_clouds_families_of_one_name_keep_their_own_scores():
    assert Prior.shipped().coremark("c3") < Prior.shipped().coremark("c3-standard")


def test_equal_cores_and_memory_are_not_an_equal_type():
    same, newer, older, unscored = (from_runs([TODAY], nodes(8, family)) for family in ("m5", "m7i", "m5a", "zz9"))
    assert newer.runtime_s < 0.9 * same.runtime_s < 0.9 * older.runtime_s
    assert spread(same) < spread(older) < spread(unscored)


def test_less_memory_is_a_risk_and_more_a_hope():
    less, more = (from_runs([TODAY], nodes(8, family, gb)) for family, gb in (("c5", 2), ("r5", 8)))
    assert less.high_s / less.runtime_s > 1.2 * less.runtime_s / less.low_s
    assert more.runtime_s / more.low_s > more.high_s / more.runtime_s


def test_a_cliff_on_one_family_is_expected_at_the_same_total_memory_on_another():
    runs = [Run(nodes(count), 8000 / count * (1 if count >= 8 else 4)) for count in (16, 12, 8, 6, 4)]
    assert from_runs(runs, nodes(6, "r5", 8)).runtime_s < 2000
    assert from_runs(runs, nodes(12, "c5", 2)).runtime_s > 1500


def test_a_job_that_needs_memory_for_each_core_is_told_from_one_that_does_not():
    def on_c6i(c5_s):
        return from_runs([Run(nodes(8, "c5", 2), c5_s), TODAY], nodes(8, "c6i", 2)).runtime_s

    assert on_c6i(900) < 950 < 1100 < on_c6i(1300)


def test_faster_cores_help_as_far_as_the_log_shows_them_busy(log):
    def on_faster(share):
        run = Run.from_log(replace(with_cpu(log, share), instance_type="m5.xlarge"))
        return from_runs([run], replace(run.cluster, instance_type="m7i.xlarge")).runtime_s

    assert on_faster(0.95) < on_faster(0.1) < 100


def test_a_familys_speed_is_learnt_from_other_tasks():
    prior = taught([Run(nodes(4), 2000), Run(nodes(4, "zz9"), 1400)])
    before, after = (predicted(each, nodes(8, "zz9")) for each in (None, prior))
    assert after.runtime_s < 0.85 * before.runtime_s
    assert spread(after) < spread(before)


def test_many_tasks_that_agree_are_matched_and_not_overshot():
    prior = taught([TODAY, Run(nodes(8, "m7i"), 950)], tasks=300)
    assert predicted(None, nodes(8, "m7i")).runtime_s < 850
    assert predicted(prior, nodes(8, "m7i")).runtime_s == pytest.approx(950, rel=0.03)


def test_scaling_and_scatter_are_learnt_from_other_tasks():
    prior = taught([Run(nodes(count), 600 + 3200 / count) for count in (4, 8, 16) for _ in range(4)])
    assert predicted(prior, nodes(16)).runtime_s > 1.15 * predicted(None, nodes(16)).runtime_s
    assert spread(predicted(prior, nodes(8))) < spread(predicted(None, nodes(8)))


def test_a_tasks_own_lesson_does_not_count_for_it():
    prior = taught([Run(nodes(4), 1000), Run(nodes(16), 900)], tasks=2)
    assert predicted(prior.without("task0"), nodes(16)) != predicted(None, nodes(16))
    assert predicted(prior.without("task0").without("task1"), nodes(16)) == predicted(None, nodes(16))


def test_tasks_with_like_logs_count_most(log):
    lesson = lesson_of(History.of([Run(nodes(4), 2000), Run(nodes(4, "zz9"), 1400)]))
    prior = Prior.shipped().with_lessons([replace(lesson, workload=Workload.of(with_cpu(log, 0.9)))] * 5)
    like, unlike = (prior.given(Workload.of(with_cpu(log, share))).family("zz9").value for share in (0.9, 0.1))
    assert like < 10 * unlike < 0


def test_a_lesson_survives_storage_and_one_run_teaches_nothing(log):
    run = Run.from_log(log)
    lesson = lesson_of(History.of([run, Run(replace(run.cluster, workers=4), 70), run]), "etl")
    stored = TypeAdapter(Lesson)
    assert lesson.workload
    assert stored.validate_json(stored.dump_json(lesson)) == lesson
    assert lesson_of(History.of([TODAY])) is None


def test_a_prior_is_fitted_to_the_jobs_that_it_is_shown():
    def jobs(serial_s):
        laws = ([Run(nodes(n), serial_s + work_s / n) for n in (16, 8, 4, 2)] for work_s in (2000, 4000, 8000))
        return [[History.of(runs)] for runs in laws]

    parallel, serial = (predicted(fit_prior(jobs(serial_s), {}), nodes(16)).runtime_s for serial_s in (10, 500))
    assert (parallel, serial) == pytest.approx((505, 750), rel=0.1)


def test_predicting_and_lessons_do_not_import_scikit_learn():
    script = (
        "import sys; from agora_predictor import *; "
        "assert lesson_of(History.of([Run(Cluster(1), 90), Run(Cluster(2), 50)])); sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
