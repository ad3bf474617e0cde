"""Streams the rows of a trace, once its first lines have given its layout away."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

from agora_predictor.history_csv.sheet import BLANKS, MAX_TITLE_ROWS, SEPARATORS, is_decoration, visible
from agora_service.formats.alibaba.layouts import LAYOUTS, Layout, Number, Row
from agora_service.formats.errors import TextError, quoted
from agora_service.formats.text import open_lines

_LARGEST = 1e12
_DECIMAL_COMMA = re.compile(r"(?![1-9]\d{0,2},\d{3}$)-?\d+,\d+")
_MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_STARTS_LIKE_A_PROBLEM = re.compile(r"\s*([{\[]|(- )?\w+:(\s|$))")


@dataclass(frozen=True, slots=True)
class _Table:
    layout: Layout
    separator: str
    positions: Sequence[int]
    header: Sequence[str]
    title_lines: int
    """With the header, if there is one."""


def is_trace(path: Path) -> bool:
    """Whether the file is a table, which no problem file is. Reading it as a trace says what is wrong with it."""
    if os.path.exists(path) and not (path.is_file() or path.is_dir()):  # noqa: PTH110 - pathlib's may raise
        return True  # A pipe cannot be read twice.
    with suppress(TextError), open_lines(path) as lines:
        head = list(islice(lines, MAX_TITLE_ROWS))
        if _find_table(head):
            return True
        return ".csv" in map(str.lower, path.suffixes) and not any(map(_STARTS_LIKE_A_PROBLEM.match, head))
    return False


def read_rows(lines: Iterator[str]) -> tuple[Layout, Iterator[Row]]:
    """Raise `TextError` for an unknown layout, and later for a row that cannot be read."""
    head = list(islice(lines, MAX_TITLE_ROWS))
    if (table := _find_table(head)) is None:
        raise TextError(
            f"{'No row has the columns of an Alibaba trace' if ''.join(head).strip() else 'The file is empty'}. "
            f"Give rows of {','.join(LAYOUTS[0].columns)}, or another layout of docs/simulate.md."
        )
    head = head[table.title_lines :]
    has_decimal_commas = table.separator == ";" or (table.separator != "," and "," in "".join(head))
    return table.layout, _rows(table, chain(head, lines), _local_number if has_decimal_commas else _plain_number)


def _find_table(head: Sequence[str]) -> _Table | None:
    for above, line in enumerate(head):
        for separator in SEPARATORS:
            with suppress(csv.Error):
                cells = _tidy(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
                if table := _table_from(cells, separator, above):
                    # A damaged first row must be reported, not taken for a title.
                    rows = (at for at in range(above) if _is_like_a_row(head[at], separator) and not table.header)
                    return _table_from(cells, separator, next(rows, above))
    return None


def _is_like_a_row(line: str, separator: str) -> bool:
    return sum(cell.strip(' "\r\n').replace(".", "").isdigit() for cell in line.split(separator)) > 1


def _table_from(cells: list[str], separator: str, above: int) -> _Table | None:
    for layout in LAYOUTS:
        if positions := layout.positions_in(cells):
            return _Table(layout, separator, positions, cells, above + 1)
        width = len(layout.columns)
        if layout.fits(cells[:width]) and not any(cells[width:]):
            return _Table(layout, separator, range(width), [], above)
    return None


def _tidy(cells: Sequence[str]) -> list[str]:
    return [visible(cell).strip() for cell in cells]


def _rows(table: _Table, lines: Iterator[str], number: Number) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=table.separator, skipinitialspace=True, strict=True)
    pick, width, read = itemgetter(*table.positions), len(table.header or table.positions), table.layout.read
    line = table.title_lines + 1
    try:
        for cells in reader:
            row = None
            if len(cells) == width:
                try:  # noqa: SIM105 (`suppress` is slow, and this runs for millions of rows)
                    row = read(pick(cells), number)
                except ValueError:
                    pass
            if row is None or not _is_plain(row):
                row = _untidy_row(table, _tidy(cells), number, line)
            if row:
                yield row
            line = table.title_lines + reader.line_num + 1
    except csv.Error:
        raise TextError("This line has a stray quote, or one that is never closed. Correct it.", line) from None


def _is_plain(row: Row) -> bool:
    return row.job.isidentifier() and row.task.isidentifier() and (row.job + row.task).isascii()


def _untidy_row(table: _Table, cells: list[str], number: Number, line: int) -> Row | None:
    if not any(cells) or is_decoration(cells, table.header) or cells[0].startswith("#"):
        return None
    needed, width = max(table.positions) + 1, len(table.header or table.positions)
    if len(cells) < needed or any(cells[width:]):
        raise TextError(f"This row has {len(cells)} cells, and not {width}. Correct or remove it.", line)
    try:
        row = table.layout.read([cells[position] for position in table.positions], partial(_written_number, number))
    except ValueError as error:
        raise TextError(str(error), line) from None
    if not row.job or not row.task:
        raise TextError("This row names no job, or no task. Correct or remove it.", line)
    return row


def _plain_number(cell: str) -> float | None:
    if not cell:
        return None
    if not -_LARGEST < (number := float(cell)) < _LARGEST:
        raise ValueError
    return number


def _local_number(cell: str) -> float | None:
    """Where the comma may be the decimal mark, 1.234 may be over a thousand."""
    if _MAY_BE_THOUSANDS.fullmatch(cell.strip()):
        raise ValueError
    return _plain_number(cell)


def _written_number(number: Number, cell: str) -> float | None:
    if cell.lower() in BLANKS:
        return None
    try:
        return _plain_number(cell.replace(",", ".")) if _DECIMAL_COMMA.fullmatch(cell) else number(cell)
    except ValueError:
        raise ValueError(
            f"{quoted(cell)} is not a plain number. Write it like 1234.5, with no thousands mark."
        ) from None
