"""Sparse relations ``P(x) - t*Q(x) = 0`` between a target and monomials, by linear algebra.

The residual of that equation is Q times the error of ``P/Q``, so the rows are reweighted by the
last Q (Sanathanan and Koerner, "Transfer Function Synthesis as a Ratio of Two Complex
Polynomials"). No coefficient is fixed at 1, since any may be 0. The mean of Q over the last Q is,
as in Gustavsen's "Improving the Pole Relocating Properties of Vector Fitting".
"""

from functools import cached_property, lru_cache
from itertools import combinations, combinations_with_replacement, islice, product
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

# A share of the target's mean square, below which only rounding is left.
EXACT = 1e-22
# The least squared sine between a new column and those that are there.
INDEPENDENT = 1e-13
# Where the terms of Q cancel beyond this share, a row gains no more weight.
_CANCELLING = 0.03
_MAX_DEGREE = 12
# A column is a combination of the earlier ones if it is this much closer to them than they are.
_CLIFF = 1e-4
# A term must lower the chi-squared by about this much; and so many in a row may fail to.
PRICE = 12.0
_PATIENCE = 5
# A fit that leaves this share of the variance shows no sign of a law, and gets less patience.
HOPELESS = 0.2
_LESS_PATIENCE = 2
# A neighbour's gain is discounted at this rate by the squares of its exponents.
_PLAINNESS = 0.06


def triangle_of(columns: np.ndarray) -> np.ndarray:
    """R of the QR decomposition."""
    return np.asarray(np.linalg.qr(columns, mode="r"))


class Relation(NamedTuple):
    """A row of exponents for each term, and whether it is one of Q."""

    exponents: np.ndarray
    is_below: np.ndarray
    coefficients: np.ndarray
    # The mean square of the error of P/Q, as a share of the target's.
    error: float


class _Solved(NamedTuple):
    relation: Relation
    # The rows' factors in this fit, and in the next.
    roots: np.ndarray
    next_roots: np.ndarray
    # An orthonormal basis of its columns, and the constraint in that basis.
    basis: np.ndarray
    constraint: np.ndarray
    # For each term, about the factor on the error without it.
    needs: np.ndarray


