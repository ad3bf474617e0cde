"""Finds a saved plan's choice among the options that a live task has. It never adds one that they would not allow."""

from dataclasses import replace
from typing import NamedTuple

from agora_predictor import PredictorError
from agora_predictor.eventlog.properties import Environment
from agora_service.app.saved_plans import SavedDag
from agora_service.app.submissions.menus import Menu
from agora_service.app.submissions.tasks import LiveTask
from agora_service.model import Change, Option
from agora_service.sizing.configs import Config, size_in

_RESIZED = "Its size is not the one that saved plan {number} was made for, so that plan is not followed for it."
_NOT_OFFERED = "The option in saved plan {number} is not among those that it may take now, so it is not used."
_HEAP_KEPT = "It keeps today's heap, since the smaller one in saved plan {number} is not one that it may take now."
_MEMORY_KEYS = ("spark.executor.memory", "spark.executor.memoryOverhead")


class SavedChoice(NamedTuple):
    """The name of the option to take, if any, and why it is not quite the plan's."""

    option: str | None = None
    warning: str | None = None


class SavedOptions:
    """What the plan in force says of the tasks of a DAG that still has the same structure."""

    def __init__(self, saved: SavedDag) -> None:
        self.number = saved.number
        self._changes = {change.task: change for change in saved.dag.changes}

    def with_evidence(self, live: LiveTask, menu: Menu) -> Menu:
        """A task that the service cannot size yet is sized by what the plan knew, within the same guard rails."""
        change = self._change_of(live)
        if change is None or menu.is_sized or menu.warnings or not _agrees(change.before.config, live.written):
            return menu
        try:
            assumed = live.assumed_menu(size_in(change.before.config, live.task.platform), change.before.duration_s)
        except (ValueError, PredictorError):
            return menu
        if assumed is None or (after := _nearest(change, assumed, live)) is None or after is assumed.today:
            return menu
        options = (_timed_as(assumed.today, change.before), _timed_as(after, change.after))
        intervals = {each.name: (each.low_s, each.high_s) for each in options if each.low_s and each.high_s}
        return replace(assumed, options=options, intervals=intervals, warnings=())

    def choose(self, live: LiveTask, menu: Menu) -> SavedChoice:
        if (change := self._change_of(live)) is None:
            return SavedChoice(menu.current)
        is_unchanged = _agrees(change.before.config, live.written) and (
            len(menu.options) == 1 or _is_like(change.before, menu.today, live)
        )
        if not is_unchanged:
            return SavedChoice(warning=_RESIZED.format(number=self.number))
        if (after := _nearest(change, menu, live)) is None or after.name == menu.current:
            return SavedChoice(warning=_NOT_OFFERED.format(number=self.number))
        is_exact = _is_like(change.after, after, live)
        return SavedChoice(after.name, None if is_exact else _HEAP_KEPT.format(number=self.number))

    def _change_of(self, live: LiveTask) -> Change | None:
        """A problem file lists the instances of a mapped task, which all take one option."""
        task = live.task
        return self._changes.get(task.id) or (self._changes.get(f"{task.id}[0]") if task.mapped else None)


def _nearest(change: Change, menu: Menu, live: LiveTask) -> Option | None:
    """Live runs are warier of a smaller heap than a problem file is. The count of executors is still worth taking."""
    if exact := _like(change.after, menu, live):
        return exact
    if not _cuts_heap(change):
        return None
    count = {key: value for key, value in change.after.config.items() if key not in _MEMORY_KEYS}
    heap = {key: value for key, value in change.before.config.items() if key in _MEMORY_KEYS}
    return _like(replace(change.after, config=count | heap), menu, live)


def _cuts_heap(change: Change) -> bool:
    before, after = (size_in(option.config, None) for option in (change.before, change.after))
    if not (before and after and before.executor_memory_gb and after.executor_memory_gb):
        return False
    return after.executor_cores == before.executor_cores and after.executor_memory_gb < before.executor_memory_gb


def _like(saved: Option, menu: Menu, live: LiveTask) -> Option | None:
    alike = [option for option in menu.options if _is_like(saved, option, live)]
    return max(alike, key=lambda option: option.name == saved.name, default=None)


def _is_like(saved: Option, option: Option, live: LiveTask) -> bool:
    """Its name may be another platform's."""
    config, size = live.config_of(option), size_in(saved.config, live.task.platform)
    has_its_size = size is not None and size == size_in(config, live.task.platform, size, is_resized=True)
    return _agrees(saved.config, config) and (option.name == saved.name or has_its_size)


def _agrees(saved: Config, config: Config) -> bool:
    """Whether nothing in `config` contradicts the saved one, or the size that it comes to."""
    size = size_in(saved, None)
    is_same_size = size is None or "nodes" in config or size == size_in(config, None, size)
    return is_same_size and all(_value(key, saved[key]) == _value(key, config[key]) for key in saved.keys() & config)


def _value(key: str, written: object) -> object:
    """4g is 4096m."""
    if key in _MEMORY_KEYS:
        return Environment.from_properties({key: written}).executor(1)
    return str(written).strip().lower()


def _timed_as(option: Option, saved: Option) -> Option:
    """It keeps the service's own rate."""
    cost = option.cost and option.cost * saved.duration_s / option.duration_s
    return replace(saved, name=option.name, cost=cost, demand=option.demand, config=option.config)
