"""What the plots share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

OURS, GREY = "#d55e00", "#666666"
COLOURS = ("#0072b2", "#009e73", "#cc79a7", "#e69f00")

_STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
_WIDTH_INCHES = 9.0
_ROW_INCHES = 2.7
_MARGIN_INCHES = 0.7


@contextmanager
def panels(path: Path, title: str, rows: int, columns: int) -> Iterator[Sequence[Axes]]:
    """Yield the panels row by row, and then save them above one legend of all that is labelled."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((_WIDTH_INCHES, rows * _ROW_INCHES + _MARGIN_INCHES), layout="constrained")
        figure.suptitle(f"Simulated: {title}", fontweight="bold")
        yield list(figure.subplots(rows, columns, squeeze=False).flat)
        marks = {
            label: mark for axes in figure.axes for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        if marks:
            figure.legend(marks.values(), marks.keys(), loc="outside lower center", ncols=min(len(marks), 6))
        figure.savefig(path, dpi=100)
