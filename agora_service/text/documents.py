"""Reads YAML and JSON within the limits, with names kept as typed and no key repeated; and writes YAML for people."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import orjson
import yaml

from agora_service.model.errors import Location
from agora_service.text.errors import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_OPTIONS_OF_A_TASK,
    MAX_TASKS,
    MAX_VALUES,
    MAX_YAML_VALUES,
    TextError,
    quoted,
)

_Loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
_STANDARD_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "null", "seq", "map")}
_COMMENT = re.compile(r"#.*")
_TAB_INDENT = re.compile(r"[ -]*\t")
# Text pasted from a web page has these in its indentation or after a colon, and YAML takes them for letters.
_NON_BREAKING_SPACE = re.compile(r"^[ -]*(?:[\w.]+: ?)?\xa0", re.MULTILINE)
# YAML takes the start of `*/5 * * * *` for an alias, and refuses that of `@daily`. Neither could mean anything else.
_BARE_SCHEDULE = re.compile(
    r"((?:^[ -]*|[{,] *)schedule: +)(@\w+|\*(?:/[0-9]+)?(?: +[\w*/?-]+(?:[,#][\w*/?-]+)*){4,5})(?= *(?:$|[\r#,}]))",
    re.MULTILINE,
)
_MERGE_KEY = "<<"
# YAML is slow to read, so a list that is too long is refused without reading on to its end.
_LONGEST_LISTS = {"dags": MAX_TASKS, "tasks": MAX_TASKS, "options": MAX_OPTIONS_OF_A_TASK}

# What is written must read back the same in any YAML reader.
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_./-]*|(?:[0-9]+(?:\.[0-9]+)?[dhms])+")
_KEYWORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf"})
_UNBOUNDED_WIDTH = 2**30
_LONGEST_LINE = 100

# A longer text was written by a program, and reading it again would hold up the message.
_LONGEST_SEARCHED = 8_000_000


def parse_yaml(text: str) -> object:
    """Return the one document in `text` (None if it has only comments), or raise `TextError`."""
    _check_yaml_counts(text)
    if "\xa0" in text and (pasted := _NON_BREAKING_SPACE.search(text)):
        line = text.count("\n", 0, pasted.end()) + 1
        raise TextError("This line has a non-breaking space. Replace it with a plain one.", line)
    try:
        return _Builder(_events_of(text)).document()
    except yaml.MarkedYAMLError as error:
        raise _yaml_error(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise TextError("There is a control character here. Remove it, and save as plain text.", line) from None


def inline(value: object) -> str:
    """Write any value on one line."""
    if isinstance(value, str):
        if _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
            return value
        return yaml.dump(value, default_style='"', allow_unicode=value.isprintable(), width=_UNBOUNDED_WIDTH).strip()
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{inline(key)}: {inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    return "null" if value is None else str(value).lower()


def block(fields: Mapping[str, object]) -> Iterator[str]:
    """Write a key a line, and spread a list or a mapping that is too long for one over several."""
    for key, value in fields.items():
        line = f"{inline(key)}: {inline(value)}"
        if len(line) <= _LONGEST_LINE or not (value and isinstance(value, Mapping | list | tuple)):
            yield line
            continue
        yield f"{inline(key)}:"
        inner = block(value) if isinstance(value, Mapping) else (f"- {inline(item)}" for item in value)
        yield from (f"  {each}" for each in inner)


def comment(text: str) -> str:
    """No character of `text` can end the comment."""
    return "# " + "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text) if text else "#"


def parse_json(text: str) -> object:
    """Return the document in `text`, or raise `TextError`. One that may be large is to be counted first."""
    try:
        document = orjson.loads(text)
        # orjson keeps the last of two equal keys. Each key has a colon, so a lost key is a lost colon.
        if orjson.dumps(document).count(b":") == text.count(":") and "\\u003" not in text:
            return document
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        pass
    return _parse_json_carefully(text)


def line_of(text: str, location: Location) -> int | None:
    """Return the line of the value at `location`, or else of the nearest thing that holds it.

    The text is read again for this, so that a sound file never pays for it.
    """
    nearest = None
    for place, line in _places(text):
        if place == location:
            return line
        if place == location[: len(place)]:
            nearest = line
        elif nearest is not None and place[0] != location[0]:
            break
    return nearest


def _events_of(text: str) -> Iterator[yaml.Event]:
    if "schedule:" in text:
        text = _BARE_SCHEDULE.sub(r'\1"\2"', text)
    return iter(_Loader(text).get_event, None)


def _line_of_event(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._values = 0
        self._characters = 0
        self._anchors: dict[str, tuple[object, int, int]] = {}
        """Each anchor's value, and how many values and characters an alias of it stands for."""

    def document(self) -> object:
        document = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                if document is not None:
                    raise TextError("A second document starts here. Keep one to a file.", _line_of_event(event))
                document = value
        return document

    def _value(self, event: Any, depth: int, key: str = "") -> object:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if event.tag is not None and event.tag not in _STANDARD_TAGS:
            raise TextError(
                f"The tag {quoted(event.tag)} is not supported. Write a plain value.", _line_of_event(event)
            )
        if depth > MAX_DEPTH:
            raise TextError(f"This is nested more than {MAX_DEPTH} levels deep. Flatten it.", _line_of_event(event))
        values_before, characters_before = self._values, self._characters
        self._values += 1
        if self._values > MAX_VALUES:
            raise TextError(f"This is past the limit of {MAX_VALUES:,} values. Split the file.", _line_of_event(event))
        if kind is yaml.ScalarEvent:
            self._characters += len(event.value)
            value = _scalar(event.value) if event.implicit[0] else event.value
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = self._list(depth + 1, key)
        if event.anchor is not None:
            self._anchors[event.anchor] = (value, self._values - values_before, self._characters - characters_before)
        return value

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise TextError(
                f"The alias {quoted('*' + event.anchor)} has no complete anchor above it. "
                "Define the anchor first, or quote the text.",
                _line_of_event(event),
            )
        value, values, characters = self._anchors[event.anchor]
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            limit = f"{MAX_VALUES:,} values" if self._values > MAX_VALUES else f"{MAX_BYTES >> 20} MiB"
            raise TextError(
                f"The aliases expand to more than the limit of {limit}. Use fewer of them.", _line_of_event(event)
            )
        return value

    def _list(self, depth: int, key: str) -> list[object]:
        items: list[object] = []
        longest = _LONGEST_LISTS.get(key)
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            if len(items) == longest:
                raise TextError(f"This is past the limit of {longest:,} {key}. List fewer.", _line_of_event(event))
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, object]:
        mapping: dict[str, object] = {}
        inherited: dict[str, object] = {}
        while type(key := next(self._events)) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent:
                raise TextError("A key must be plain text. Quote it, or fill in the template.", _line_of_event(key))
            if key.value in mapping:
                raise TextError(
                    f"Duplicate key {quoted(key.value)}. Remove one of them, or put '- ' before a new list item.",
                    _line_of_event(key),
                )
            self._characters += len(key.value)
            value = self._value(next(self._events), depth, key.value)
            if key.value == _MERGE_KEY:
                inherited |= _merged(value, _line_of_event(key))
            else:
                mapping[key.value] = value
        return inherited | mapping if inherited else mapping


