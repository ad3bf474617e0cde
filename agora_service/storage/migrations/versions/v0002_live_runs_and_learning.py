"""The runs that Airflow submits, the plans that are kept for them, and what is learnt from them."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _create_live_runs()
    _create_dag_plans()
    _create_saved_plans()
    _create_attempts_and_bans()
    op.add_column("event_logs", sa.Column("out_of_memory", sa.Boolean))


def _create_live_runs() -> None:
    op.create_table(
        "live_runs",
        sa.Column("run_key", sa.String(32), primary_key=True),
        sa.Column("dag_id", sa.Text, nullable=False),
        sa.Column("run_id", sa.Text, nullable=False),
        sa.Column("saved_at", sa.Double, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )


def _create_dag_plans() -> None:
    op.create_table(
        "dag_plans",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("dag_key", sa.String(32), nullable=False),
        sa.Column("structure", sa.String(32), nullable=False),
        sa.Column("assumptions", sa.String(32), nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_index("ix_dag_plans_dag_key_structure", "dag_plans", ["dag_key", "structure"])


def _create_saved_plans() -> None:
    op.create_table(
        "saved_plans",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("saved_at", sa.Double, nullable=False),
        sa.Column("note", sa.Text),
        sa.Column("summary", sa.JSON, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "saved_dags",
        sa.Column("dag_key", sa.String(32), primary_key=True),
        sa.Column(
            "plan_number",
            sa.Integer,
            sa.ForeignKey("saved_plans.number", ondelete="CASCADE"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("in_force", sa.Boolean, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_index("ix_saved_dags_plan_number", "saved_dags", ["plan_number"])


def _create_attempts_and_bans() -> None:
    op.create_table(
        "attempts",
        sa.Column(
            "run_number",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            sa.ForeignKey("runs.number", ondelete="CASCADE"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("dag_run_id", sa.Text, nullable=False),
        sa.Column("map_index", sa.Integer, nullable=False),
        sa.Column("try_number", sa.Integer, nullable=False),
        sa.Column("platform", sa.Text),
        sa.Column("config", sa.JSON, nullable=False),
        sa.Column("written", sa.JSON, nullable=False),
        sa.Column("resized", sa.Boolean, nullable=False),
        sa.Column("option", sa.Text),
        sa.Column("out_of_memory", sa.Boolean, nullable=False),
        sa.Column("predicted_s", sa.Double),
        sa.Column("low_s", sa.Double),
        sa.Column("high_s", sa.Double),
        sa.Column("demand", sa.JSON, nullable=False),
        sa.Column("cost_per_hour", sa.Double),
        sa.Column("cost_unit", sa.Text),
        sa.Column("baseline", sa.JSON),
    )
    op.create_table(
        "bans",
        sa.Column("history_key", sa.String(32), primary_key=True),
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("banned_at", sa.Double, nullable=False),
        sa.Column("reason", sa.String(16), nullable=False),
        sa.Column("option", sa.Text),
        sa.Column("cores", sa.Integer),
        sa.Column("memory_gb_per_core", sa.Double),
    )
