"""What people have decided about tasks, and what they have been told."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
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
