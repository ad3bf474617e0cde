"""What the service keeps about the runs that Airflow submits. Times are Unix times."""

from sqlalchemy import Column, Double, Integer, LargeBinary, String, Table

from agora_service.storage.tables import KEY_LENGTH, ExactText, metadata

live_runs = Table(
    "live_runs",
    metadata,
    Column("run_key", String(KEY_LENGTH), primary_key=True),
    Column("dag_id", ExactText, nullable=False),
    Column("run_id", ExactText, nullable=False),
    Column("saved_at", Double, nullable=False),
    Column("version", Integer, nullable=False),
    Column("format", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
)
