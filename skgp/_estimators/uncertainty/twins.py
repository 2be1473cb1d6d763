"""Other constants that give the fitted curve, and the bounds that would pick them."""

from typing import Any

import numpy as np

from ..._engine.forms import Form


def describe_twins(form: Form, twins: list[np.ndarray]) -> dict[str, Any]:
    solutions = np.array([form.values, *twins])
    return {
        "twins": [dict(zip(form.names, twin.tolist(), strict=True)) for twin in twins],
        "twin_bounds": [
            _bounds(form, twin, np.delete(solutions, place, axis=0))
            for place, twin in enumerate(twins, 1)
        ],
    }


def _bounds(form: Form, twin: np.ndarray, others: np.ndarray) -> dict[str, Any]:
    """For each other solution, the widest gap to it: for all labels at once, or else for each."""
    bounds: dict[str, tuple[float | None, float | None]] = {}
    for other in others:
        spans = dict(zip(form.symbols, form.spans, strict=True))
        gaps = {name: _gap(twin[span], other[span]) for name, span in spans.items()}
        chosen = [max(gaps, key=lambda name: gaps[name][0])]
        if gaps[chosen[0]][0] < 1e-3:
            apart = np.abs(twin - other) / (np.abs(twin) + np.abs(other) + 1e-300)
            span = max(form.spans, key=lambda span: np.median(apart[span]) + apart[span].max())
            places = range(span.start, span.stop)
            gaps = {form.names[j]: _gap(twin[[j]], other[[j]]) for j in places if apart[j] > 1e-3}
            chosen = list(gaps)
        for name in chosen:
            low, high = bounds.get(name, (None, None))
            _, is_above, limit = gaps[name]
            if is_above:
                bounds[name] = limit if low is None else max(low, limit), high
            else:
                bounds[name] = low, limit if high is None else min(high, limit)
    return bounds


def _gap(own: np.ndarray, other: np.ndarray) -> tuple[float, bool, float]:
    """Its relative width, whether ``own`` lies above it, and a round number near its middle."""
    is_above = bool(own.min() > other.max())
    low, high = (other.max(), own.min()) if is_above else (own.max(), other.min())
    middle = 0.0 if low < 0 < high else np.sign(high) * np.sqrt(abs(low)) * np.sqrt(abs(high))
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    limit = next(
        (r for r in rounded if abs(r - middle) < min(middle - low, high - middle) / 2), middle
    )
    return (high - low) / (abs(high) + abs(low) + 1e-300), is_above, float(limit)
