"""What resizing has saved: measured runs against earlier measured runs, with predictions kept apart."""

from agora_service.app.savings.accounts import DEFAULT_DAYS, MAX_DAYS, measure_savings

__all__ = ["DEFAULT_DAYS", "MAX_DAYS", "measure_savings"]
