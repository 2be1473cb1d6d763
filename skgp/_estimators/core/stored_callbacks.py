"""The callbacks of an estimator that was stored in format 1, 2 or 3."""

import warnings
from typing import Any

from .hooks import Callback
from .scoring import Score

# What scikit-learn's callback API left on an estimator that was stored during a fit.
_OF_A_FIT = "_skl_callbacks_to_teardown", "_callback_fit_ctx", "_parent_callback_ctx"


def with_callbacks_parameter(state: dict[str, Any]) -> dict[str, Any]:
    """Up to format 3 scikit-learn held the callbacks, and its own could be among them."""
    state = {name: value for name, value in state.items() if name not in _OF_A_FIT}
    callbacks: list[Callback] = []
    for callback in state.pop("_skl_callbacks", ()):
        kind = type(callback).__module__.partition(".")[0], type(callback).__name__
        if isinstance(callback, Callback):
            callbacks.append(callback)
        elif kind == ("sklearn", "ProgressBar"):
            state["verbose"] = state["verbose"] or 1
        elif kind == ("sklearn", "ScoringMonitor"):
            taken = {getattr(other, "name", None) for other in callbacks}
            callbacks += [score for score in _scores_of(callback) if score.name not in taken]
        else:
            warnings.warn(
                f"The stored callback {kind[1]} follows scikit-learn's protocol, which skgp no "
                "longer calls, so it was left out. Write it as a skgp.callbacks.Measure.",
                stacklevel=2,
            )
    return state | {"callbacks": callbacks} if callbacks else state


def _scores_of(monitor: Any) -> list[Score]:
    """``_scoring`` is part of the file: these formats were only written beside scikit-learn 1.9."""
    scoring = vars(monitor)["_scoring"]
    if isinstance(scoring, dict):
        return [Score(one, on="training", name=f"training_{key}") for key, one in scoring.items()]
    several = scoring if isinstance(scoring, list | tuple) else [scoring]
    return [Score(one, on="training") for one in several]
