import pytest

from tests.predictor.event_logs import SQL, application, event, stage, task_end, timestamp

MB = 2**20
OOM = "java.lang.OutOfMemoryError"
EXIT_52 = event("ExecutorRemoved", Executor_ID="1", Removed_Reason="Command exited with code 52")


def thrown(description, class_name=OOM, trace=""):
    end = task_end(0, 1, 2, "ExceptionFailure")
    end["Task End Reason"] |= {"Class Name": class_name, "Description": description, "Full Stack Trace": trace}
    return end


def failed_job(message):
    return event("JobEnd", Job_ID=0, Job_Result={"Result": "JobFailed", "Exception": {"Message": message}})


@pytest.mark.parametrize(
    ("events", "failure"),
    [
        ([EXIT_52], "heap"),
        ([thrown("Java heap space"), failed_job(f"Job aborted: Lost task 0.3 in stage 0.0: {OOM}")], "heap"),
        ([thrown("Task failed", "SparkException", f"x\nCaused by: {OOM}: GC overhead limit exceeded")], "heap"),
        ([event("ExecutorRemoved", Executor_ID="1", Removed_Reason="termination reason: OOMKilled")], "container"),
        ([thrown("Cannot reserve 64 bytes of direct buffer memory"), EXIT_52], "container"),
        ([thrown("Metaspace"), EXIT_52], None),
        ([failed_job(f"Exception while getting task result: {OOM}: Java heap space")], "driver"),
        ([{"Event": f"{SQL}SQLExecutionEnd", "errorMessage": "Not enough memory to build and broadcast it"}], "driver"),
        ([event("ApplicationEnd", Timestamp=timestamp(9), ExitCode=52)], "driver"),
    ],
)
def test_what_ran_out(read, events, failure):
    log = read(application(events, 9))
    assert (log.out_of_memory, log.memory_failure) == (True, failure)


def test_a_driver_that_ran_out_in_its_last_query_has_failed(read):
    ran_out = {"Event": f"{SQL}SQLExecutionEnd", "errorMessage": f"{OOM}: Java heap space"}
    assert read(application([ran_out], 9)).failed
    assert not read(application([ran_out, event("JobStart", Job_ID=1)], 9)).failed


def test_a_message_that_quotes_an_error_is_none(read):
    assert not read(application([thrown(f"Bad row: {OOM}", "java.lang.NumberFormatException")], 9)).out_of_memory


def test_in_local_mode_the_heap_is_the_drivers(read):
    log = read(application([thrown("Java heap space")], 9, properties={"spark.master": "local[2]"}))
    assert (log.memory_failure, log.short_of_memory) == ("driver", True)


def sample(executor, stage_id=0, **figures_mb):
    figures = {name: size_mb * MB for name, size_mb in figures_mb.items()}
    return event("StageExecutorMetrics", Executor_ID=executor, Stage_ID=stage_id, Executor_Metrics=figures)


def test_memory_outside_the_heap_is_each_executors_own_and_needs_the_resident_size(read):
    jvm_only = sample("0", JVMHeapMemory=3000, JVMOffHeapMemory=100)
    python = sample("1", JVMHeapMemory=1000, ProcessTreeJVMRSSMemory=1200, ProcessTreePythonRSSMemory=700)
    log = read(application([jvm_only, python, sample("driver", JVMHeapMemory=5000)], 9))
    assert (log.peak_heap_mb, log.peak_outside_heap_mb, log.peak_driver_heap_mb) == (3000, 900, 5000)
    assert read(application([jvm_only], 9)).peak_outside_heap_mb is None


def test_the_need_is_known_only_if_the_long_stages_were_sampled(read):
    short, long = stage(0, [(0, 1)]), stage(1, [(1, 60)] * 4)
    long[1]["Task Metrics"] = {"Peak Execution Memory": 270 * MB}
    figures = {"JVMHeapMemory": 2000, "OnHeapStorageMemory": 60}
    assert read(application([*short, *long, sample("0", 0, **figures)], 60)).managed_heap_mb() is None
    log = read(application([*short, *long, sample("0", 1, **figures)], 60))
    assert (log.managed_heap_mb(), log.managed_heap_mb(cores=4)) == (300 + 1000, 300 + 1900)


def test_skew_is_the_largest_task_against_the_median(read):
    events = stage(0, [(0, 2), (0, 2), (0, 20)])
    for end, size in zip(events[1:], (10, 10, 500), strict=False):
        end["Task Metrics"] = {"Shuffle Read Metrics": {"Local Bytes Read": size}}
    (skewed,) = read(application(events, 20)).stages
    assert (skewed.max_task_shuffle_read_bytes, skewed.read_skew, skewed.time_skew) == (500, 50, 10)