def _scalar(text: str) -> object:
    if (match := _NUMBER.fullmatch(text)) is None:
        return _WORDS.get(text, text)
    number = float(text) if match[1] else int(text)
    return number if str(number) == text else text


def _merged(sources: object, line: int) -> dict[str, object]:
    merged: dict[str, object] = {}
    for source in sources if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise TextError(f"'<<' is given {quoted(source)}. Give it a mapping, as in '<<: *defaults'.", line)
        merged = source | merged
    return merged


def _yaml_error(error: yaml.MarkedYAMLError, text: str) -> TextError:
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark is not None]
    lines = text.splitlines()
    for mark in marks:
        if mark.line < len(lines) and _TAB_INDENT.match(lines[mark.line]):
            return TextError("This line is indented with a tab. YAML needs plain spaces.", mark.line + 1)
    start = f" in what starts on line {marks[1].line + 1}" if marks[1:] and marks[1].line != marks[0].line else ""
    return TextError(
        f"This is not valid YAML: {error.problem}{start}. Check the indentation, brackets and quotes.",
        marks[0].line + 1 if marks else None,
    )


def _check_yaml_counts(text: str) -> None:
    """YAML is too slow to read up to a limit, so values are counted by what precedes each, and tasks by their ids."""
    if sum(map(text.count, ",[{\n")) > MAX_YAML_VALUES:
        raise TextError(f"This is past YAML's limit of {MAX_YAML_VALUES:,} values. Write it as JSON, or split it.")
    if text.count("id:") > MAX_TASKS:
        text = _COMMENT.sub("", text)
        if text.count(" id:") + text.count("{id:") - text.count("tasks:") > MAX_TASKS:  # A DAG has one of each.
            raise TextError(f"The document has more than the limit of {MAX_TASKS:,} tasks. Split it.")


