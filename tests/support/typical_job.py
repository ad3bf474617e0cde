"""Loads the classes that most jobs need: typical_job.py FOLDER."""

import sys

from pyspark.sql import SparkSession

with SparkSession.builder.config("spark.sql.shuffle.partitions", 1).getOrCreate() as spark:
    spark.range(10).selectExpr("id % 2 AS key", "to_json(struct(id)) AS text").write.parquet(sys.argv[1])
    assert spark.read.parquet(sys.argv[1]).cache().groupBy("key").count().rdd.count() == 2
