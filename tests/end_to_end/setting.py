"""What the tests know of the shared sites and their DAGs."""

from pathlib import Path

DAGS = Path(__file__).parent / "dags"
CORES = 8
PAGE_CAP = 10
AS_WRITTEN = "--total-executor-cores 1 --executor-cores 1 --executor-memory 512m"
WIDE = "--total-executor-cores 2 --executor-cores 1 --executor-memory 600m"
HELD = "AGORA: holding this task"
