"""``curve_``, and the ``curve`` of each rival."""

from sklearn.utils import Bunch

from ..._search.sums.curves.recognition import recognised
from ...expression import Expression
from ..core.run import Run


def curve_of(expression: Expression, run: Run) -> Bunch | None:
    """A formula is often both on the front and among the rivals, so the run remembers it."""
    known = run.memory.setdefault("curves", {})
    if expression not in known:
        encoding = run.vocabulary.encoding
        categories = encoding.categories if encoding else {}
        alphabet = run.strategy.breeder.alphabet
        found = recognised(expression._formula, run.training.X, categories, alphabet)
        known[expression] = found and Bunch(**found._asdict())
    return known[expression]
