"""Checks a parsed document against the limits and its schema. An error names the item, its value and the fix."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from agora_predictor import parse_duration
from agora_service.model.errors import DocumentError, Location, suggestion
from agora_service.text.errors import (
    MAX_DEPTH,
    MAX_OPTIONS,
    MAX_OPTIONS_OF_A_TASK,
    MAX_RESOURCES,
    MAX_TASKS,
    MAX_UPSTREAMS,
    quoted,
)

# Left blank, these mean the same as left out. A blank amount, as in `vcpus:`, stays a mistake.
_MAY_BE_BLANK = frozenset(
    {"objective", "reference", "capacity", "budgets", "solver", "sizing", "upstream", "demand", "consumes", "config"}
    | {"window", "triggered_by"}
)
_NUMBERS = (int, float)

_Model = TypeVar("_Model", bound=BaseModel)

# Listing millions of errors, only to describe one, would take gigabytes.
_MOST_ERRORS_LISTED = 100_000

_UNKNOWN_KEY = {"extra_forbidden", "unexpected_keyword_argument"}
_NAMED_ITEMS = {"dags": ("DAG", "id"), "tasks": ("task", "id"), "options": ("option", "name")}
_A_LIST = "Make it a list, with '- ' before each item or square brackets around them."
_A_MAPPING = "Make it a mapping of 'key: value' pairs."
_A_NUMBER = "Give a finite number, with a point for decimals and no unit or separators."
_A_DURATION = "Give a finite number of seconds, or a duration such as 90s, 10m or 1h30m."
_A_WHOLE_NUMBER = "Give a whole number."
_FIXES = {
    "greater_than_equal": "It cannot be less than {ge:g}.",
    "greater_than": "It must be more than {gt:g}.",
    "less_than_equal": "It cannot be more than {le:.10g}.",
    "less_than": "It must be less than {lt:.10g}.",
    "literal_error": "Use {expected}.",
    "string_type": "Give a name, in quotes if need be.",
    "string_too_short": "Give a name of at least one character.",
    "string_too_long": "The limit is {max_length:,} characters: shorten it.",
    "too_short": "List at least {min_length}.",
    "too_long": "The limit is {max_length:,} items: list fewer.",
    **dict.fromkeys(("finite_number", "float_parsing", "float_type"), _A_NUMBER),
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), _A_WHOLE_NUMBER),
    **dict.fromkeys(("tuple_type", "list_type"), _A_LIST),
    **dict.fromkeys(("dict_type", "mapping_type", "model_type", "model_attributes_type", "dataclass_type"), _A_MAPPING),
}


def check_counts(problem: object) -> None:
    """Raise `DocumentError` if a problem is past a limit. It may be parsed text of any shape, or a document."""
    _check_resources(_field(problem, "capacity"), ("capacity",))
    _check_resources(_field(_field(problem, "budgets"), "consumes"), ("budgets", "consumes"))
    dags = _items(problem, "dags")
    _check(len(dags), MAX_TASKS, "DAGs")
    _check(sum(len(_items(dag, "tasks")) for dag in dags), MAX_TASKS, "tasks")
    options = upstreams = 0
    for dag_index, dag in enumerate(dags):
        for index, task in enumerate(_items(dag, "tasks")):
            options += _options_of(task, ("dags", dag_index, "tasks", index))
            upstreams += len(_items(task, "upstream"))
    _check(options, MAX_OPTIONS, "options")
    _check(upstreams, MAX_UPSTREAMS, "'upstream' entries")


def parse_as(model: type[_Model], document: object) -> _Model:
    """Read parsed YAML or JSON into `model`, or raise `DocumentError` for the first mistake."""
    check_counts(document)
    document = _spell_out(document)
    try:
        return model.model_validate(document)
    except ValidationError as error:
        if (count := error.error_count()) > _MOST_ERRORS_LISTED:
            raise DocumentError(f"The document has {count:,} mistakes. Try a small part of it first.") from None
        raise _describe(error.errors(include_url=False), document, model) from None


def _check(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise DocumentError(
            f"The problem has {count:,} {things}, over the limit of {limit:,}. Split it into smaller ones."
        )


def _check_resources(amounts: object, location: tuple[str, ...]) -> None:
    if isinstance(amounts, Mapping) and len(amounts) > MAX_RESOURCES:
        raise DocumentError(
            f"{'.'.join(location)!r} names {len(amounts):,} resources, over the limit of {MAX_RESOURCES:,}. "
            "Leave out those that are never scarce.",
            location,
        )


def _options_of(task: object, location: Location) -> int:
    if (count := len(_items(task, "options"))) > MAX_OPTIONS_OF_A_TASK:
        raise DocumentError(
            f"Task {quoted(_field(task, 'id'))} has {count:,} options, over the limit of {MAX_OPTIONS_OF_A_TASK:,} "
            "for one task. Leave out those that are both slower and more expensive than another.",
            location,
        )
    return count


def _field(holder: object, key: str) -> object:
    return holder.get(key) if isinstance(holder, dict | Mapping) else getattr(holder, key, None)


def _items(holder: object, key: str) -> Sequence[object]:
    items = _field(holder, key)
    return items if isinstance(items, list | tuple) else ()


def _spell_out(value: object, depth: int = 0) -> object:
    """Return `value` with durations in seconds and blank sections dropped.

    Booleans become text, which suits a task called `true` and stops pydantic from taking one for the number 1.
    The argument is never changed, and parts that need no change are shared with it.
    """
    _check_depth(depth)
    if isinstance(value, dict | Mapping):
        return _spell_out_mapping(value, depth + 1)
    if isinstance(value, list | tuple):
        return [_spell_out(item, depth + 1) for item in value]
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
    return _spell_out(value, depth)


def _check_nesting(value: object, depth: int) -> None:
    _check_depth(depth)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if type(item) is not str:
            _check_nesting(item, depth + 1)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise DocumentError(f"The document is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def _describe(errors: Sequence[ErrorDetails], document: object, model: type[BaseModel]) -> DocumentError:
    """Describe the most telling of pydantic's errors."""
    # A misspelt key is both unknown and missing, and the first of those leads to the fix.
    error = next((each for each in errors if each["type"] in _UNKNOWN_KEY), errors[0])
    location = _written_location(error, document)
    if error["type"] in _UNKNOWN_KEY:
        known = _known_keys(model, location[:-1])
        message = f"Unknown key {quoted(location[-1])} in {_name(location[:-1], document)}."
        message += suggestion(str(location[-1]).lower(), known) or _choices(known)
    elif error["type"] == "missing":
        message = f"{_name(location[:-1], document)} has no {location[-1]!r}. Add it."
    elif error["type"] == "value_error":
        message = f"{_name(location, document)}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."
    else:
        message = f"{_name(location, document)} is {_value(error)}. {_fix(error, location)}"
    return DocumentError(message[0].upper() + message[1:], location)


