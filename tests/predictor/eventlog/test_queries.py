from dataclasses import replace

import pytest

from tests.predictor.event_logs import (
    SCAN,
    SQL,
    application,
    exchange,
    four_waves,
    node,
    query,
    shuffle_stage,
    stage,
)

WAVE = [(1, 2)] * 200
GROUPED = node("HashAggregate", exchange())
BY_NUMBER = node("Exchange", GROUPED, text="Exchange RoundRobinPartitioning(200), REPARTITION_BY_NUM, [plan_id=9]")


def written(child):
    return node("Execute InsertIntoHadoopFsRelationCommand", child)


@pytest.fixture
def read_plan(read):
    return lambda plan, **how: read(application([*query(plan, **how), *shuffle_stage(WAVE)], 3))


@pytest.mark.parametrize(
    ("plan", "decides"),
    [
        (written(GROUPED), True),
        (written(node("Coalesce", GROUPED, text="Coalesce 8")), True),
        (written(exchange(origin="REBALANCE_PARTITIONS_BY_COL")), True),
        (node("AppendData", node("Union", SCAN, GROUPED)), True),
        (GROUPED, False),
        (written(SCAN), False),
        (written(BY_NUMBER), False),
        (written(node("Coalesce", GROUPED, text="Coalesce 1")), False),
        (written(node("TakeOrderedAndProject", GROUPED)), False),
        (written(node("BroadcastHashJoin", SCAN, node("BroadcastExchange", GROUPED))), False),
        (node("OverwriteByExpression", GROUPED, text="OverwriteByExpression noop.NoopWrite$@1f"), False),
    ],
)
def test_whether_partitions_decide_the_files(read_plan, plan, decides):
    assert read_plan(plan).partitions_decide_files is decides


def test_a_stage_that_writes_where_no_plan_says_so_decides_the_files(read):
    events = shuffle_stage(WAVE, metrics={"Output Metrics": {"Bytes Written": 5}})
    assert read(application([*query(GROUPED), *events], 3)).partitions_decide_files


def window(function, frame="unboundedpreceding$(), currentrow$()"):
    text = f"Window [{function} windowspecdefinition(k#1, specifiedwindowframe(RowFrame, {frame})) AS n#2]"
    return node("Window", exchange(), text=text)


@pytest.mark.parametrize(
    ("plan", "description", "depends"),
    [
        (GROUPED, "Results [2]: [k#1, rand(7) AS r#2]", True),
        (GROUPED, "Functions [1]: [first(v#2, false)]", True),
        (GROUPED, "Functions [1]: [collect_list(v#2, 0, 0)]", True),
        (GROUPED, "Output [1]: [SPARK_PARTITION_ID() AS p#2]", True),
        (GROUPED, "Project [a#1, ... 3 more fields]", True),
        (GROUPED, "", True),
        (node("Sample", GROUPED), "Sample", True),
        (node("MapInPandas", GROUPED), "MapInPandas", True),
        (node("CollectLimit", GROUPED), "CollectLimit", True),
        (node("SortAggregate", exchange(), text="SortAggregate(functions=[top(v#2, shop.Top@5e3a, 0, 0)])"), "-", True),
        (window("sum(v#3)"), "Window", True),
        (window("row_number()"), "Window", True),
        ({"nodeName": 5}, "Unknown", True),
        (window("dense_rank(v#3)"), "Window", False),
        (window("sum(v#3)", "unboundedpreceding$(), unboundedfollowing$()"), "Window", False),
        (GROUPED, "Functions [2]: [sum(first#2), pivotfirst(brand#3)], last_day(d#4)", False),
        (GROUPED, "ReadSchema: struct<a:int,... 3 more fields>", False),
        (node("TakeOrderedAndProject", GROUPED), "TakeOrderedAndProject", False),
        (node("CollectLimit", SCAN), "CollectLimit", False),
        (node("Scan parquet shop.Samples"), "Scan", False),
    ],
)
def test_whether_a_result_can_depend_on_partitioning(read_plan, plan, description, depends):
    assert read_plan(plan, description=description).depends_on_partitioning is depends


def test_code_that_no_plan_shows_may_depend_on_partitioning(read):
    assert read(four_waves()).depends_on_partitioning
    of_a_query = shuffle_stage(WAVE, others=["SQLExecutionRDD"])
    assert read(application([*query(GROUPED), *of_a_query], 3)).depends_on_partitioning
    plan_dropped = [*query(GROUPED)[:1], *query(GROUPED, query_id=1)[1:], *stage(0, WAVE)]
    assert read(application(plan_dropped, 3)).depends_on_partitioning


@pytest.mark.parametrize(
    ("plan", "events", "follows"),
    [
        (GROUPED, shuffle_stage(WAVE), True),
        (GROUPED, shuffle_stage(WAVE[:3], reader="AQEShuffleRead"), True),
        (GROUPED, stage(0, WAVE), False),
        (GROUPED, shuffle_stage(WAVE[:3]), False),
        (GROUPED, shuffle_stage(WAVE, others=["CoalescedRDD"]), False),
        (exchange(origin="REPARTITION_BY_NUM"), shuffle_stage(WAVE), False),
        (exchange(partitions=3), shuffle_stage(WAVE[:3]), False),
    ],
)
def test_which_stages_follow_the_applications_partitions(read, plan, events, follows):
    assert read(application([*query(plan), *events], 3)).stages[0].follows_partitions is follows


def test_files_are_counted_once_and_nothing_of_a_plan_is_kept(read):
    def scan(first_id):
        names = ("number of files read", "size of files read", "static number of files read")
        metrics = [{"name": name, "accumulatorId": first_id + place} for place, name in enumerate(names)]
        return node("Scan parquet payroll", text="FileScan s3://private") | {"metrics": metrics}

    replanned = {"Event": f"{SQL}SQLAdaptiveExecutionUpdate", "sparkPlanInfo": scan(10)}
    updates = {"Event": f"{SQL}DriverAccumUpdates", "accumUpdates": [[1, 4], [2, 100], [3, 9], [10, 5], [11, 50]]}
    log = read(application([*query(scan(1), description="private"), updates, replanned, updates], 3))
    assert (log.files_read, log.file_bytes_read) == (9, 150)
    stored_earlier = replace(log, depends_on_partitioning=None)
    assert [each.input_size_bytes for each in (log, replace(log, spark_version="3.5.1"), stored_earlier)] == [150, 0, 0]
    assert not any(word in repr(log) for word in ("private", "payroll"))
    assert read(four_waves()).files_read is None


@pytest.mark.parametrize(("version", "adaptive"), [("2.4.8", False), ("3.1.3", False), ("3.2.0", True), ("4.0", True)])
def test_adaptive_execution_has_the_default_of_its_version(read, version, adaptive):
    events = four_waves(properties={"spark.sql.adaptive.advisoryPartitionSizeInBytes": "1024"})
    events[0]["Spark Version"] = version
    log = read(events)
    assert (log.coalesces_partitions, log.advisory_partition_bytes) == (adaptive, 1024)
