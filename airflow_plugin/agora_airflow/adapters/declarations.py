"""The lines that say where an in-house operator keeps its size: in `[agora] operators`, or on its class."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

from agora_airflow import compat
from agora_airflow.adapters.config import (
    CORES,
    INSTANCES,
    NODES,
    SIZE_KEYS,
    TIER,
    is_known,
    megabytes,
    text,
    whole_number,
)
from agora_airflow.adapters.errors import DeclarationError, RefusedError

CLASS_ATTRIBUTE = "agora_size"
SETTING = "[agora] operators"

_PLATFORMS = ("fixed", "yarn", "standalone", "kubernetes", "emr", "dataproc", "databricks")
_OTHER_KEYS = ("conf", "tiers", "platform", "cluster_name", "deleted_by")
_UNITS = ("m", "g")
_MEMORY_KEY = re.compile(r"(memory|Overhead|size)$")
_DOTTED_NAME = re.compile(r"\w+(\.\w+)*")


@dataclass(frozen=True)
class Attribute:
    """An attribute's name and then any keys into it, and the unit if it holds memory as a number."""

    path: tuple[str, ...]
    unit: str = ""


@dataclass(frozen=True)
class Declaration:
    attributes: Mapping[str, Attribute]
    tiers: Mapping[str, Mapping[str, str]]
    conf: Attribute | None
    platform: str | None
    cluster_name: Attribute | None
    deleted_by: str | None


def configured() -> Mapping[str, object]:
    """The lines in the setting, by full class name."""
    return _load(compat.config_value("agora", "operators").strip())


def parse(lines: object, source: str) -> Declaration | None:
    """None for an operator that is declared to be left alone."""
    if lines is None or lines is False:
        return None
    try:
        return _declaration(_mapping(lines, "It", '{"spark.executor.instances": "executors"}'))
    except DeclarationError as error:
        raise DeclarationError(f"There is a mistake in {source}. {error}") from None


@cache
def _load(setting: str) -> Mapping[str, object]:
    if not setting:
        return {}
    try:
        document = _parsed(setting.encode() if setting[0] in "{[" else Path(setting).expanduser().read_bytes())
    except (OSError, RuntimeError, ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise DeclarationError(f"{SETTING} is neither JSON nor the path of a YAML or JSON file: {cause}") from None
    operators = _mapping(document or {}, SETTING, '{"acme.spark.SparkJob": {...}}')
    for name in operators:
        _class_name(name, f"A key of {SETTING}")
    return operators


def _parsed(document: bytes) -> object:
    with suppress(json.JSONDecodeError, UnicodeDecodeError):
        return json.loads(document, object_pairs_hook=_unique)  # YAML does not take JSON that is indented with tabs.
    return yaml.load(document, _Loader)


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        return _unique(self.construct_pairs(node, deep))


def _unique(pairs: Sequence[tuple[Any, object]]) -> dict[str, object]:
    keys = [str(key) for key, _ in pairs]
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise DeclarationError(f"In {SETTING}, {repeated[0]!r} is given twice. Keep one.")
    return dict(zip(keys, (value for _, value in pairs), strict=True))


def _declaration(lines: Mapping[str, object]) -> Declaration:
    for key in lines:
        _check_choice(key, [*SIZE_KEYS, *_OTHER_KEYS], "A key")
    attributes = {key: _attribute(key, line) for key, line in lines.items() if key in SIZE_KEYS}
    if not attributes and "conf" not in lines:
        raise DeclarationError("It names no attribute. Add a size such as spark.executor.instances, conf or tier.")
    for one, other in ((TIER, "tiers"), ("cluster_name", "deleted_by")):
        if (one in lines) != (other in lines):
            raise DeclarationError(f"{one} and {other} go together. Give both or neither.")
    if "platform" in lines:
        _check_choice(lines["platform"], _PLATFORMS, "The platform")
    return Declaration(
        attributes=attributes,
        tiers=_tiers(lines["tiers"]) if "tiers" in lines else {},
        conf=_attribute("conf", lines["conf"]) if "conf" in lines else None,
        platform=str(lines["platform"]) if "platform" in lines else None,
        cluster_name=_attribute("cluster_name", lines["cluster_name"]) if "cluster_name" in lines else None,
        deleted_by=_class_name(lines["deleted_by"], "deleted_by") if "deleted_by" in lines else None,
    )


def _attribute(key: str, line: object) -> Attribute:
    name, _, unit = line.strip().partition(" in ") if isinstance(line, str) else ("", "", "")
    if not _DOTTED_NAME.fullmatch(name) or name[0].isdigit():
        raise DeclarationError(f"{key} is {line!r}. Make it an attribute's name, such as 'workers' or 'size.workers'.")
    if unit and not _MEMORY_KEY.search(key):
        raise DeclarationError(f"{key} has a unit, which only memory takes.")
    if unit:
        _check_choice(unit, _UNITS, f"The unit of {key}")
    return Attribute(tuple(name.split(".")), unit)


def _tiers(lines: object) -> dict[str, dict[str, str]]:
    tiers = {}
    for name, size in _mapping(lines or None, "tiers", '{"small": {"nodes": 2}}').items():
        config = _mapping(size or None, f"Tier {name!r}", '{"nodes": 2}')
        for key, value in config.items():
            _check_choice(key, SIZE_KEYS - {TIER}, f"A key of tier {name!r}")
            _check_tier_value(key, value, f"{key} of tier {name!r}")
        tiers[name] = {key: text(value) for key, value in config.items()}
    return tiers


def _check_tier_value(key: str, value: object, what: str) -> None:
    if not is_known(value):
        raise DeclarationError(f"{what} is {value!r}. Make it a number or a text.")
    try:
        if _MEMORY_KEY.search(key):
            megabytes(what, value)
        elif key in (NODES, INSTANCES, CORES):
            whole_number(what, value)
    except RefusedError as error:
        raise DeclarationError(str(error)) from None


def _mapping(value: object, what: str, example: str) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise DeclarationError(f"{what} is {value!r:.80}. Make it a mapping, such as {example}.")
    return {text(key): entry for key, entry in value.items()}


def _class_name(name: object, what: str) -> str:
    if not isinstance(name, str) or "." not in name or not _DOTTED_NAME.fullmatch(name):
        raise DeclarationError(f"{what} is {name!r}. Make it a full class name, such as 'acme.spark.SparkJob'.")
    return name


def _check_choice(value: object, choices: Collection[str], what: str) -> None:
    if not isinstance(value, str) or value not in choices:
        near = difflib.get_close_matches(str(value), choices, n=1)
        advice = f"Did you mean {near[0]!r}?" if near else f"Use one of {', '.join(sorted(choices))}."
        raise DeclarationError(f"{what} is {value!r}. {advice}")
