"""Keeps the options that are safe to apply. The author's own always stays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from agora_service.app.bans import rules_out
from agora_service.app.submissions.menus import Menu
from agora_service.model import Option
from agora_service.sizing.configs import Footprint
from agora_service.storage.bans import Ban

# Predictions can be wrong, so a plan slows nothing beyond this share of its timeout.
SHARE_OF_TIMEOUT = 0.5

_ROUNDING = 0.999
_CAUSES = {"out_of_memory": "ran out of memory", "overrun": "ran far longer than predicted", "failures": "kept failing"}


def within_timeout(menu: Menu, timeout_s: float | None) -> Menu:
    if timeout_s is None:
        return menu

    def top_s(option: Option) -> float:
        return max(option.duration_s, *menu.intervals.get(option.name, (0, 0)))

    longest_s = max(top_s(menu.today) if menu.today_is_written else 0, SHARE_OF_TIMEOUT * timeout_s)
    return menu.keeping(lambda option: top_s(option) <= longest_s)


def without_banned(menu: Menu, bans: Sequence[Ban], footprints: Mapping[str, Footprint]) -> Menu:
    for ban in bans:
        if (kept := _without(menu, ban, footprints)) != menu:
            size = f"Option {ban.option!r}" if ban.option else "Its own size"
            warning = f"{size} {_CAUSES[ban.reason]}, so none like it is offered. DELETE /history/bans lifts that."
            menu = replace(kept, warnings=(*menu.warnings, warning))
    return menu


def _without(menu: Menu, ban: Ban, footprints: Mapping[str, Footprint]) -> Menu:
    return menu.keeping(lambda option: not rules_out(ban, option.name, footprints[option.name]))


def cutting_memory(menu: Menu, footprints: Mapping[str, Footprint]) -> frozenset[str]:
    """An option that sets the heap may be cutting it, unless today's is known to be no larger."""
    today = footprints[menu.current].gb_per_core

    def cuts(option: Option) -> bool:
        own = footprints[option.name].gb_per_core
        return own is not None and (today is None or own < today * _ROUNDING)

    return frozenset(option.name for option in menu.options if cuts(option))
