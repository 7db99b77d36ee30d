"""What every page and plot shares."""

import io
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import jinja2

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fraudops",
    "text.parse_math": False,  # a column's name may hold dollar signs
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # or each drawing measures every tick to place the title
    "grid.alpha": 0.25,
    "legend.frameon": False,
}


def plot(
    panels: int = 1, left: float = 0.17
) -> Callable[[Callable[..., None]], Callable[..., str]]:
    """Gives the function its axes, and returns what it drew."""

    def decorate(draw: Callable[..., None]) -> Callable[..., str]:
        @wraps(draw)
        def rendered(*arguments: Any) -> str:
            import matplotlib  # slow to load, and not every page needs it
            from matplotlib.figure import Figure

            with matplotlib.rc_context(_STYLE):
                figure = Figure(figsize=(4.8 * panels, 3.3))
                figure.subplots_adjust(left / panels, 0.15, 0.98, 0.91, wspace=0.22)
                row = figure.subplots(1, panels, squeeze=False)[0]
                for axes in row:
                    axes.locator_params(nbins=5)  # ticks take most of the time
                draw(*row, *arguments)
                text = io.StringIO()
                blank = dict.fromkeys(["Date", "Creator", "Format", "Type"])
                figure.savefig(text, format="svg", metadata=blank)
            return "<svg" + text.getvalue().partition("<svg")[2]

        return rendered

    return decorate


def write_page(template: str, path: Path, **content: Any) -> None:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("fraudops.report", ""), autoescape=True)
    path.write_text(pages.get_template(template).render(**content), "utf-8")
