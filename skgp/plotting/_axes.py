"""What the displays do alike with their axes."""

from collections.abc import Iterable
from typing import Any

from skgp._optional import require


def axes_or_new(ax: Any, figsize: tuple[float, float] | None = None) -> Any:
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(figsize=figsize, layout="constrained")
    return ax


def label_axes(ax: Any, x: str, y: str) -> None:
    ax.set_xlabel(x.replace("_", " "), parse_math=False)
    ax.set_ylabel(y.replace("_", " "), parse_math=False)
    ax.grid(alpha=0.3)


def add_legend(ax: Any, lines: Iterable[Any]) -> None:
    """List the labelled artists as plain text, with the `lines` that a leading _ would hide."""
    hidden = [line for line in lines if line.get_label().startswith("_")]
    handles = ax.get_legend_handles_labels()[0] + hidden
    if handles:
        legend = ax.legend(handles, [handle.get_label() for handle in handles])
        for text in legend.get_texts():
            text.set_parse_math(False)
