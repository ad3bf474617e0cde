"""The page of savings."""

from agora_service.api.pages.listing import matching, paged
from agora_service.api.pages.visits import Visit
from agora_service.app.savings import DEFAULT_DAYS, MAX_DAYS, measure_savings
from agora_service.storage.database import Database

_USUAL_PERIODS = (1, 7, 30, 90, 365)


def days_of(visit: Visit) -> int:
    return visit.number("days", DEFAULT_DAYS, MAX_DAYS)


def savings_page(database: Database, visit: Visit) -> str:
    days = days_of(visit)
    savings = measure_savings(database, days)
    listing = paged(visit, matching(visit, savings.tasks, lambda task: task.history_id))
    periods = sorted({*_USUAL_PERIODS, days})
    return visit.render("savings.html", savings=savings, listing=listing, days=days, periods=periods)
