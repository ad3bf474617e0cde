"""Shows a result in Python with its command's own view: as plain text for `print`, and as HTML for a notebook."""

from html import escape
from io import StringIO
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from agora_service.model.plan import Plan, Result
from agora_service.report.tables import table, text

if TYPE_CHECKING:
    from agora_service.analysis.predict import PredictResponse

_WIDTH = 120
_FLAGS_HINT, _FIELDS_HINT = "add --all or --json", "read the result's fields"

# By name, so that showing one result does not import every feature.
_VIEWS = {
    "Advice": "agora_service.report.advice:render_advice",
    "Frontier": "agora_service.report.frontier:render_frontier",
    "Explanation": "agora_service.report.explanation:render_explanation",
    "Simulation": "agora_service.report.simulation:render_simulation",
    "Savings": "agora_service.report.savings:render_savings",
    "PredictResponse": "agora_service.report.python:_render_predictions",
    "Scan": "agora_service.report.scan:render_scan",
}


def as_text(result: Result) -> str:
    return _plain(_view(result)).replace(_FLAGS_HINT, _FIELDS_HINT)


def as_html(result: Result) -> str:
    return f"<div>{_html(_view(result))}</div>".replace(_FLAGS_HINT, _FIELDS_HINT)


def _view(result: Result) -> RenderableType:
    from agora_service.report.plan import render_plan

    return (
        render_plan(None, result) if isinstance(result, Plan) else resolve_name(_VIEWS[type(result).__name__])(result)
    )


def _render_predictions(reply: "PredictResponse") -> RenderableType:
    rows = table([], ["Target", "Predicted runtime", "10 to 90%"])
    for number, each in enumerate(reply.predictions, 1):
        rows.add_row(str(number), f"{each.runtime_s:,.1f} s", f"{each.low_s:,.1f} to {each.high_s:,.1f} s")
    return Group(rows, *map(text, reply.warnings))


def _plain(view: RenderableType) -> str:
    written = StringIO()
    Console(file=written, width=_WIDTH, color_system=None, markup=False, emoji=False, force_jupyter=False).print(view)
    return "\n".join(line.rstrip() for line in written.getvalue().splitlines())


def _html(view: RenderableType) -> str:
    if isinstance(view, Group):
        return "".join(map(_html, view.renderables))
    if isinstance(view, Text | str):
        return f"<p>{escape(str(view))}</p>" if view else ""
    if not isinstance(view, Table):
        return f"<pre>{escape(_plain(view))}</pre>"

    def row(tag: str, cells: tuple[RenderableType, ...]) -> str:
        pairs = zip(view.columns, cells, strict=True)
        written = (f'<{tag} style="text-align: {each.justify}">{escape(str(cell))}</{tag}>' for each, cell in pairs)
        return f"<tr>{''.join(written)}</tr>"

    head = row("th", tuple(column.header for column in view.columns)) if view.show_header else ""
    body = "".join(row("td", cells) for cells in zip(*(column.cells for column in view.columns), strict=True))
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