def _parse_json_carefully(text: str) -> object:
    """Slower, but it sees repeated keys, and reads NaN and Infinity so that they are refused by their task's name."""

    def mapping(pairs: list[tuple[str, object]]) -> dict[str, object]:
        result: dict[str, object] = {}
        for key, value in pairs:
            if key in result:
                raise TextError(f"Duplicate key {quoted(key)}. Remove one of them.", _line_of_repeated_key(text))
            result[key] = value
        return result

    try:
        document = json.loads(text, object_pairs_hook=mapping, parse_int=_integer)
        json.dumps(document, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        reason = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise TextError(f"This is not valid JSON: {reason}. {_json_advice(error)}", error.lineno) from None
    except RecursionError:
        raise TextError(f"The document is nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    except UnicodeEncodeError:
        raise TextError("A \\u escape is half of a surrogate pair. Complete it, or remove it.") from None
    return document


def _integer(digits: str) -> float:
    # Python refuses to read an integer of thousands of digits; as a float it is just out of range.
    return int(digits) if len(digits) < 20 else float(digits)


def _json_advice(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not after:
        return "It ends too early: close the open brackets, or copy it again in full."
    if after.startswith(("//", "/*", "#")):
        return "JSON has no comments: remove it, or write YAML."
    if (before.endswith(",") and after[0] in "]}") or "trailing comma" in error.msg:
        return "Remove the comma before the closing bracket."
    return "Check the commas, brackets and double quotes there."


def _line_of_repeated_key(text: str) -> int | None:
    seen = set()
    for place, line in _places(text):
        if place in seen:
            return line
        seen.add(place)
    return None


def _places(text: str) -> Iterator[tuple[Location, int]]:
    if len(text) > _LONGEST_SEARCHED:
        return
    events = _events_of(text)
    with suppress(yaml.YAMLError, ValueError):
        top = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        yield from _places_within(top, events, ())


def _places_within(
    start: yaml.Event | None, events: Iterator[yaml.Event], place: Location
) -> Iterator[tuple[Location, int]]:
    if not isinstance(start, yaml.CollectionStartEvent):
        return
    if len(place) > MAX_DEPTH:
        raise ValueError("too deep to search")
    for index, event in enumerate(events):
        if isinstance(event, yaml.CollectionEndEvent):
            return
        is_key = isinstance(start, yaml.MappingStartEvent)
        inner = (*place, getattr(event, "value", "") if is_key else index)
        yield inner, _line_of_event(event)
        yield from _places_within(next(events) if is_key else event, events, inner)
