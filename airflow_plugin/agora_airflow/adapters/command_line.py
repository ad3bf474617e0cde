"""The Spark properties in spark-submit's arguments."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from agora_airflow.adapters.config import CORES, DRIVER_CORES, DRIVER_MEMORY, INSTANCES, MEMORY, TOTAL_CORES
from agora_airflow.adapters.errors import RefusedError

FLAGS = {
    "--num-executors": INSTANCES,
    "--total-executor-cores": TOTAL_CORES,
    "--executor-cores": CORES,
    "--executor-memory": MEMORY,
    "--driver-cores": DRIVER_CORES,
    "--driver-memory": DRIVER_MEMORY,
}
"""Each of these beats a `--conf` for the same property."""

_SWITCHES = frozenset({"--verbose", "-v", "--supervise", "--load-spark-defaults"})
_WORD = re.compile(r"""(?:\{\{.*?\}\}|\\.|"(?:\\.|[^"\\])*"|'[^']*'|[^\s"'\\])+""", re.DOTALL)


@dataclass(frozen=True)
class _Setting:
    key: str
    value: str
    is_flag: bool
    index: int
    """Of the word that holds the value."""
    prefix: str
    """What comes before the value in that word."""


def properties_in(words: Sequence[object]) -> dict[str, str]:
    """`words` follow the command's name. Those after the application are its own, and are never looked at."""
    return {setting.key: setting.value for setting in sorted(_settings(words), key=lambda found: found.is_flag)}


def with_properties(words: Sequence[object], properties: Mapping[str, str]) -> list[object]:
    edited, settings = list(words), list(_settings(words))
    for setting in settings:
        if setting.key in properties:
            edited[setting.index] = setting.prefix + properties[setting.key]
    stated = {setting.key for setting in settings}
    added = [word for key, value in properties.items() if key not in stated for word in ("--conf", f"{key}={value}")]
    end = max((index + 1 for _, index, _ in _options(words)), default=0)
    return [*edited[:end], *added, *edited[end:]]


def split(line: str) -> list[str]:
    """Words keep their quotes, so that joining them with spaces gives the same command."""
    if _WORD.sub("", line).strip():
        raise RefusedError("The spark-submit parameters have a quote that is not closed.")
    return _WORD.findall(line)


def _settings(words: Sequence[object]) -> Iterator[_Setting]:
    for name, index, prefix in _options(words):
        value = _unquoted(str(words[index]).removeprefix(prefix))
        if name in FLAGS:
            yield _Setting(FLAGS[name], value, True, index, prefix)
        elif name in ("--conf", "-c"):
            key, _, value = value.partition("=")
            yield _Setting(key, _unquoted(value), False, index, f"{prefix}{key}=")


def _options(words: Sequence[object]) -> Iterator[tuple[str, int, str]]:
    """Each option's name, the index of the word with its value, and what comes before the value there."""
    index = 0
    while index < len(words) and (word := str(words[index])).startswith("-"):
        name, equals, _ = word.partition("=")
        if not equals and name not in _SWITCHES:
            index += 1
        if index == len(words):
            raise RefusedError(f"spark-submit's {name} has no value.")
        yield name, index, name + equals if equals else ""
        index += 1


def _unquoted(word: str) -> str:
    return word[1:-1] if len(word) > 1 and word[0] == word[-1] and word[0] in "\"'" else word
