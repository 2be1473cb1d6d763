"""Best-subset selection of reactions, on the normal equations of all the rates at once.

A reaction is a monomial that up to three rates gain or lose with one constant. The selection is
stepwise, with Miller's exchanges (Subset Selection in Regression), in an iterated local search.
"""

from dataclasses import dataclass
from itertools import combinations, permutations, product, takewhile
from typing import NamedTuple, Self

import numpy as np

# A reaction adds nothing if less than this share of its squared length is new.
_COLLINEAR = 1e-10
# The normal equations cannot show a smaller share of the total squares.
_ROUNDING = 1e-13
# Backward elimination is cubic in the columns.
_MAX_ELIMINATED = 400
_MAX_MOVES = 200
_N_NEIGHBOURS = 4
# With so much off the prices, a descent is nearly non-negative least squares, which is convex.
_DISCOUNT = 0.9


class WeakSystem(NamedTuple):
    """Whitened least squares. Its columns go by rate, and then by monomial."""

    gram: np.ndarray
    moments: np.ndarray
    total: float
    n_rows: int


class Reactions(NamedTuple):
    """A row for each. Its members are padded with a sign of 0."""

    monomials: np.ndarray
    rates: np.ndarray
    signs: np.ndarray
    # Whether it follows mass action: only the states in the monomial are used up.
    is_kinetic: np.ndarray

    @classmethod
    def of(cls, reactants: list[list[int]], is_allowed: np.ndarray, n_curves: int = 0) -> Self:
        """``reactants`` has each monomial's states, and ``is_allowed`` is by rate and monomial.

        The last ``n_curves`` are no monomials. Any two rates may share one of those.
        """
        rows: list[tuple[int, dict[int, int], bool]] = []
        for monomial, used in enumerate(reactants):
            rates = np.flatnonzero(is_allowed[:, monomial]).tolist()
            rows += [(monomial, {rate: 1}, True) for rate in rates]
            used = [rate for rate in used if rate in rates]
            losses = [*combinations(used, 1), *combinations(used, 2)]
            gains = [(), *combinations(rates, 1), *combinations(rates, 2)]
            for lost, gained in product(losses, gains):
                # Only a single reactant splits in two.
                if len(used) + len(gained) <= 3 and not {*lost} & {*gained}:
                    rows.append(
                        (monomial, dict.fromkeys(lost, -1) | dict.fromkeys(gained, 1), True)
                    )
            if monomial >= len(reactants) - n_curves:
                flows = [{lost: -1, gained: 1} for lost, gained in permutations(rates, 2)]
                listed = [members for other, members, _ in rows if other == monomial]
                rows += [(monomial, flow, True) for flow in flows if flow not in listed]
            rows += [(monomial, {rate: -1}, False) for rate in rates if rate not in used]
        members = np.array([[*row[1].items(), (0, 0), (0, 0)][:3] for row in rows])
        monomials = np.array([row[0] for row in rows])
        return cls(monomials, members[..., 0], members[..., 1], np.array([row[2] for row in rows]))


class Subset(NamedTuple):
    cost: float  # in nats, with the price
    price: float
    chosen: tuple[int, ...]
    weights: np.ndarray  # all positive, since the reactions have the signs


def _inverted(matrix: np.ndarray) -> np.ndarray:
    """Too few rows can leave it singular in spite of a ridge."""
    try:
        return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return np.linalg.pinv(matrix, hermitian=True)


def cost_of(subset: Subset) -> float:
    return subset.cost


