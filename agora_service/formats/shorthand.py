"""Writes out the shorthand that people use, so that the schema has only one form to check."""

from collections.abc import Mapping

from agora_service.formats.durations import parse_duration
from agora_service.formats.errors import DocumentError
from agora_service.formats.limits import MAX_DEPTH

# Left blank, these mean the same as left out. A blank amount, as in `vcpus:`, stays a mistake.
_MAY_BE_BLANK = frozenset(
    {"objective", "reference", "capacity", "budgets", "solver", "sizing", "upstream", "demand", "consumes", "config"}
    | {"window", "triggered_by"}
)
_NUMBERS = (int, float)


def spell_out(value: object, depth: int = 0) -> object:
    """Return `value` with durations in seconds and blank sections dropped.

    Booleans become text, which suits a task called `true` and stops pydantic from taking one for the number 1.
    The argument is never changed, and parts that need no change are shared with it.
    """
    _check_depth(depth)
    if isinstance(value, dict | Mapping):
        return _spell_out_mapping(value, depth + 1)
    if isinstance(value, list | tuple):
        return [spell_out(item, depth + 1) for item in value]
    return str(value).lower() if isinstance(value, bool) else value


def _spell_out_mapping(mapping: Mapping[object, object], depth: int) -> Mapping[object, object]:
    changes: dict[object, object] = {}
    for key, value in mapping.items():
        # This loop sees millions of values, nearly all of them numbers and names.
        if type(value) in _NUMBERS or (type(value) is str and key == "name"):
            continue
        if (spelt := _spell_out_entry(key, value, depth)) is not value or value is None:
            changes[key] = spelt
    if not changes:
        return mapping
    return {key: value for key, value in {**mapping, **changes}.items() if not (value is None and key in _MAY_BE_BLANK)}


def _spell_out_entry(key: object, value: object, depth: int) -> object:
    if key == "config":
        _check_nesting(value, depth)
        return value
    if isinstance(value, str) and isinstance(key, str) and key.endswith("_s"):
        seconds = parse_duration(value)
        return value if seconds is None else seconds
    return spell_out(value, depth)


def _check_nesting(value: object, depth: int) -> None:
    _check_depth(depth)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if type(item) is not str:
            _check_nesting(item, depth + 1)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise DocumentError(f"The document is nested more than {MAX_DEPTH} levels deep. Flatten it.")