class Relations:
    """``values`` has a column for each variable, of about the size of 1.

    Exponents are whole, or halves if ``takes_roots``.
    """

    def __init__(
        self, values: np.ndarray, target: np.ndarray, weights: np.ndarray, takes_roots: bool = False
    ) -> None:
        self.values = values
        self.takes_roots = takes_roots
        self.target = target
        self.roots = np.sqrt(weights / (weights @ target**2))
        # The multiply-adds so far, and the fits.
        self.n_operations = 0.0
        self.n_fits = 0

    def dense(self, degree_above: int, degree_below: int) -> tuple[np.ndarray, np.ndarray]:
        """All the monomials up to these degrees."""
        graded = self._graded
        above = graded[graded.sum(axis=1) <= degree_above]
        below = graded[graded.sum(axis=1) <= degree_below]
        return np.vstack([above, below]), np.arange(len(above) + len(below)) >= len(above)

    def exact(self, allows_ratios: bool) -> list[Relation]:
        """The polynomial, or else the ratio, of the least degree that fits to rounding, if any."""
        n = len(self._graded)
        places = np.append(0, np.arange(n))
        found = self._first_dependence(places, np.arange(n + 1) == 0)
        if found or not allows_ratios:
            return found
        places = np.arange(min(n, 3 * len(self.target) // 8)).repeat(2)
        return self._first_dependence(places, np.arange(len(places)) % 2 == 1)

    def _first_dependence(self, places: np.ndarray, is_below: np.ndarray) -> list[Relation]:
        """The first column that depends on the earlier ones gives a relation in its lowest terms.

        A Padé approximant shows no such cliff: it closes in by steps.
        """
        exponents = self._graded[places]
        columns = self._monomials(exponents) * np.where(is_below, -self.target[:, None], 1.0)
        # Exact rows take any weights, and these keep the most digits.
        for axis in 0, 1, 0, 1, 0:
            columns /= np.linalg.norm(columns, axis=axis, keepdims=True)
        triangle = triangle_of(columns)
        self.n_operations += 2 * columns.size * len(places)
        sines = np.abs(triangle.diagonal())
        cliffs = (sines[1:] < _CLIFF * np.minimum.accumulate(sines)[:-1]) & (sines[1:] ** 2 < EXACT)
        if not cliffs.any():
            return []
        last = cliffs.argmax() + 1
        shares = np.append(np.linalg.solve(triangle[:last, :last], triangle[:last, last]), 1.0)
        kept = np.flatnonzero(np.abs(shares) > 1e3 * sines[last] / sines[:last].min())
        solved = self._settled(exponents[kept], is_below[kept])
        if solved is None or not solved.relation.error < EXACT:
            return []
        return [self._pruned(solved, {}).relation]

    def stepwise(
        self, exponents: np.ndarray, is_below: np.ndarray, most: int, allows_ratios: bool
    ) -> list[Relation]:
        """From these terms, add the best neighbour of any term, and drop what that makes idle.

        It is Pudil's floating search. Returns the two likeliest relations; or none if the error is
        still falling at ``most`` terms, or has crept down to rounding, as an approximation's does.
        """
        by_size = dict[int, Relation]()
        solved = self._settled(exponents, is_below)
        variance = 1 - (self.roots**2 @ self.target) ** 2 / (self.roots @ self.roots)
        least = np.inf
        n_idle = 0
        for _ in range(2 * most):
            if solved is None:
                break
            solved = self._pruned(solved, by_size)
            relation = solved.relation
            size = len(relation.is_below)
            if relation.error < EXACT:
                fewer = min((by_size[n].error for n in by_size if n < size), default=1.0)
                return [relation] if relation.error < _CLIFF**2 * fewer else []
            length = min(map(self._length, by_size.values()))
            n_idle = 0 if length < least - 1 else n_idle + 1
            least = length
            patience = _PATIENCE if relation.error < HOPELESS * variance else _LESS_PATIENCE
            if n_idle >= patience or (n_idle and size >= most):
                break
            if size >= most:
                return []
            solved = self._grown(solved, allows_ratios)
        return sorted(by_size.values(), key=self._length)[:2]

    def _length(self, relation: Relation) -> float:
        misfit = len(self.target) * np.log(max(relation.error, EXACT))
        return float(misfit + PRICE * len(relation.is_below))

    def _pruned(self, solved: _Solved, by_size: dict[int, Relation]) -> _Solved:
        """Drop terms for as long as that gives the best relation of its size so far."""
        while True:
            relation = solved.relation
            size = len(relation.is_below)
            if size not in by_size or relation.error < by_size[size].error:
                by_size[size] = relation
            n_below = relation.is_below.sum()
            is_alone = np.where(relation.is_below, n_below, size - n_below) == 1
            if is_alone.all():
                return solved
            kept = np.arange(size) != np.where(is_alone, np.inf, solved.needs).argmin()
            fewer = self._solved(
                relation.exponents[kept], relation.is_below[kept], solved.next_roots
            )
            if fewer is None:
                return solved
            if size - 1 in by_size:
                is_better = fewer.relation.error < max(0.99 * by_size[size - 1].error, EXACT)
            else:
                is_better = self._length(fewer.relation) < self._length(relation)
            if not is_better:
                return solved
            solved = fewer

    def _grown(self, solved: _Solved, allows_ratios: bool) -> _Solved | None:
        """With the neighbour that lowers the residual most."""
        exponents, is_below, *_ = solved.relation
        moves, factors = self._moves
        bases = np.array(list(dict.fromkeys(map(tuple, [0 * exponents[0], *exponents]))))
        n_sides = 1 + allows_ratios
        above = self._monomials(bases).T * solved.roots
        columns = np.vstack([above, -above * self.target][:n_sides])
        # A candidate is a column times a factor, so all their inner products are one product.
        against = np.column_stack([solved.basis, self._normal(solved.roots)]).T
        products = (against[None] * columns[:, None]).reshape(-1, len(factors)) @ factors
        products = products.reshape(len(columns), len(against), -1)
        self.n_operations += products.size * len(factors)
        squares = columns**2 @ factors**2
        apart = squares - np.einsum("bkm,bkm->bm", products[:, :-1], products[:, :-1])
        pulls = -solved.constraint @ products[:, :-1]
        pulls[len(bases) :] += products[len(bases) :, -1]
        reached = bases[:, None] + moves
        is_sound = ((reached >= 0) | ~self._has_zeros).all(axis=2)
        # Of neighbours that gain alike, the plainer.
        favour = is_sound * np.exp(-_PLAINNESS * (reached**2 + (reached < 0)).sum(axis=2))
        # The term that completes an exact relation lies in the span of the others.
        gains = pulls**2 / np.maximum(apart, INDEPENDENT * squares) * np.tile(favour, (n_sides, 1))
        gains = np.nan_to_num(gains, posinf=0.0)
        row, move = divmod(int(gains.argmax()), len(moves))
        if not gains[row, move] > 0:
            return None
        exponents = np.vstack([exponents, reached[row % len(bases), move]])
        return self._settled(
            exponents, np.append(is_below, row >= len(bases)), solved.next_roots, 2
        )

    def _settled(
        self,
        exponents: np.ndarray,
        is_below: np.ndarray,
        roots: np.ndarray | None = None,
        n_rounds: int = 3,
    ) -> _Solved | None:
        solved = self._solved(exponents, is_below, self.roots if roots is None else roots)
        for _ in range(n_rounds - 1):
            if solved is None or np.allclose(solved.roots, solved.next_roots, atol=0):
                break
            solved = self._solved(exponents, is_below, solved.next_roots)
        return solved

    def _normal(self, roots: np.ndarray) -> np.ndarray:
        """The constraint is that the columns of Q, with their coefficients, have 1 along this."""
        return -self.target * self.roots

    def _solved(
        self, exponents: np.ndarray, is_below: np.ndarray, roots: np.ndarray
    ) -> _Solved | None:
        """The least ``|A c|`` with ``g.c = 1``. With ``A = QR``, it is along ``R^-1 R^-T g``."""
        self.n_fits += 1
        if is_below.all() or not is_below.any() or len(is_below) >= len(roots):
            return None
        monomials = self._monomials(exponents)
        columns = monomials * roots[:, None]
        columns[:, is_below] *= -self.target[:, None]
        norms = np.sqrt(np.einsum("rk,rk->k", columns, columns))
        columns /= norms
        packed, reflectors = lapack.dgeqrf(columns)[:2]
        inverse, failed = lapack.dtrtri(packed[: len(norms)] + 1e-300 * np.eye(len(norms)))
        inverse = np.triu(inverse)
        constraint = (self._normal(roots) @ columns * is_below) @ inverse
        shares = inverse @ constraint
        strength = constraint @ constraint
        coefficients = shares / norms / strength
        below = monomials @ (coefficients * is_below)
        errors = (monomials @ (coefficients * ~is_below) / below - self.target) * self.roots
        error = float(errors @ errors)
        if failed or not np.isfinite(error):
            return None
        left = strength - shares**2 / np.einsum("jk,jk->j", inverse, inverse)
        # In an exact relation that difference is rounding, and an idle term has no share.
        needs = np.abs(shares) if error < EXACT else strength / np.maximum(left, 1e-16 * strength)
        bulk = np.abs(monomials) @ np.abs(coefficients * is_below)
        next_roots = self.roots / np.copysign(np.maximum(np.abs(below), _CANCELLING * bulk), below)
        relation = Relation(exponents, is_below, coefficients, error)
        basis = lapack.dorgqr(packed, reflectors)[0]
        return _Solved(relation, roots, next_roots, basis, constraint, needs)

    def _monomials(self, exponents: np.ndarray) -> np.ndarray:
        sizes = np.exp(self._logs @ exponents.T)
        if not self._are_negative.any():
            return sizes
        return sizes * (1 - 2 * (self._are_negative @ exponents.T % 2))

    @cached_property
    def _logs(self) -> np.ndarray:
        return np.log(np.maximum(np.abs(self.values), 1e-20))

    @cached_property
    def _are_negative(self) -> np.ndarray:
        return (self.values < 0).astype(float)

    @cached_property
    def _has_zeros(self) -> np.ndarray:
        return (self.values == 0).any(axis=0)

    @cached_property
    def _moves(self) -> tuple[np.ndarray, np.ndarray]:
        """The steps from a monomial to its neighbours, and the factors that they are."""
        units = np.eye(self.values.shape[1])
        rooted = units[~self._are_negative.any(axis=0) & self.takes_roots]
        pairs = [a + sign * b for (a, b), sign in product(combinations(units, 2), (1, -1))]
        steps = np.vstack([units, 2 * units, 3 * units, rooted / 2, *pairs])
        moves = np.vstack([0 * units[0], steps, -steps])
        return moves, self._monomials(moves)

    @property
    def _graded(self) -> np.ndarray:
        """As many monomials as the rows can fix."""
        return _graded(self.values.shape[1], 3 * len(self.target) // 4)


@lru_cache
def _graded(n_variables: int, n: int) -> np.ndarray:
    """The exponents of the first monomials, by rising degree."""
    variables = range(n_variables)
    degrees = range(_MAX_DEGREE + 1)
    products = (each for d in degrees for each in combinations_with_replacement(variables, d))
    return np.array([[each.count(j) for j in variables] for each in islice(products, n)], float)
