"""Which attempts were trials, what each history teaches other tasks, and what calibration runs are made from."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("trial", "last_try"):
        op.add_column("attempts", sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("attempts", sa.Column("memory_failure", sa.String(16)))
    op.add_column("event_logs", sa.Column("gb_seconds", sa.Double))
    op.create_table(
        "lessons",
        sa.Column("history_key", sa.String(32), primary_key=True),
        sa.Column("history_id", sa.Text, nullable=False),
        sa.Column("digest", sa.String(32)),
        sa.Column("learnt_at", sa.Double, nullable=False),
        sa.Column("content", sa.Text),
    )
    # These are worked out later, so that no start waits for thousands of them.
    op.execute(
        "INSERT INTO lessons (history_key, history_id, learnt_at) "
        "SELECT history_key, MIN(history_id), 0 FROM runs GROUP BY history_key"
    )
    op.create_table(
        "submissions",
        sa.Column("dag_key", sa.String(32), primary_key=True),
        sa.Column("submitted_at", sa.Double, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "calibrations",
        sa.Column("run_key", sa.String(32), primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("sizes", sa.JSON, nullable=False),
    )
