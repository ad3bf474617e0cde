"""What the example jobs share: their command line, their Spark session, and how they report a result."""

import argparse
import json
from collections.abc import Callable

from pyspark.sql import SparkSession

Job = Callable[[SparkSession, argparse.Namespace], dict[str, float]]


def run(name: str, job: Job) -> None:
    """Run a job and print its figures as one line of JSON.

    The session sets nothing about executors: a setting made in job code would beat the planned one.
    """
    parser = argparse.ArgumentParser(prog=name)
    parser.add_argument("--data", required=True, help="a folder or URI that the driver and all executors can reach")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows that the index job generates")
    parser.add_argument("--partitions", type=int, default=4, help="how many Spark tasks a stage is split into")
    arguments = parser.parse_args()
    with SparkSession.builder.appName(name).getOrCreate() as spark:
        spark.conf.set("spark.sql.shuffle.partitions", arguments.partitions)
        # Otherwise Spark packs small files into as many partitions as there are cores today.
        spark.conf.set("spark.sql.files.minPartitionNum", arguments.partitions)
        # In one write, or Spark's log could land between the figures and their line end.
        print(json.dumps({"job": name, **job(spark, arguments)}) + "\n", end="")
