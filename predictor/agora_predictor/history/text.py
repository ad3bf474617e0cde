"""Bytes into text, and text into numbers and durations, as people save and write them. The service shares these."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from charset_normalizer import CharsetMatch, from_bytes

# Latin-1 has a character for every byte, so there is always a match.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
# Files start with an ASCII letter. With no byte-order mark, only the zero beside it tells UTF-16 from those.
_UNMARKED = {(True, False): ["utf_16_be", "latin_1"], (False, True): ["utf_16_le", "latin_1"]}

SECONDS = {
    **dict.fromkeys(("ms", "millis", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}
GIGABYTES = {
    **dict.fromkeys(("b", "bytes"), 2**-30),
    **dict.fromkeys(("k", "kb", "kib"), 2**-20),
    **dict.fromkeys(("m", "mb", "mib"), 2**-10),
    **dict.fromkeys(("g", "gb", "gib"), 1),
    **dict.fromkeys(("t", "tb", "tib"), 2**10),
}

_GROUPING = re.compile(r"(?<=\d)[ '\u2019_](?=\d{3}(?!\d))")
_DIGITS = re.compile(r"[\d.,]*\d")
_TERM = re.compile(r"([\d.,]*\d(?:e[+-]?\d+)?|\d+\.) ?([a-z]*)\.?,? ?")
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_WITH_DECIMAL_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?(e[+-]?\d+)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?"),
}
_MAX_CHARACTERS = 60


def decode_text(content: bytes) -> str:
    """The text of a file saved in UTF-8, UTF-16, UTF-32 or Windows-1252, without byte-order marks and NULs."""
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):  # Nearly always, and without the search's time and copies.
            return content.decode().lstrip("\ufeff")
    return str(_match(content)).lstrip("\ufeff").replace("\0", "")


def text_encoding(start: bytes) -> str:
    """The encoding that `decode_text` takes, for a file that is too large to decode at once."""
    return _match(start).encoding


def _match(content: bytes) -> CharsetMatch:
    encodings = _UNMARKED.get((content[:1] == b"\0", content[1:2] == b"\0"), _ENCODINGS)
    # No sample is scored as prose: on ids and numbers, that takes valid UTF-8 for something else.
    return from_bytes(content, steps=1, chunk_size=0, cp_isolation=encodings, preemptive_behaviour=False)[0]


def parse_duration(text: str) -> float | None:
    """The seconds in `90s`, `10m` or `1h 30min`, or None for anything else.

    Outside a table, nothing tells what a bare number, `1:30` or `1,500s` means.
    """
    text = " ".join(text.split())
    if not (text[:1].isdigit() and text[-1].isalpha()) or re.search(r",|\D\.", text):
        return None
    try:
        return Numbers(".").quantity(text, SECONDS)
    except ValueError:
        return None


@dataclass(frozen=True, slots=True)
class Numbers:
    """Reads the numbers of one column. `decimal_mark` settles those that can be read in two ways.

    A `ValueError` gives the fix for a cell that cannot be read.
    """

    decimal_mark: str | None

    @classmethod
    def of(cls, cells: Iterable[str], usual_mark: str | None) -> Self:
        """With the decimal mark that the cells prove, or else the usual one."""
        if not (marks := decimal_marks(cells)):
            return cls(usual_mark)
        return cls(marks.pop() if len(marks) == 1 else None)

    def count(self, text: str) -> int:
        value = self.quantity(text, {})
        if not value.is_integer() or not 1 <= value <= 10**6:
            raise ValueError("Give a whole number from 1 to 1000000.")
        return int(value)

    def seconds(self, text: str, unit: str | None) -> float:
        """A negative one is unknown, or from clocks that differ, and reads as 0."""
        if re.fullmatch(r"-\d[\d.,]*", text):
            return 0.0
        if clock := _CLOCK.fullmatch(text):
            days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
            return _finite(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
        if re.fullmatch(r"\d+:\d\d", text):
            raise ValueError("That may be hours or minutes. Write it as h:mm:ss.")
        return self.quantity(text.removeprefix("PT"), SECONDS, unit)

    def gigabytes(self, text: str, unit: str | None = None) -> float:
        return self.quantity(text, GIGABYTES, unit)

    def quantity(self, text: str, units: Mapping[str, float], unit: str | None = None) -> float:
        """Add up terms such as '1h 30min'. A bare number is in `unit`, or else in the unit whose scale is 1."""
        text = _GROUPING.sub("", text.casefold()).lstrip("'+")
        terms = list(_TERM.finditer(text[:_MAX_CHARACTERS]))
        is_bare = len(terms) == 1 and not terms[0][2]
        is_whole = terms and "".join(term[0] for term in terms) == text
        if not is_whole or not (is_bare or all(term[2] in units for term in terms)):
            raise ValueError("Give a number that is not negative" + (", with or without a unit." if units else "."))
        return _finite(sum(self._number(term[1]) * units.get(term[2] or unit or "", 1) for term in terms))

    def _number(self, text: str) -> float:
        readings = _readings(text)
        if len(values := set(readings.values())) == 1:
            return values.pop()
        if not values:
            raise ValueError("Give a number such as 1234.5.")
        if self.decimal_mark is None:
            raise ValueError("Its mark may separate thousands or decimals. Write it as 1234 or as 1.2340.")
        return readings[self.decimal_mark]


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves to be decimal. 1,5 proves the comma; 1,500 proves nothing."""
    numbers = {number for cell in cells for number in _DIGITS.findall(_GROUPING.sub("", cell[:_MAX_CHARACTERS]))}
    return {next(iter(readings)) for number in numbers if len(readings := _readings(number)) == 1}


def _readings(text: str) -> dict[str, float]:
    """The number's value under each decimal mark that it can be read with."""
    return {
        mark: float(text.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, form in _WITH_DECIMAL_MARK.items()
        if form.fullmatch(text)
    }


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("Give a smaller number.")
    return value
