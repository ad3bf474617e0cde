"""Says why a plan is as it is, and what would change it."""

from agora_service.app.explain.case import Question, answer, read_case

__all__ = ["Question", "answer", "read_case"]
