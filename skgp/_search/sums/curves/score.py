"""The prior that knows that the known curves are common."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from ...._curves import Curve
from ...._kernels.pricing import AS_LAW
from ...._kernels.prior import PRIOR
from ..constraints.rules import Rules
from ..models import Models, Skeleton
from ..score import DescriptionLength
from .sums import CurveBatch, curve_sums

# The nats for the name of a common, a usual and a rare curve, beside those for each constant.
_PRICES = 3.0, 4.5, 6.0
# A table with more numeric features is no experiment on a curve.
MAX_FEATURES = 8
# A curve has at most two constants that may have either sign. These give every choice.
_SIGNS = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])
# Small enough for the keys of a model's terms to add up exactly in floats.
_KEY_BITS = 45
_BY_POSITION = np.random.default_rng(0).integers(2**62, size=64)


def price_of(curve: Curve) -> float:
    return _PRICES[curve.rarity] + PRIOR.constant * len(curve.constants)


class _CurveIndex(NamedTuple):
    """Each curve in each choice of features, by rising key."""

    keys: np.ndarray
    # An example of each curve, and its price in nats. ``examples`` has each key's.
    models: Models
    prices: np.ndarray
    examples: np.ndarray


@dataclass(frozen=True, eq=False)
class CurveScore(DescriptionLength):
    """A law that is a known curve may be written by its name, in place of node by node.

    It still pays for the digits of its constants, for the cycles of a wave, and for any misuse.
    """

    @staticmethod
    def suits(rules: Rules) -> bool:
        """Under a link, the sum is not the curve that a user sees."""
        return rules.link is None and 0 < len(rules.numbers) <= MAX_FEATURES

    def costs(self, models: Models) -> np.ndarray:
        costs = super().costs(models)
        table = self._table
        keys = _keys(models)
        places = table.keys[:-1].searchsorted(keys)
        costs[:, AS_LAW] -= self._discounts[places] * (table.keys[places] == keys)
        return costs

    @cached_property
    def _table(self) -> _CurveIndex:
        return _table(tuple(self.rules.numbers.tolist()))

    @cached_property
    def _discounts(self) -> np.ndarray:
        """On features from 1 to 2, a curve pays for nothing but its nodes."""
        box = self.rules.box
        harmless = np.where(box[:, :1] < box[:, 1:], [1.0, 2.0], box)
        plain = DescriptionLength(replace(self.rules, box=harmless, units=None))
        by_nodes = plain.costs(self._table.models)[:, AS_LAW]
        return np.maximum(by_nodes - self._table.prices, 0.0)[self._table.examples]


@lru_cache(16)
def _table(features: tuple[int, ...]) -> _CurveIndex:
    keys = []
    places = []
    examples = list[Skeleton]()
    prices = []
    for n_features in range(1, min(len(features), 2) + 1):
        batch = _in_every_sign(n_features)
        # Distinct, and none of them simple.
        constants = np.linspace(0.3, 0.4, len(batch.scales))[:, None].repeat(batch.n_copies, axis=1)
        signed = np.flatnonzero([scale.is_signed for scale in batch.scales])
        constants[signed] *= _SIGNS[np.arange(len(signed)) % 2]
        for chosen in permutations(features, n_features):
            models = batch.models(constants, chosen)
            keys.append(_keys(models))
            places.append(len(examples) + np.arange(len(models)) // batch.n_copies)
        examples += [models[first] for first in range(0, len(models), batch.n_copies)]
        prices += [price_of(c.curve) + n_features * np.log(len(features)) for c in batch.sums]
    key = np.concatenate(keys)
    place = np.concatenate(places)
    # Two curves may have the same nodes. The cheaper comes first.
    order = np.lexsort((np.take(prices, place), key))
    models = Models.of(examples, max(len(example.terms) for example in examples))
    return _CurveIndex(key[order], models, np.array(prices), place[order])


@cache
def _in_every_sign(n_features: int) -> CurveBatch:
    sums = [curve for curve in curve_sums() if len(curve.curve.features) == n_features]
    return CurveBatch(sums, _SIGNS.shape[1])


def _keys(models: Models) -> np.ndarray:
    """A hash of each model's nodes and of the signs of its numbers, in any order of its terms."""
    terms = models.terms
    starts = terms.offsets[:-1]
    n_nodes = terms.offsets[-1]
    positions = np.arange(n_nodes) - starts.repeat(terms.sizes)
    nodes = 2 * terms.codes[:n_nodes] + (terms.consts[:n_nodes] < 0) + 1_000
    by_term = np.add.reduceat(nodes * _BY_POSITION.take(positions, mode="clip"), starts)
    return models.total(by_term * by_term >> 64 - _KEY_BITS) + models.has_intercept
