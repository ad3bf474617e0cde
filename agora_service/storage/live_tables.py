"""What the service keeps about the runs that Airflow submits. Times are Unix times."""

from sqlalchemy import Column, Double, Index, Integer, LargeBinary, String, Table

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

# Every version of a DAG's plan. For one structure and origin, the one that was chosen last is in force.
dag_plans = Table(
    "dag_plans",
    metadata,
    Column("id", String(KEY_LENGTH), primary_key=True),
    Column("dag_key", String(KEY_LENGTH), nullable=False),
    Column("dag_id", ExactText, nullable=False),
    Column("structure", String(KEY_LENGTH), nullable=False),
    Column("origin", String(16), nullable=False),
    Column("assumptions", String(KEY_LENGTH)),
    Column("note", ExactText),
    Column("created_at", Double, nullable=False),
    Column("chosen_at", Double, nullable=False),
    Column("format", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Index(None, "dag_key", "structure"),
)
