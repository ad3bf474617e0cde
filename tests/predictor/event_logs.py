"""Writes small event logs whose right answers can be worked out by hand."""

import json

EPOCH_MS = 1_700_000_000_000
SQL = "org.apache.spark.sql.execution.ui.SparkListener"


def event(name, **fields):
    return {"Event": f"SparkListener{name}", **{key.replace("_", " "): value for key, value in fields.items()}}


def timestamp(seconds):
    return EPOCH_MS + round(seconds * 1000)


def task_end(stage_id, start_s, end_s, reason="Success", speculative=False):
    info = {"Launch Time": timestamp(start_s), "Speculative": speculative, "Finish Time": timestamp(end_s)}
    info["Accumulables"] = [{"ID": 1, "Name": "rows", "Value": "12"}]
    return event("TaskEnd", Stage_ID=stage_id, Stage_Attempt_ID=0, Task_End_Reason={"Reason": reason}, Task_Info=info)


def stage(stage_id, tasks):
    """The events of a stage whose tasks ran at these (start, end) seconds."""
    info = {"Stage ID": stage_id, "Stage Attempt ID": 0, "Submission Time": timestamp(min(start for start, _ in tasks))}
    return [
        event("StageSubmitted", Stage_Info=info),
        *(task_end(stage_id, start, end) for start, end in tasks),
        event("StageCompleted", Stage_Info=info | {"Completion Time": timestamp(max(end for _, end in tasks))}),
    ]


def node(name, *children, text=None):
    return {"nodeName": name, "simpleString": text or name, "children": children}


SCAN = node("Scan parquet ")


def exchange(partitions=200, origin="ENSURE_REQUIREMENTS"):
    return node("Exchange", SCAN, text=f"Exchange hashpartitioning(k#1, {partitions}), {origin}, [plan_id=7]")


def query(plan, description="== Physical Plan ==", query_id=0):
    """The start of a SQL query, and of its job, which runs stage 0."""
    start = {"executionId": query_id, "physicalPlanDescription": description, "sparkPlanInfo": plan}
    job = event("JobStart", Job_ID=0, Stage_IDs=[0], Properties={"spark.sql.execution.id": str(query_id)})
    return [{"Event": f"{SQL}SQLExecutionStart", **start}, job]


def shuffle_stage(tasks, reader="Exchange", others=(), metrics=None):
    """Stage 0, which reads a SQL shuffle."""
    submitted, *ends, completed = stage(0, tasks)
    rdd = {"Name": "ShuffledRowRDD", "Scope": json.dumps({"name": reader}), "Number of Partitions": len(tasks)}
    completed["Stage Info"]["RDD Info"] = [rdd, *({"Name": name} for name in others)]
    return [submitted, *(end | {"Task Metrics": metrics or {}} for end in ends), completed]


def application(body, duration_s, executors=2, cores=2, properties=None):
    properties = {"spark.master": "yarn", "spark.executor.memory": "4g"} | (properties or {})
    return [
        event("LogStart", Spark_Version="4.0.1"),
        event("EnvironmentUpdate", Spark_Properties={key: value for key, value in properties.items() if value}),
        event("ApplicationStart", Timestamp=timestamp(0)),
        *(
            event("ExecutorAdded", Executor_ID=str(n), Executor_Info={"Host": f"host-{n}", "Total Cores": cores})
            for n in range(executors)
        ),
        *body,
        event("ApplicationEnd", Timestamp=timestamp(duration_s)),
    ]


def four_waves(executors=2, cores=2, properties=None):
    """10 s on the driver, four waves of 20 s tasks on every core, and 10 s more on the driver: 100 s."""
    tasks = [(10 + 20 * wave, 30 + 20 * wave) for wave in range(4) for _ in range(executors * cores)]
    return application(stage(0, tasks), 100, executors, cores, properties)


def encode(events):
    return "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in events).encode()


def write(path, events):
    path.write_bytes(encode(events))
    return path
