"""The limits on a document, and what a message needs to refuse one."""

from agora_service.model.errors import ProblemError

_LONGEST_MESSAGE = 1_000

# 100,000 tasks of 16 options take about 180 MB and 12 million values.
MAX_BYTES = 256 * 2**20
"""Counted after decompression, and with every YAML alias written out."""

MAX_DEPTH = 40

MAX_VALUES = 25_000_000
"""Numbers, texts, lists and mappings, with every YAML alias written out."""

MAX_YAML_VALUES = 5_000_000
"""As they are written. YAML is read fifty times as slowly as JSON."""

MAX_TASKS = 100_000
MAX_OPTIONS_OF_A_TASK = 10_000

MAX_OPTIONS = 3_000_000
"""Of all tasks together, with those that are made from profiles and history."""

MAX_UPSTREAMS = 3_000_000
"""Of all tasks together."""

MAX_RESOURCES = 1_000
"""Names under `capacity`, and under `budgets.consumes`."""


class TextError(ProblemError):
    """A file cannot be read, or its text is not well-formed."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def quoted(value: object, longest: int = 60) -> str:
    """Show a user's value in a message, cut short so that a huge one is never echoed."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if value is None:
        return "empty"
    shown = repr(value)
    return shown if len(shown) <= longest else f"{shown[:longest]}..."


def shortened(message: str) -> str:
    """Cut the middle out of a message that holds a huge name. Its start has the item, and its end the fix."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]}...{message[-half:]}"
