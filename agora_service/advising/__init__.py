"""Advice for the Spark jobs in some event logs: what to change, what that should save, and what no setting cures."""
