"""How far a formula is to be believed, in one word."""

from typing import Any

import numpy as np

from ..._search.noise import Scatter
from ..core.run import Run
from ..uncertainty.stored import Description

_ROWS = 200
# A law should hold with each range half as long again.
_STRETCH = 1.5
# A rival predicts otherwise from this many deviations of the noise, or this share of the signal.
_OF_THE_NOISE = 1.5
_OF_THE_SIGNAL = 0.5
# The prior is rough and the search has not seen every formula, so the odds count at their root.
_TRUST = 0.5
# Rivals that predict otherwise are of weight from this share.
_OF_WEIGHT = 0.15


def verdict_of(model: Any, description: Description, run: Run) -> str:
    """``model`` is an entry of the run's front, or one of its rivals."""
    # A search that was cut short has not weighed its models.
    standing = getattr(model, "standing", "undecided")
    is_constant = model.tree.codes.min() >= 0
    if standing != "exact" and description["leaves_structure"] and not is_constant:
        return "approximation"
    # That row may be mistyped, and nothing would show it.
    if standing in ("exact", "law") and description["rests_on_one_row"] and not is_constant:
        return "undecided"
    if standing != "law":
        return standing
    if "trials" not in run.memory:
        X, y = _trial_rows(run)
        run.memory["trials"] = X, y, np.array([_outputs(rival, X, run) for rival, _ in run.rivals])
    X, y, of_rivals = run.memory["trials"]
    own = _outputs(model, X, run)
    unit = run.training.unit
    sizes = getattr(model, "scatter", Scatter()).sizes(own)
    noise = np.sqrt(np.mean(((y - own[: len(y)]) / unit / sizes[: len(y)]) ** 2))
    bearable = np.minimum(_OF_THE_NOISE * noise * sizes, _OF_THE_SIGNAL * np.std(own / unit))
    gaps = ((of_rivals - own) / unit / (bearable + 1e-9)) ** 2
    agree = gaps.reshape(len(gaps), -1, len(y)).mean(axis=2).max(axis=1) <= 1
    weights = np.array([record.probability for _, record in run.rivals])
    if is_constant:
        return "undecided" if weights[~agree].sum() > weights[agree].sum() else "none"
    weights **= _TRUST
    return "undecided" if weights[~agree].sum() > _OF_WEIGHT * weights.sum() else "law"


def _trial_rows(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Some training rows with their targets, and then those rows stretched up, and towards zero."""
    rows = run.training
    encoding = run.vocabulary.encoding
    chosen = np.random.default_rng(0).permutation(len(rows))[:_ROWS]
    X = rows.X[chosen]
    low = np.nan_to_num(np.fmin.reduce(rows.X[chosen]))
    trials = np.array([X, low + (X - low) * _STRETCH, np.where(low > 0, X / _STRETCH, X)])
    labelled = list(encoding.categories) if encoding else []
    trials[:, :, labelled] = X[:, labelled]
    return trials.reshape(-1, X.shape[1]), rows.y[chosen]


def _outputs(model: Any, X: np.ndarray, run: Run) -> np.ndarray:
    return run.vocabulary.outputs(model.tree.clipped(run.vocabulary.limits), X)
