"""What a model costs to write down, and its description length with the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree, Trees, renumbered
from ..._kernels.evidence import Facts, score_models
from ..._kernels.pricing import AS_APPROXIMATION, AS_LAW, N_COSTS, READING, price_terms
from ..._kernels.prior import PRIOR
from .constraints.rules import Rules
from .models import TERM_NODES, Models, weights_in


class Priced(NamedTuple):
    """As ``price_terms`` fills them: a row of costs for each term, and the others by node."""

    costs: np.ndarray
    owners: np.ndarray
    holders: np.ndarray


@dataclass(frozen=True, eq=False)
class DescriptionLength:
    """The prior, for one table. Its numbers are those of ``PRIOR``."""

    rules: Rules

    def __call__(
        self, facts: Facts, errors: np.ndarray, costs: np.ndarray, has_intercept: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each model's description length, and whether it is written as a law."""
        scores = np.empty(len(errors))
        are_laws = np.empty(len(errors), bool)
        score_models(facts, errors, costs, has_intercept, scores, are_laws)
        return scores, are_laws

    def costs(self, models: Models) -> np.ndarray:
        """A row per model, with the columns of ``price_terms``."""
        costs = models.total(self.priced(models.terms).costs + self._for_joining)
        costs += models.has_intercept[:, None] * self._for_intercept
        if (rules := self.rules).max_size > PRIOR.readable_size:
            beyond = np.maximum(
                rules.sizes(models) - rules.in_ridge_term(models) - PRIOR.readable_size, 0
            )
            costs[:, AS_APPROXIMATION] -= PRIOR.rebate * self._node * beyond
            costs[:, READING] += PRIOR.lengthy * rules.pays_for_length * beyond
        return costs

    def priced(self, terms: Trees) -> Priced:
        rules = self.rules
        costs = np.empty((len(terms), N_COSTS))
        owners, holders = np.empty((2, len(terms.codes)), np.int64)
        stack = np.empty((terms.sizes.max(initial=0) + 1, 7))
        # Known units leave no coincidence to guess at.
        prices = self._prices, PRIOR.coincidence * (rules.units is None)
        columns = rules.box, rules.origins, self._n_values
        price_terms(
            terms.codes,
            terms.consts,
            terms.offsets,
            *prices,
            *columns,
            stack,
            costs,
            owners,
            holders,
        )
        if rules.units is not None:
            rules.units.charge(terms, costs, owners, holders)
        return Priced(costs, owners, holders)

    def owners(self, terms: Trees, thaw: bool = False) -> np.ndarray:
        """``thaw`` counts the simple numbers as fitted too."""
        owners = self.priced(terms).owners
        if thaw:
            simple = ((owners < 0) & (terms.codes == op.CONST)).nonzero()[0]
            owners[simple] = simple
        return owners

    def numbered(self, formula: Tree) -> np.ndarray:
        """Number the fitted numbers from 0, by node. Simple ones, and other nodes, get -1."""
        return renumbered(self.owners(Trees.pack([formula])))

    def parameters(self, formula: Tree) -> np.ndarray:
        """By node, a key for each parameter of a whole formula, or -1.

        They are those that the score counts: the weights of the sum, and what ``is_parameter``
        says of its terms. An exponent that was rounded to a fraction has become part of the form.
        """
        codes, consts = formula
        _, owners, keys = self.priced(Trees.pack([formula]))
        is_linked = formula.size > 1 and codes[-1] == self.rules.link
        weights = np.array(weights_in(formula.between(0, formula.size - is_linked)), np.intp)
        # Simple weights are equal only by chance.
        keys[weights] = np.where(owners[weights] < 0, weights, keys[weights])
        is_fraction = np.isclose(6 * consts, np.rint(6 * consts), rtol=1e-13, atol=0)
        return np.where(np.append(codes[1:] == op.POW, False) & is_fraction, -1, keys)

    @cached_property
    def _for_joining(self) -> np.ndarray:
        as_approximation = TERM_NODES * self._node if self.rules.allows_approximations else np.inf
        return np.array([PRIOR.term, as_approximation, 1, 1, 0, 0])

    @cached_property
    def _for_intercept(self) -> np.ndarray:
        units = self.rules.units
        return np.array([PRIOR.constant, 0, 1, 1, units is not None and units.has_dimension, 0])

    @cached_property
    def _n_values(self) -> np.ndarray:
        rules = self.rules
        return np.full(len(rules.box), np.inf) if rules.n_values is None else rules.n_values

    @cached_property
    def _node(self) -> float:
        return PRIOR.node * np.log(max(self.rules.n_rows, PRIOR.few_rows))

    @cached_property
    def _prices(self) -> np.ndarray:
        rules = self.rules
        choice = np.log(len(rules.features)) + rules.choice_prices
        operators = op.by_code("price", PRIOR.constant)
        prices = np.full((len(operators) + 1 + len(choice), 2), self._node)
        prices[:, AS_LAW] = [*operators, PRIOR.primitive, *PRIOR.feature + choice]
        prices[-len(choice) :, AS_APPROXIMATION] += choice / 2
        prices[[op.CONST, op.LT, op.GT, op.ASIN], AS_APPROXIMATION] += PRIOR.picked
        prices[[op.SIN, op.COS], AS_APPROXIMATION] += 2 * PRIOR.picked
        if rules.ridge is not None:
            prices[-1] = rules.ridge.prices
        return prices
