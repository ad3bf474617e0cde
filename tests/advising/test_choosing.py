from dataclasses import replace

import pytest

import agora_service
from agora_predictor import Environment
from agora_service.advising import jobs
from agora_service.sizing.size import DRIVER_HEAP, DYNAMIC, HEAP, INSTANCES, MAX_EXECUTORS, OVERHEAD, PARTITIONS
from tests.support.logged_jobs import GB, MB, logged_run, ran_out, stage_of


@pytest.fixture
def advise(tmp_path, monkeypatch):
    """Advice on a folder that holds these runs."""

    def advice(*logs, **keywords):
        for day, _ in enumerate(logs):
            (tmp_path / str(day)).write_text("")
        monkeypatch.setattr(jobs, "read_event_log", lambda _, name: replace(logs[int(name)], app_id=name))
        return agora_service.advise(tmp_path, reread=True, **keywords)

    return advice


def advised(job):
    return {change.setting: change.advised for change in job.changes}


def kinds(job):
    return {finding.kind: finding.message for finding in job.findings}


def test_a_well_tuned_job_gets_no_change(advise):
    (job,) = advise(logged_run(peak_mb=6000)).jobs
    assert (job.changes, job.saving, job.advised) == ([], 0, None)


def test_freed_memory_is_advised_although_only_cores_are_paid_for(advise):
    (job,) = advise(logged_run(heap="20g", peak_mb=2000)).jobs
    assert job.conf == {HEAP: "10g"}
    assert job.advised.gb_hours == pytest.approx(job.today.gb_hours / 2, rel=0.1)
    assert job.advised.low_s < job.advised.runtime_s < job.advised.high_s


def test_freed_memory_saves_money_on_rented_nodes(advise):
    (job,) = advise(logged_run(heap="40g", peak_mb=4000), platform="emr", instance_type="m5.4xlarge").jobs
    assert job.cost_unit == "USD"
    assert 20 * 1024 <= Environment(job.conf).executor(1).heap_mb < 25 * 1024
    assert job.saving == pytest.approx(job.cost - job.advised.cost)
    assert job.saving > 0.2 * job.cost


def test_it_says_so_where_a_smaller_heap_frees_no_node(advise):
    one_type = {"platform": "emr", "instance_type": "m5.4xlarge", "sizing": {"pinned": ["instance_type"]}}
    (job,) = advise(logged_run(peak_mb=800), **one_type).jobs
    assert job.changes == []
    assert "800 MB of 8 GB" in kinds(job)["spare_memory"]


def test_partitions_are_in_step_with_the_advised_count(advise):
    stages = [stage_of(4, 300, input_bytes=GB), stage_of(600, 0.05, shuffled=13 * MB)]
    log = logged_run(stages, executors=8, conf={PARTITIONS: "600"})
    (job,) = advise(log).jobs
    assert int(job.conf[PARTITIONS]) % (4 * int(job.conf[INSTANCES])) == 0
    assert int(job.conf[INSTANCES]) < 8
    assert int(job.conf[PARTITIONS]) <= 32
    assert job.advised.runtime_s <= 1.1 * job.today.runtime_s
    assert advised(advise(log, sizing={"pinned": ["partitions", "executors"]}).jobs[0]) == {}


def test_more_slowdown_buys_a_smaller_cluster(advise):
    log = logged_run(driver_s=400)
    usual, patient = (advise(log, max_slowdown=percent).jobs[0] for percent in (10, 60))
    assert patient.saving > usual.saving
    assert 1.1 * patient.today.runtime_s < patient.advised.runtime_s <= 1.6 * patient.today.runtime_s


def test_dynamic_allocation_never_starts_higher(advise):
    conf = {DYNAMIC: "true", INSTANCES: "1", MAX_EXECUTORS: "100"}
    (job,) = advise(logged_run(conf=conf, peak_mb=800)).jobs
    assert job.conf == {HEAP: "4g"}


@pytest.mark.parametrize("where", [{}, {"platform": "emr", "instance_type": "m5.4xlarge"}], ids=["shared", "rented"])
@pytest.mark.parametrize(("kind", "setting"), [("heap", HEAP), ("container", OVERHEAD), ("driver", DRIVER_HEAP)])
def test_a_failed_run_gets_more_of_what_ran_out(advise, kind, setting, where):
    (alone,) = advise(ran_out(kind), **where).jobs
    assert setting in alone.conf
    assert not alone.conf.keys() & {HEAP, OVERHEAD, DRIVER_HEAP} - {setting}
    assert (alone.saving, alone.advised) == (0, None)

    (after_good_runs,) = advise(logged_run(), logged_run(day=1), ran_out(kind, day=2), **where).jobs
    assert (after_good_runs.runs, after_good_runs.conf[setting]) == (3, alone.conf[setting])


def test_jobs_are_in_order_of_saving(advise):
    advice = advise(logged_run(app_name="busy"), logged_run([stage_of(4, 300)], app_name="idle"))
    assert [job.name for job in advice.jobs] == ["idle", "busy"]


def test_what_no_setting_cures_is_named(advise):
    skewed = stage_of(16, 5, shuffled=2 * GB, largest=GB, tasks_ms=[5000] * 15 + [200_000])
    log = logged_run([skewed], driver_s=200, files_read=9000, file_bytes_read=90 * MB)
    found = kinds(advise(log).jobs[0])
    assert "3m20s against a median of 5s" in found["skew"]
    assert "3m20s of its 6m40s" in found["idle_executors"]
    assert "9,000 small files" in found["small_files"]
    assert "spark.eventLog.logStageExecutorMetrics=true" in found["missing_metrics"]
    assert kinds(advise(logged_run()).jobs[0]).keys() == {"missing_metrics"}


@pytest.mark.parametrize(
    ("stage", "fields", "why"),
    [
        ({}, {"partitions_decide_files": True}, "--change-file-count"),
        ({}, {"depends_on_partitioning": True}, "result may depend"),
        ({"follows_partitions": False}, {}, "job's code"),
    ],
)
def test_it_says_why_too_many_partitions_stay(advise, stage, fields, why):
    log = logged_run([stage_of(600, 0.05, shuffled=13 * MB, **stage)], conf={PARTITIONS: "600"}, **fields)
    (job,) = advise(log).jobs
    assert PARTITIONS not in job.conf
    assert why in kinds(job)["partitions"]


def test_it_prints_lines_to_paste_and_names_stay_text(advise):
    advice = advise(logged_run(heap="20g", peak_mb=2000, app_name="[red]<b>\x1b[2J"))
    assert "--conf spark.executor.memory=10g" in str(advice)
    assert '"spark.executor.memory": "10g",' in str(advice)
    assert r"[red]<b>\x1b[2J" in str(advice)
    assert "<b>" not in advice._repr_html_()