def _written_location(error: ErrorDetails, document: Any) -> Location:
    """Drop the steps that pydantic adds of its own, such as the name of a union's branch."""
    location: list[str | int] = []
    for step in error["loc"]:
        if step in document if isinstance(document, Mapping) else isinstance(document, list) and isinstance(step, int):
            location.append(step)
            document = document[step]
    absent = error["type"] == "missing" or (error["type"] in _UNKNOWN_KEY and not location)
    return (*location, *error["loc"][-1:]) if absent else tuple(location)


def _name(location: Location, document: Any) -> str:
    """Say, for instance, "'demand.vcpus' of option 'large' of task 'index' of DAG 'nightly'"."""
    owners: list[str] = []
    keys: list[str] = []
    for step in location:
        document = document[step]
        if isinstance(step, str) or not keys:
            keys.append(str(step))
            continue
        if keys[-1] in _NAMED_ITEMS:
            kind, name_key = _NAMED_ITEMS[keys[-1]]
            name = document.get(name_key) if isinstance(document, Mapping) else None
            has_name = isinstance(name, str | int | float) and name != ""
            owners.append(f"{kind} {quoted(str(name))}" if has_name else f"{kind} number {step + 1}")
        else:
            owners.append(f"item {step + 1} of {quoted('.'.join(keys))}")
        keys = []
    if keys:
        owners.append(quoted(".".join(keys)))
    return " of ".join(reversed(owners)) or "the document"


def _value(error: ErrorDetails) -> str:
    return "empty" if error["input"] in ("", [], ()) else quoted(error["input"])


def _fix(error: ErrorDetails, location: Location) -> str:
    fix = _FIXES.get(error["type"])
    if fix is None:
        return f"{error['msg']}."
    if fix is _A_NUMBER and str(location[-1]).endswith("_s"):
        return _A_DURATION
    if error["type"] == "greater_than_equal" and error["ctx"]["ge"] == 0:
        return "It cannot be negative: give 0 or more."
    return fix.format_map(error.get("ctx", {}))


def _choices(known: Sequence[str]) -> str:
    return f" Remove it, or use one of: {', '.join(known)}." if known else " Remove it."


def _known_keys(model: type[BaseModel], location: Location) -> list[str]:
    root = model.model_json_schema()

    def forms(schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        if "$ref" in schema:
            return forms(root["$defs"][schema["$ref"].rpartition("/")[2]])
        branches = schema.get("anyOf") or schema.get("oneOf")
        return [form for branch in branches for form in forms(branch)] if branches else [schema]

    schemas = forms(root)
    for step in location:
        inner = (s.get("items") if isinstance(step, int) else s.get("properties", {}).get(step) for s in schemas)
        schemas = [form for schema in inner if schema for form in forms(schema)]
    return [key for schema in schemas for key in schema.get("properties", ())]
