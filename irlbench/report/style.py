"""The look of every figure."""

import io
import warnings
from collections.abc import Sequence
from typing import Any, Literal

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import (
    LogFormatterSciNotation,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    NullLocator,
)

# Okabe and Ito's colours, which stay apart under colour blindness. Markers differ as well.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = "osD^vPX<>"
BAND = "#DDDDDD"
YARDSTICK_LOOKS = {"pooled": ("#000000", "x"), "forward": ("#888888", "+")}
# These have the first colours in every figure.
USUAL = ("bayes", "paper", "lp")
SETTINGS: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "legend.frameon": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,
}


def styled() -> Any:
    """A context, or a decorator, for drawing."""
    return matplotlib.rc_context(SETTINGS)


class StyledFigure(Figure):
    """It keeps irlbench's look when it is saved, and shows in a notebook without pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def literal(text: object) -> str:
    """A user's text, whose dollar signs Matplotlib would take for mathematics."""
    return str(text).replace("$", r"\$")


def panels(
    count: int,
    columns: int = 3,
    height: float = 2.4,
    layout: Literal["constrained"] | None = "constrained",
    **shared: Any,
) -> tuple[Figure, list[Any]]:
    """A figure, and so many axes in a grid."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = StyledFigure((max(4.8, min(7.6, 3.2 * columns)), height * rows + 0.5), layout=layout)
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def look(name: str, names: Sequence[str]) -> dict[str, Any]:
    """The colour and marker of one of several series."""
    if name in YARDSTICK_LOOKS:
        colour, marker = YARDSTICK_LOOKS[name]
        return {"color": colour, "marker": marker, "label": f"{name} (sees rewards)"}
    if name in USUAL:
        index = USUAL.index(name)
    else:
        taken = {USUAL.index(other) for other in names if other in USUAL}
        others = [other for other in names if other not in (*YARDSTICK_LOOKS, *USUAL)]
        free = [place for place in range(len(names) + len(USUAL)) if place not in taken]
        index = free[others.index(name)]
    colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
    return {"color": colour, "marker": marker, "label": literal(name)}


def shared_legend(figure: Figure, columns: int = 4) -> None:
    """One legend below all the panels."""
    found: dict[str, Any] = {}
    for axis in figure.axes:
        handles, labels = axis.get_legend_handles_labels()
        found.update(zip(labels, handles, strict=True))
    if found:
        figure.legend(list(found.values()), list(found), loc="outside lower center", ncols=columns)


def rendered(figure: Figure, kind: str) -> bytes:
    """The content of a `png` or `pdf` file."""
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=150)
    return content.getvalue()


def tidy_ticks(figure: Figure) -> None:
    """Make logarithmic axes legible, unless their ticks were chosen by hand."""
    # Over a decade or two, Matplotlib's labels of minor ticks run into each other.
    for axis in (axis for axis in figure.axes if _is_plain_log(axis.xaxis)):
        low, high = axis.get_xlim()
        if 10 < high / low < 100:
            axis.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.xaxis.set_major_formatter(LogFormatterSciNotation(minor_thresholds=(9, 9)))
        if high / low > 10:
            axis.xaxis.set_minor_formatter(NullFormatter())
    # Where a log axis spans less than a decade, 40 reads better than 4×10¹.
    for ruler in (ruler for axis in figure.axes for ruler in (axis.xaxis, axis.yaxis)):
        low, high = sorted(ruler.get_view_interval())
        if _is_plain_log(ruler) and low > 1e-3 and high < min(10 * low, 1e4):
            ruler.set_major_locator(MaxNLocator(5))
            ruler.set_major_formatter("{x:g}")
            ruler.set_minor_locator(NullLocator())


def _is_plain_log(ruler: Any) -> bool:
    return ruler.get_scale() == "log" and isinstance(ruler.get_major_locator(), LogLocator)
