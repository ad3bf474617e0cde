"""Writes values for a YAML file that people edit. Any YAML reader gets the same text and numbers back."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal

import yaml

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_./-]*|(?:[0-9]+(?:\.[0-9]+)?[dhms])+")
_KEYWORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf"})
_UNBOUNDED_WIDTH = 2**30
_LONGEST_LINE = 100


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
