"""Gives each cell of a table its column's heading, for a screen on which the columns cannot stand side by side."""

import re
from collections import defaultdict
from collections.abc import Iterator

from markupsafe import Markup

_MOST_COLUMNS_ON_A_PHONE = 4

# Only our own templates' tags are read: everything from a user is escaped by then.
_ROW = re.compile(r"<tr\b.*?</tr>", re.DOTALL)
_CELL = re.compile(r"<(?P<tag>t[dh])\b(?P<attributes>[^>]*)>(?P<content>.*?)</(?P=tag)>", re.DOTALL)
_SPAN = re.compile(r'colspan="(\d+)"')


def html_table(rows: Markup) -> Markup:
    """A `<table>` of a `<thead>` and what follows it. A wide one has the class `cards`."""
    head, end, body = str(rows).partition("</thead>")
    headings: defaultdict[int, list[str]] = defaultdict(list)
    for row in _ROW.findall(head) if end else ():
        for columns, cell in _cells(row):
            for column in columns:
                headings[column] += filter(None, [Markup(cell["content"]).striptags()])
    if len(headings) <= _MOST_COLUMNS_ON_A_PHONE:
        return Markup(f"<table>{rows}</table>")
    labels = {at: str(Markup(' data-label="{}"').format(": ".join(words))) for at, words in headings.items() if words}

    def labelled(row: re.Match[str]) -> str:
        cells = (
            f"<{cell['tag']}{cell['attributes']}{labels.get(columns[0], '')}>{cell['content'].strip()}</{cell['tag']}>"
            for columns, cell in _cells(row[0])
        )
        return f"{row[0].partition('>')[0]}>{''.join(cells)}</tr>"

    return Markup(f'<table class="cards">{head}{end}{_ROW.sub(labelled, body)}</table>')


def _cells(row: str) -> Iterator[tuple[range, re.Match[str]]]:
    columns = range(0)
    for cell in _CELL.finditer(row):
        span = _SPAN.search(cell["attributes"])
        yield (columns := range(columns.stop, columns.stop + (int(span[1]) if span else 1))), cell