@dataclass
class SubsetSearch:
    """Finds the subsets of least description length, and keeps all the good ones that it meets."""

    regression: WeakSystem
    reactions: Reactions
    # Of each reaction; and of each monomial, which is paid once.
    prices: np.ndarray
    monomial_prices: np.ndarray

    def __post_init__(self) -> None:
        gram, moments, total, _ = self.regression
        monomials, rates, signs, _ = self.reactions
        self.met: dict[tuple[int, ...], Subset] = {}
        self._columns = columns = rates * len(self.monomial_prices) + monomials[:, None]
        self._moments = (moments[columns] * signs).sum(axis=1)
        pairs = gram[columns[:, :, None], columns[:, None, :]]
        self._squares = np.einsum("ra,rab,rb->r", signs, pairs, signs)
        self._variance = max(1.0, _ROUNDING * total)

    def search(self, start: tuple[int, ...], pool: np.ndarray, rng: np.random.Generator) -> Subset:
        """Descend from the start, from nothing, and from two subsets that are too large.

        Then rebuild one rate after another.
        """
        products: dict[int, np.ndarray] = {}
        large = self._descended((), pool, products, discount=_DISCOUNT).chosen
        firsts = dict.fromkeys([start, (), large, self._eliminated(pool)])
        best = min((self._descended(first, pool, products) for first in firsts), key=cost_of)
        n_rates = self.reactions.rates.max() + 1
        n_idle = 0
        for rate in np.tile(rng.permutation(n_rates), 4):
            chosen = np.array(best.chosen, int)
            rates = np.where(self.reactions.signs[chosen], self.reactions.rates[chosen], -1)
            is_hit = (rates == rate).any(axis=1)
            barred = self._descended(tuple(chosen[~is_hit]), pool, products, chosen[is_hit])
            found = self._descended(barred.chosen, pool, products)
            n_idle = 0 if found.cost < best.cost - 1e-6 else n_idle + 1
            best = min(best, found, key=cost_of)
            if n_idle >= n_rates:
                break
        return best

    def leaders(self, margin: float) -> list[Subset]:
        """The best that it has met, and then those within so many nats of it.

        One that has all the terms of a better one is a poor rival, so those come last.
        """
        ranked = sorted(self.met.values(), key=cost_of)
        distinct: dict[frozenset[int], Subset] = {}
        others = []
        for subset in takewhile(lambda each: each.cost < ranked[0].cost + margin, ranked):
            at = np.array(subset.chosen, int)
            terms = frozenset(self._columns[at][self.reactions.signs[at] != 0].tolist())
            if any(better <= terms for better in distinct):
                others.append(subset)
            else:
                distinct[terms] = subset
        return [*distinct.values(), *others] or ranked[:1]

    def fitted(self, chosen: tuple[int, ...]) -> Subset:
        """Reactions whose weights would be negative are dropped, as in Lawson and Hanson's NNLS."""
        if (chosen := tuple(sorted(map(int, chosen)))) in self.met:
            return self.met[chosen]
        at = np.array(chosen, int)
        weights = self._inverse(at) @ self._moments[at]
        if (weights <= 0).any():
            worst = (weights * np.sqrt(self._squares[at])).argmin()
            return self.fitted(chosen[:worst] + chosen[worst + 1 :])
        price = self.prices[at].sum()
        price += self.monomial_prices[np.unique(self.reactions.monomials[at])].sum()
        # Beyond the size of the noise, the variance is that of the residuals.
        n = self.regression.n_rows
        ratio = self._mean_square(at, weights)
        deviance = n * (ratio if ratio < 1 else 1 + np.log(ratio))
        self.met[chosen] = Subset(deviance / 2 + price, price, chosen, weights)
        return self.met[chosen]

    def _eliminated(self, pool: np.ndarray) -> tuple[int, ...]:
        """Backward elimination from all the pool's single terms, which finds those that cancel."""
        singles = pool[self.reactions.signs[pool, 1] == 0]
        columns = np.unique(self._columns[singles, 0])
        if not 0 < len(columns) <= _MAX_ELIMINATED:
            return ()
        gram, moments, total, n_rows = self.regression
        scales = np.maximum(gram.diagonal()[columns], 1e-300) ** -0.5
        scaled = gram[np.ix_(columns, columns)] * scales * scales[:, None]
        inverse = _inverted(scaled + _ROUNDING * np.eye(len(columns)))
        weights = inverse @ (moments[columns] * scales)
        left = total - weights @ (moments[columns] * scales)
        while len(columns):
            losses = weights**2 / np.abs(inverse.diagonal())
            worst = losses.argmin()
            if losses[worst] > 2 * self.prices[singles[0]] * max(self._variance, left / n_rows):
                break
            left += losses[worst]
            is_kept = np.arange(len(columns)) != worst
            pivot = inverse[is_kept, worst] / inverse[worst, worst]
            weights = weights[is_kept] - pivot * weights[worst]
            inverse = inverse[is_kept][:, is_kept] - np.outer(pivot, inverse[worst, is_kept])
            columns = columns[is_kept]
        signs = np.zeros(len(moments))
        signs[columns] = np.sign(weights)
        return tuple(singles[signs[self._columns[singles, 0]] == self.reactions.signs[singles, 0]])

    def _mean_square(self, at: np.ndarray, weights: np.ndarray) -> float:
        left = self.regression.total - weights @ self._moments[at]
        return max(float(left), 0.0) / self._variance / self.regression.n_rows

    def _inverse(self, at: np.ndarray) -> np.ndarray:
        columns = self._columns[at]
        signs = self.reactions.signs[at]
        pairs = self.regression.gram[columns[:, :, None, None], columns]
        gram = np.einsum("ia,iajb,jb->ij", signs, pairs, signs)
        scales = np.maximum(gram.diagonal(), 1e-300) ** -0.5
        scaled = gram * scales * scales[:, None] + 1e-14 * np.eye(len(at))
        return _inverted(scaled) * scales * scales[:, None]

    def _descended(
        self,
        start: tuple[int, ...],
        pool: np.ndarray,
        products: dict[int, np.ndarray],
        barred: np.ndarray | tuple[()] = (),
        discount: float = 0.0,
    ) -> Subset:
        def cost(subset: Subset) -> float:
            return subset.cost - discount * subset.price

        best = self.fitted(start)
        is_barred = np.isin(pool, barred)
        for _ in range(_MAX_MOVES):
            options = map(self.fitted, self._moves(best, pool, products, is_barred, 1 - discount))
            found = next((option for option in options if cost(option) < cost(best) - 1e-6), None)
            if found is None:
                break
            best = found
        return best

    def _moves(
        self,
        subset: Subset,
        pool: np.ndarray,
        products: dict[int, np.ndarray],
        is_barred: np.ndarray,
        share: float,
    ) -> list[tuple[int, ...]]:
        """The best few ways to add a reaction of the pool, drop one, or both.

        ``products`` keeps those of a reaction's column with the pool's. Prices count at ``share``.
        """
        at = np.array(subset.chosen, int)
        signs = self.reactions.signs
        for j in set(subset.chosen) - set(products):
            column = signs[j] @ self.regression.gram[self._columns[j]]
            products[j] = (column[self._columns[pool]] * signs[pool]).sum(axis=1)
        cross = np.reshape([products[j] for j in subset.chosen], (len(at), len(pool)))
        inverse = self._inverse(at)
        overlaps = inverse @ cross
        # By what is dropped, which last is nothing: each new column's moment and squared length.
        pivots = np.sqrt(np.abs(inverse.diagonal()))
        scores = np.append(subset.weights / pivots, 0.0)
        freed = np.vstack([overlaps / pivots[:, None], np.zeros(len(pool))])
        moments = self._moments[pool] - subset.weights @ cross + scores[:, None] * freed
        squares = self._squares[pool] - np.einsum("jp,jp->p", cross, overlaps) + freed**2
        is_new = (squares > _COLLINEAR * self._squares[pool]) & (moments > 0) & ~is_barred
        is_new[:, np.isin(pool, at)] = False
        twice = 2 * share * self._variance * max(1.0, self._mean_square(at, subset.weights))

        monomials = self.reactions.monomials
        uses = np.bincount(monomials[at], minlength=len(self.monomial_prices))
        saved = self.monomial_prices[monomials[at]] * (uses[monomials[at]] == 1)
        drops = scores**2 / twice - np.append(self.prices[at] + saved, 0.0)
        prices = self.prices[pool] + (self.monomial_prices * (uses == 0))[monomials[pool]]
        changes = np.where(is_new, prices - moments**2 / squares / twice, np.inf)
        changes[:-1] += saved[:, None] * (monomials[at, None] == monomials[pool])
        added = changes.argmin(axis=1)
        both = np.append(drops + changes[np.arange(len(drops)), added], drops[:-1])
        moves = []
        for move in np.argsort(both)[: min(_N_NEIGHBOURS, np.isfinite(both).sum())]:
            drop = move % len(drops)
            kept = subset.chosen[:drop] + subset.chosen[drop + 1 :]
            moves.append((*kept, pool[added[drop]]) if move < len(drops) else kept)
        return moves
