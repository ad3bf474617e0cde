from datetime import UTC, datetime
from pathlib import Path

import pytest

from agora_predictor import EventLog, PredictorError
from tests.predictor.event_logs import application, event, task_end, timestamp

MB = 2**20


def attempt(index, start_s, end_s, heap_mb=0, **how):
    """A task end with metrics, its keys in Spark's order."""
    end = task_end(3, start_s, end_s, **how)
    del end["Task Info"]["Accumulables"]
    end["Task Info"] |= {"Index": index, "Killed": False, "Accumulables": [{"Name": ']},"Task Metrics":{}'}]}
    end["Task Executor Metrics"] = {"JVMHeapMemory": heap_mb * MB, "OnHeapUnifiedMemory": heap_mb * MB // 2}
    end["Task Metrics"] = {
        "Executor Deserialize Time": 5,
        "Executor CPU Time": 700_000_000,
        "JVM GC Time": 300,
        "Peak Execution Memory": end_s * MB,
        "Memory Bytes Spilled": 40,
        "Disk Bytes Spilled": 10,
        "Shuffle Read Metrics": {"Fetch Wait Time": 2, "Remote Bytes Read": 20, "Local Bytes Read": 1},
        "Shuffle Write Metrics": {"Shuffle Bytes Written": 7},
        "Input Metrics": {"Bytes Read": 1000},
        "Output Metrics": {"Bytes Written": 9},
    }
    return end


def job_start(job_id, at_s=1):
    return event("JobStart", Job_ID=job_id, Submission_Time=timestamp(at_s), Stage_IDs=[2, 3])


def job_end(job_id, failure=None):
    result = {"Result": "JobFailed", "Exception": {"Message": failure}} if failure else {"Result": "JobSucceeded"}
    return event("JobEnd", Job_ID=job_id, Completion_Time=timestamp(9), Job_Result=result)


@pytest.fixture
def log(read):
    """Task 0 fails and is retried; task 1 is outrun by its copy. 12 s of task time in all."""
    events = application(
        [
            job_start(5),
            event("StageSubmitted", Stage_Info={"Stage ID": 3, "Parent IDs": [2], "Submission Time": timestamp(1)}),
            event("ExecutorAdded", Executor_ID="late", Timestamp=timestamp(3), Executor_Info={"Total Cores": 2}),
            attempt(0, 1, 3, reason="ExceptionFailure"),
            attempt(0, 3, 5, heap_mb=900),
            attempt(1, 6, 8, speculative=True),
            attempt(1, 2, 8, reason="TaskKilled"),
            event("StageExecutorMetrics", Executor_ID="driver", Executor_Metrics={"JVMHeapMemory": 5000 * MB}),
            event("ExecutorRemoved", Executor_ID="late", Timestamp=timestamp(9), Removed_Reason="Reason: OOMKilled"),
            job_end(5),
        ],
        10,
    )
    events[2] |= {"App ID": "app-1", "App Name": "nightly", "App Attempt ID": "2"}
    return read(events)


def test_a_stage_keeps_its_retries_and_copies_apart(log):
    (stage,) = log.stages
    assert (stage.stage_id, stage.parent_ids, stage.job_id) == (3, (2,), 5)
    assert (list(stage.tasks_ms), list(stage.launches_ms)) == ([2000, 6000, 2000], [0, 1000, 2000])
    assert (list(stage.task_indexes), list(stage.failed_positions)) == ([0, 1, 0], [0])
    assert (stage.speculative_tasks, stage.speculative_ms) == (1, 2000)


def test_effort_counts_every_attempt_and_data_only_the_successful(log):
    (stage,) = log.stages
    assert (stage.cpu_ms, stage.gc_ms, stage.deserialize_ms, stage.fetch_wait_ms) == (2800, 1200, 20, 8)
    assert (stage.memory_spilled_bytes, log.disk_spilled_bytes, log.gc_share) == (160, 40, 0.1)
    assert (log.input_bytes, stage.output_bytes) == (2000, 18)
    assert (stage.shuffle_read_bytes, stage.shuffle_write_bytes) == (42, 14)
    assert log.shuffle_disk_bytes == 14 + 40


def test_memory_is_the_executors_and_not_the_drivers(log):
    assert (log.peak_heap_mb, log.peak_managed_mb, log.peak_process_mb) == (900, 450, None)
    assert (log.stages[0].peak_task_memory_bytes, log.out_of_memory) == (8 * MB, True)


def test_identity_and_timeline(log):
    assert (log.app_id, log.app_attempt, log.app_name) == ("app-1", "2", "nightly")
    assert log.started_at == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
    assert log.ended_at == datetime(2023, 11, 14, 22, 13, 30, tzinfo=UTC)
    assert log.executor_counts == ((0, 2), (3, 3), (9, 2))
    assert [(job.job_id, job.start_s, job.end_s, job.failed) for job in log.jobs] == [(5, 1, 9, False)]


@pytest.mark.parametrize(
    ("events", "failed"),
    [
        ([job_start(0), job_end(0, "Job aborted")], True),
        ([job_start(0), job_start(1), job_end(0, "Job aborted"), job_end(1)], True),
        ([job_start(0), job_end(0, "Job aborted"), job_start(1), job_end(1)], False),
        ([job_start(0), job_end(0, "Job 0 cancelled part of cancelled job group")], True),
        ([job_start(0), job_end(0, "Job 0 cancelled because SparkContext was shut down")], True),
        ([event("ApplicationEnd", Timestamp=timestamp(9), ExitCode=1)], True),
        ([event("ApplicationEnd", Timestamp=timestamp(9), ExitCode=0)], False),
    ],
)
def test_whether_the_application_failed(read, events, failed):
    assert read(events).failed is failed


@pytest.mark.parametrize(
    "reason",
    [
        "as part of cancellation of all jobs",
        "killed via the Web UI",
        "part of cancelled job group nightly",
        "part of cancelled job group adaptive query tests",
        "part of cancelled job tag nightly",
        "part of cancelled job tags nightly SQLSTATE: XXKDA",
        "because Stage 3 was cancelled",
        "the operator's own words",
    ],
)
@pytest.mark.parametrize("prefix", ["", "[SPARK_JOB_CANCELLED] "])
def test_a_cancelled_last_job_is_a_failure(read, prefix, reason):
    cancelled = [job_start(0), job_end(0), job_start(1), job_end(1, f"{prefix}Job 1 cancelled {reason}")]
    assert read(cancelled).failed
    assert not read([*cancelled, job_start(2), job_end(2)]).failed


@pytest.mark.parametrize(
    ("reason", "is_ambiguous"),
    [
        ("Adaptive query execution has replanned the query and cancelled unused stages", False),
        ("", True),
        ("part of cancelled job tag broadcast exchange (runId 5)", True),
        ("part of cancelled job group 0b5c3a52-7c1e-4f0a-9d55-2f6f0f1a9e77", True),
    ],
)
def test_adaptive_execution_cancels_jobs_when_another_succeeds(read, reason, is_ambiguous):
    cancelled = job_end(1, f"Job 1 cancelled {reason}")
    log = read([job_start(0), job_start(1), job_end(0), cancelled])
    assert (log.failed, log.failed_jobs) == (False, 0)
    much_later = cancelled | {"Completion Time": timestamp(60)}
    assert read([job_start(0), job_start(1), job_end(0), much_later]).failed is is_ambiguous


def test_a_job_that_the_applications_end_cut_off_has_failed(read):
    submitted = event("StageSubmitted", Stage_Info={"Stage ID": 3, "Number of Tasks": 2})
    events = application([job_start(0), submitted, task_end(3, 1, 5)], 10)
    assert read(events).failed
    assert not read(events[:-1]).failed
    assert not read([*events, task_end(3, 1, 5)]).failed


@pytest.mark.parametrize(
    ("reason", "is_evidence"),
    [
        ("The executor with id 2 exited with exit code 137(SIGKILL, possible container OOM).", False),
        ("Exit code: 143. Launch: java -XX:OnOutOfMemoryError='kill %p' -XX:+HeapDumpOnOutOfMemoryError", False),
        ("java -XX:+ExitOnOutOfMemoryError exited with code 520 on host BOOM-52", False),
        ("Container state: OOMKilled=false", False),
        ("Pod was evicted: the node was low on resource: memory", False),
        ("exit code 137(SIGKILL, possible container OOM). termination reason: OOMKilled", True),
        ("The executor with id 2 exited with exit code 52(JVM OOM).", True),
        ("Command exited with code 52", True),
        ("Exit status: 52. Diagnostics: Exception from container-launch", True),
        ("# java.lang.OutOfMemoryError: Java heap space\n# -XX:OnOutOfMemoryError=kill %p", True),
        ("org.apache.spark.memory.SparkOutOfMemoryError", True),
        ("Container killed by YARN for exceeding physical memory limits. 5 GB of 4.5 GB used.", True),
        ("Container is running 8192B beyond the 'PHYSICAL' memory limit.", True),
    ],
)
def test_only_evidence_of_running_out_of_memory_counts(read, reason, is_evidence):
    lost = task_end(0, 1, 2, "ExecutorLostFailure")
    lost["Task End Reason"]["Loss Reason"] = reason
    assert read([lost]).out_of_memory is is_evidence
    assert read([event("ExecutorRemoved", Executor_ID="1", Removed_Reason=reason)]).out_of_memory is is_evidence


def test_a_summary_survives_storage(log):
    assert EventLog.from_bytes(log.to_bytes()) == log


def test_bytes_stored_by_the_first_version_still_load():
    log = EventLog.from_bytes(bytes.fromhex((Path(__file__).parent / "summary_v1.hex").read_text()))
    assert (log.app_id, log.input_bytes, list(log.stages[0].tasks_ms)) == ("app-1", 2000, [2000, 6000, 2000])
    assert log.depends_on_partitioning is log.partitions_decide_files is log.managed_heap_mb() is None
    assert log.stages[0].follows_partitions is log.stages[0].read_skew is None


def test_damaged_or_newer_bytes_are_refused(log):
    stored = log.to_bytes()
    for damaged in (b"", b"AGLOG", stored[:-3], stored[:99] + bytes([stored[99] ^ 1]) + stored[100:]):
        with pytest.raises(PredictorError, match="damaged"):
            EventLog.from_bytes(damaged)
    with pytest.raises(PredictorError, match=r"version 9.*Upgrade"):
        EventLog.from_bytes(b"AGLOG\x09" + stored[6:])
