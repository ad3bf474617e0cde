"""What the service keeps about the runs that Airflow submits. Times are Unix times."""

from typing import Any

from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, String, Table

from agora_service.storage.tables import KEY_LENGTH, ExactText, metadata


def _state_of_a_run() -> list[Column[Any]]:
    return [
        Column("run_key", String(KEY_LENGTH), primary_key=True),
        Column("dag_id", ExactText, nullable=False),
        Column("run_id", ExactText, nullable=False),
        Column("saved_at", Double, nullable=False),
        Column("version", Integer, nullable=False),
        Column("format", Integer, nullable=False),
        Column("content", LargeBinary, nullable=False),
    ]


live_runs = Table("live_runs", metadata, *_state_of_a_run())

# The last state of each run that the dispatcher has forgotten, for replays.
past_runs = Table("past_runs", metadata, *_state_of_a_run(), Index(None, "saved_at"))

# The service's own latest plan for a DAG, which gives its next run a head start.
dag_plans = Table(
    "dag_plans",
    metadata,
    Column("id", String(KEY_LENGTH), primary_key=True),
    Column("dag_key", String(KEY_LENGTH), nullable=False),
    Column("structure", String(KEY_LENGTH), nullable=False),
    Column("assumptions", String(KEY_LENGTH), nullable=False),
    Column("created_at", Double, nullable=False),
    Column("format", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Index(None, "dag_key", "structure"),
)

# The plans that people saved. `summary` has what a list shows, so that listing unpacks none.
saved_plans = Table(
    "saved_plans",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("saved_at", Double, nullable=False),
    Column("note", ExactText),
    Column("summary", JSON, nullable=False),
    Column("format", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

# What a saved plan says of each of its DAGs.
saved_dags = Table(
    "saved_dags",
    metadata,
    Column("dag_key", String(KEY_LENGTH), primary_key=True),
    Column("plan_number", ForeignKey(saved_plans.c.number, ondelete="CASCADE"), primary_key=True, autoincrement=False),
    Column("in_force", Boolean, nullable=False),
    Column("format", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Index(None, "plan_number"),
)
