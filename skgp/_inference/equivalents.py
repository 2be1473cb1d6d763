"""Equivalent solutions: other values that give the fitted curve, and bounds that pick them."""

from typing import Any

import numpy as np

from .._engine.forms import Form
from .parameters import Equivalent


def equivalents_of(form: Form, others: list[np.ndarray]) -> list[Equivalent]:
    """``others`` are the solutions beside the one that the form holds."""
    solutions = np.array([form.values, *others])
    return [
        Equivalent(values, _bounds(form, values, np.delete(solutions, place, axis=0)))
        for place, values in enumerate(others, 1)
    ]


def _bounds(form: Form, wanted: np.ndarray, others: np.ndarray) -> dict[str, Any]:
    """For each other solution, the widest gap to it: for all labels at once, or else for each."""
    bounds: dict[str, tuple[float | None, float | None]] = {}
    for other in others:
        spans = dict(zip(form.symbols, form.spans, strict=True))
        gaps = {name: _gap(wanted[span], other[span]) for name, span in spans.items()}
        chosen = [max(gaps, key=lambda name: gaps[name][0])]
        if gaps[chosen[0]][0] < 1e-3:
            apart = np.abs(wanted - other) / (np.abs(wanted) + np.abs(other) + 1e-300)
            span = max(form.spans, key=lambda span: np.median(apart[span]) + apart[span].max())
            places = range(span.start, span.stop)
            gaps = {form.names[j]: _gap(wanted[[j]], other[[j]]) for j in places if apart[j] > 1e-3}
            chosen = list(gaps)
        for name in chosen:
            low, high = bounds.get(name, (None, None))
            _, is_above, limit = gaps[name]
            if is_above:
                bounds[name] = limit if low is None else max(low, limit), high
            else:
                bounds[name] = low, limit if high is None else min(high, limit)
    return bounds


def _gap(wanted: np.ndarray, other: np.ndarray) -> tuple[float, bool, float]:
    """Its relative width, whether ``wanted`` lies above it, and a round number near its middle."""
    is_above = bool(wanted.min() > other.max())
    low, high = (other.max(), wanted.min()) if is_above else (wanted.max(), other.min())
    middle = 0.0 if low < 0 < high else np.sign(high) * np.sqrt(abs(low)) * np.sqrt(abs(high))
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    limit = next(
        (r for r in rounded if abs(r - middle) < min(middle - low, high - middle) / 2), middle
    )
    return (high - low) / (abs(high) + abs(low) + 1e-300), is_above, float(limit)
