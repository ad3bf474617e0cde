"""What people have decided about tasks, what they have been told, and the advice for the first page."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "controls",
        sa.Column("dag_key", sa.String(32), primary_key=True),
        sa.Column("task_key", sa.String(32), primary_key=True),
        sa.Column("content", sa.JSON, nullable=False),
    )
    op.create_table(
        "task_sizes",
        sa.Column("dag_key", sa.String(32), primary_key=True),
        sa.Column("task_key", sa.String(32), primary_key=True),
        sa.Column("role", sa.String(16), primary_key=True),
        sa.Column("content", sa.JSON, nullable=False),
    )
    op.create_table(
        "control_changes",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("dag_key", sa.String(32), nullable=False, index=True),
        sa.Column("task_key", sa.String(32), nullable=False),
        sa.Column("is_in_effect", sa.Boolean, nullable=False, index=True),
        sa.Column("content", sa.JSON, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "alerts",
        sa.Column("alert_key", sa.String(32), primary_key=True),
        sa.Column("raised_at", sa.Double, nullable=False, index=True),
        sa.Column("content", sa.JSON, nullable=False),
    )
    op.create_table(
        "unsent_alerts",
        sa.Column("alert_key", sa.String(32), sa.ForeignKey("alerts.alert_key", ondelete="CASCADE"), primary_key=True),
        sa.Column("target_key", sa.String(32), primary_key=True),
        sa.Column("due_at", sa.Double, nullable=False),
    )
    op.create_table(
        "task_advice",
        sa.Column("history_key", sa.String(32), primary_key=True),
        sa.Column("basis", sa.String(32), nullable=False),
        sa.Column("content", sa.Text, nullable=False),
    )
