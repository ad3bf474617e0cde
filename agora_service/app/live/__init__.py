"""Live runs: the dispatcher, given a clock, a planner's process and a database."""

from agora_service.app.live.runs import LiveRuns

__all__ = ["LiveRuns"]
