"""Which replica leads, the outcomes that wait to be learnt from, and when each history last changed."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "leader",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("term", sa.Integer, nullable=False),
        sa.Column("url", sa.Text),
        sa.Column("lease_ends_at", sa.Double, nullable=False),
        sa.Column("followed_at", sa.Double, nullable=False),
    )
    op.execute("INSERT INTO leader (id, term, lease_ends_at, followed_at) VALUES (1, 0, 0, 0)")
    op.create_table(
        "outcomes",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("dag_key", sa.String(32), nullable=False, index=True),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("put_off_until", sa.Double, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "histories",
        sa.Column("history_key", sa.String(32), primary_key=True),
        sa.Column("dag_key", sa.String(32), nullable=False, index=True),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
    )
    op.create_table(
        "history_summaries",
        sa.Column("history_key", sa.String(32), primary_key=True),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("runs", sa.Integer, nullable=False),
        sa.Column("logs", sa.Integer, nullable=False),
        sa.Column("last_ended_at", sa.Double, nullable=False),
    )
    op.create_table(
        "ledgers",
        sa.Column("history_key", sa.String(32), primary_key=True),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("method", sa.String(32), nullable=False),
        sa.Column("since_s", sa.Double, nullable=False),
    )
    op.create_table(
        "ledger_pages",
        sa.Column(
            "history_key", sa.String(32), sa.ForeignKey("ledgers.history_key", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("unit", sa.Text, nullable=False),
        sa.Column("after_s", sa.Double, nullable=False),
        sa.Column("until_s", sa.Double, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Index("ix_ledger_pages_until_s_after_s", "until_s", "after_s"),
    )
    op.create_table(
        "logouts",
        sa.Column("session_key", sa.String(32), primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "upload_parts",
        sa.Column("upload_id", sa.String(32), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("stored_at", sa.Double, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.add_column("submissions", sa.Column("checked_at", sa.Double, nullable=False, server_default="0"))
    for table in ("live_runs", "past_runs"):
        op.add_column(table, sa.Column("finished", sa.Boolean, nullable=False, server_default=sa.false()))
