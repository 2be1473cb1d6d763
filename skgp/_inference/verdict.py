"""How far a model is to be believed, in one word; and which of its rivals matter."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.evidence import SPARE_IF_EXACT
from .model import FittedModel, Verdict

# The prior is rough and the search has not seen every formula, so the odds count at their root.
_TEMPERING = 0.5
# The likeliest formulas that hold this share of the tempered odds are those that matter.
_CREDIBLE = 0.85


class Rivals(NamedTuple):
    """The formulas that a search has weighed, among which the model may be."""

    probabilities: Sequence[float] | np.ndarray
    # Of one of them, by its place.
    predicts_otherwise: Callable[[int], bool]
    fits_closely: Callable[[int], bool] = lambda place: False


def credible_set(probabilities: Sequence[float] | np.ndarray) -> tuple[int, ...]:
    """The places of the rivals that matter, the likeliest first.

    They decide the verdict, the summary lists them, and undecided intervals span them.
    """
    weights = np.array(probabilities, float) ** _TEMPERING
    order = np.argsort(-weights, kind="stable")
    before = np.cumsum(weights[order]) - weights[order]
    return tuple(order[before < _CREDIBLE * weights.sum()].tolist())


def verdict(model: FittedModel, rivals: Rivals) -> Verdict:
    """The first row that applies gives the word and its reason."""
    fit = model.diagnostics
    credible = credible_set(rivals.probabilities)
    varies = not model.is_constant
    has_outliers = any(noise.outliers is not None for noise in model.noises.values())
    is_exact = fit.is_exact and fit.n_spare >= SPARE_IF_EXACT and not has_outliers
    # A formula can win by where it says that the noise is large, while its values say nothing.
    is_idle = varies and fit.log_likelihood is not None and fit.explained <= 0

    def is_contested() -> bool:
        if varies:
            return any(map(rivals.predicts_otherwise, credible))
        # "None" claims no absence, so against weak trends it needs only the better odds.
        pairs = enumerate(rivals.probabilities)
        against = sum(share for place, share in pairs if rivals.predicts_otherwise(place))
        return against > sum(rivals.probabilities) / 2 or any(map(rivals.fits_closely, credible))

    rows: list[tuple[str, str, Callable[[], bool]]] = [
        ("approximation", "structure", lambda: varies and fit.leaves_structure),
        ("approximation", "long", lambda: not model.is_concise),
        ("undecided", "unconfirmed", lambda: not model.is_confirmed),
        # That row may be mistyped, and nothing would show it.
        ("undecided", "untested", lambda: fit.n_spare < 1 or (varies and fit.rests_on_one_row)),
        ("exact", "exact", lambda: is_exact),
        ("undecided", "rivals", is_contested),
        ("undecided", "pattern", lambda: fit.leaves_structure),
        ("undecided", "idle", lambda: is_idle),
        ("law", "law", lambda: varies),
        ("none", "none", lambda: True),
    ]
    word, reason = next((word, reason) for word, reason, applies in rows if applies())
    return Verdict(word, reason, credible)
