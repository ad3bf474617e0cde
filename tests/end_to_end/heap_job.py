"""Has each of four tasks hold one string of the given megabytes in its executor's heap, for long enough to be seen."""

import sys

from pyspark.sql import SparkSession

size = int(sys.argv[1]) * 2**20
with SparkSession.builder.getOrCreate() as spark:
    held = f"hash(repeat('x', cast(id AS int) + {size}))"
    rows = spark.range(4, numPartitions=4).selectExpr(held, "reflect('java.lang.Thread', 'sleep', id + 500)")
    assert len(rows.collect()) == 4
