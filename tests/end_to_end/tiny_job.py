"""The smallest Spark job that uses its executors."""

from pyspark import SparkConf, SparkContext

WAIT_FOR_ALL_EXECUTORS = [
    ("spark.scheduler.minRegisteredResourcesRatio", "1"),
    ("spark.scheduler.maxRegisteredResourcesWaitingTime", "200s"),
]

with SparkContext(conf=SparkConf().setAll(WAIT_FOR_ALL_EXECUTORS)) as spark:
    assert spark.parallelize(range(10), 2).count() == 10
