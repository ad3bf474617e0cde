"""The advice for each task, worked out ahead for the first page."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "task_advice",
        sa.Column("history_key", sa.String(32), primary_key=True),
        sa.Column("basis", sa.String(32), nullable=False),
        sa.Column("content", sa.Text, nullable=False),
    )
