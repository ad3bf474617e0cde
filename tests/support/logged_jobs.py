"""Summaries of a job's runs, with the figures that the rules of tuning read."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from agora_predictor import Environment, EventLog, Stage

MB, GB = 2**20, 2**30


def stage_of(tasks, task_s, *, shuffled=0, largest=None, **fields):
    """Equal tasks, which follow the shuffle partitions if they read a shuffle."""
    each = (shuffled or fields.get("input_bytes", 0)) // tasks
    figures = {
        "shuffle_read_bytes": shuffled,
        "max_task_shuffle_read_bytes": (largest or each) if shuffled else 0,
        "max_task_read_bytes": largest or each,
        "median_task_read_bytes": each,
        "follows_partitions": bool(shuffled),
        "tasks_ms": [round(task_s * 1000)] * tasks,
    }
    return Stage(0, 0, 0, 0, **(figures | fields))


def logged_run(stages=None, *, heap="8g", peak_mb=None, executors=4, cores=4, conf=None, driver_s=5, day=0, **fields):
    """The stages run one after another on every core, after `driver_s` in the driver."""
    properties = {
        "spark.executor.memory": heap,
        "spark.executor.cores": str(cores),
        "spark.executor.instances": str(executors),
        "spark.sql.adaptive.enabled": "false",
    } | (conf or {})
    timed, now_s = [], driver_s
    for number, stage in enumerate(stages or [stage_of(64, 50, input_bytes=8 * GB)]):
        end_s = now_s + math.ceil(stage.tasks / (executors * cores)) * max(stage.tasks_ms) / 1000
        times = {"start_s": now_s, "first_launch_s": now_s, "end_s": end_s}
        timed.append(replace(stage, stage_id=number, peak_heap_mb=peak_mb, **times))
        now_s = end_s
    figures = {
        "spark_version": "3.5.1",
        "duration_s": now_s,
        "observed_s": now_s,
        "completed_stages": len(timed),
        "successful_tasks": sum(stage.tasks for stage in timed),
        "failed_jobs": 0,
        "unreadable_lines": 0,
        "peak_executors": executors,
        "peak_executors_per_host": 1,
        "executor": Environment(properties).executor(cores),
        "cores_per_task": 1,
        "cluster_manager": "yarn",
        "vendor": None,
        "instance_type": None,
        "properties": properties,
        "stages": tuple(timed),
        "app_name": "orders",
        "started_at": datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days=day),
        "peak_heap_mb": peak_mb,
        "partitions_decide_files": False,
        "depends_on_partitioning": False,
    }
    return EventLog(**(figures | fields))


def ran_out(kind, **fields):
    return logged_run(failed=True, out_of_memory=True, memory_failure=kind, **fields)
