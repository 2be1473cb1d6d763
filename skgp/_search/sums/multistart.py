"""Some forms, each many times over with other starting numbers."""

from collections.abc import Sequence

import numpy as np

from ..._engine.trees import Trees
from .models import Models, Skeleton


class Multistart:
    """Each skeleton ``n_starts`` times in a row, over the features 0 and 1.

    ``is_free`` marks the skeletons' nodes, end to end, whose numbers differ between the copies.
    For each such node of the copies, ``sources`` has the node that it copies, and ``starts`` which
    copy it is in.
    """

    def __init__(self, skeletons: Sequence[Skeleton], is_free: np.ndarray, n_starts: int) -> None:
        single = Models.of(skeletons, max(len(skeleton.terms) for skeleton in skeletons) + 1)
        terms = single.terms
        numbered = Trees(terms.codes, np.arange(len(terms.codes), dtype=float), terms.offsets)
        chosen = np.arange(len(skeletons)).repeat(n_starts)
        self._models = Models(numbered, single.members, single.has_intercept).take(chosen)
        copied = self._models.terms
        sources = copied.consts.astype(np.intp)
        copied.consts[:] = terms.consts[sources]
        self._free = np.flatnonzero(is_free[sources])
        self.sources = sources[self._free]
        starts = np.arange(len(chosen)) % n_starts
        self.starts = starts.repeat(self._models.total(copied.sizes))[self._free]

    def filled(self, factors: np.ndarray, features: Sequence[int]) -> Models:
        """With the free numbers multiplied by these, and over these features."""
        terms = self._models.terms
        consts = terms.consts.copy()
        consts[self._free] *= factors
        codes = terms.codes.copy()
        for place, feature in enumerate(features):
            codes[terms.codes == ~place] = ~feature
        trees = Trees(codes, consts, terms.offsets)
        return Models(trees, self._models.members, self._models.has_intercept)
