"""The measures that compare outputs, as callbacks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._engine.budget import in_pieces, untimed
from .._estimators.core.run import Run
from .._search.gp.base import PaperStrategy
from ..measures._semantics import count_nodes, diversity_of
from ._base import Generation, Measure


@dataclass(eq=False)
class Diversity(Measure):
    """Record ``diversity``: the share of distinct outputs in the population, on the training rows.

    See Also
    --------
    skgp.measures.diversity : The definition.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import Diversity
    >>> model = StandardGPRegressor(generations=3, callbacks=[Diversity()])
    >>> shares = model.fit(*load_diabetes(return_X_y=True)).history_["diversity"]
    >>> bool(0 < shares.min() < 1)
    True
    """

    name = "diversity"

    def measure(self, generation: Generation) -> float:
        return diversity_of(_outputs(generation._run))


def _outputs(run: Run) -> Iterator[np.ndarray]:
    """Of the members, in batches; NaN for those whose loss is not finite."""
    strategy = run.strategy
    vocabulary = run.vocabulary
    rows = run.training
    formulas, losses = strategy.members()
    for batch in in_pieces(len(losses), rows.outputs_per_batch, untimed):
        trees = formulas.between(batch.start, batch.stop)
        if isinstance(strategy, PaperStrategy):
            outputs = strategy.engine.unguarded.outputs(trees, rows)
        else:
            outputs = np.array([vocabulary.outputs(tree, rows.X).ravel() for tree in trees])
        outputs = vocabulary.predictions(outputs)
        outputs[~np.isfinite(losses[batch])] = np.nan
        yield outputs


@dataclass(eq=False)
class Redundancy(Measure):
    """Record ``redundancy``: the share of the population's nodes that do not affect its outputs.

    It is taken on the training rows.

    See Also
    --------
    skgp.measures.redundancy : The definition.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import Redundancy
    >>> model = StandardGPRegressor(generations=3, callbacks=[Redundancy()])
    >>> shares = model.fit(*load_diabetes(return_X_y=True)).history_["redundancy"]
    >>> bool(0 < shares.max() < 1)
    True
    """

    name = "redundancy"

    def measure(self, generation: Generation) -> float:
        run = generation._run
        vocabulary = run.vocabulary
        trees = (
            formula.clipped(vocabulary.limits)
            for member in run.strategy.members()[0]
            for formula in vocabulary.formulas(member)
        )
        # The training rows need no stand-ins: a formula fills their gaps itself.
        redundant, total = count_nodes(trees, run.training.X, vocabulary.primitives, None)
        return redundant / total
