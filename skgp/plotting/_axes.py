"""What the displays do alike with their axes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from skgp._optional import require

# Values may get a logarithmic axis if the largest is so many times the smallest.
_TWO_DECADES = 100.0


def axes_or_new(ax: Any, figsize: tuple[float, float] | None = None) -> Any:
    if ax is None:
        _, ax = require("matplotlib.pyplot", "plot").subplots(figsize=figsize, layout="constrained")
    return ax


def label_axes(ax: Any, x: str, y: str) -> None:
    ax.set_xlabel(x.replace("_", " "), parse_math=False)
    ax.set_ylabel(y.replace("_", " "), parse_math=False)
    ax.grid(alpha=0.3)


def shortened(text: str, width: int) -> str:
    """Without its middle, since names that are alike often differ at their ends."""
    n_last = (width - 1) // 2
    return text if len(text) <= width else f"{text[: width - 1 - n_last]}…{text[-n_last:]}"


def add_legend(ax: Any, lines: Iterable[Any], title: str | None = None, **legend_kw: Any) -> None:
    """List the labelled artists as plain text, with the `lines` that a leading _ would hide."""
    hidden = [line for line in lines if line.get_label().startswith("_")]
    handles = ax.get_legend_handles_labels()[0] + hidden
    if handles:
        legend = ax.legend(
            handles, [handle.get_label() for handle in handles], title=title, **legend_kw
        )
        for text in legend.get_title(), *legend.get_texts():
            text.set_parse_math(False)


def set_scale(ax: Any, axis: str, scale: str, values: np.ndarray, allows_zero: bool = True) -> str:
    """Under "auto", logarithmic if the values fill such an axis more evenly. Returns the scale."""
    positive = np.unique(values[values > 0])
    has_zero = (values == 0).any()
    if scale == "auto":
        if values.min() < 0 or (has_zero and not allows_zero) or not _spans_decades(positive):
            return getattr(ax, f"get_{axis}scale")()
        scale = "symlog" if has_zero else "log"
    options = {}
    if scale == "symlog" and len(positive):
        options = {"linthresh": 10 ** np.floor(np.log10(positive[0])), "linscale": 0.5}
    getattr(ax, f"set_{axis}scale")(scale, **options)
    ax.autoscale_view()
    return scale


def _spans_decades(ordered: np.ndarray) -> bool:
    if len(ordered) < 3 or ordered[-1] < _TWO_DECADES * ordered[0]:
        return False
    # The mean place along each axis is a half where the values fill it evenly.
    linear, logarithmic = ((v.mean() - v[0]) / np.ptp(v) for v in (ordered, np.log(ordered)))
    return bool(abs(logarithmic - 0.5) < abs(linear - 0.5))
