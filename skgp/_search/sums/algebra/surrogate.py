"""The structure of a law, read from a polynomial that fits it closely.

The target, or its logarithm, is taken for a linear part plus a smooth function of a few columns.
A feature that needs no column is a plain summand or power. Two columns along which the function
has proportional derivatives are one, and groups that need no joint terms are separate pieces. The
tests are those of Udrescu and Tegmark's *AI Feynman*, with a polynomial for their network.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from heapq import heappop, heappush, nsmallest
from itertools import combinations
from math import prod
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.linalg import lapack

from .... import _operators as op
from ...._engine.trees import Tree
from .building import call

_MAX_TERMS = 90
_MAX_DEGREE = 14
# What chance may change in the mean logarithm of the errors, times the root of the rows.
_CHANCE = 1.0
# A merger is tried if it leaves less than this share of the derivatives.
_UNALIGNED = 0.5
_N_MERGERS = 3
_NEAR_ONE = 0.1
_RATIOS = np.array([1, 2, 3, 4, 1 / 2, 1 / 3, 1 / 4, 3 / 2, 2 / 3])


@dataclass(frozen=True, eq=False)
class Column:
    tree: Tree
    values: np.ndarray
    # Of each feature, if it is a product of powers; or else zeros.
    exponents: np.ndarray

    @cached_property
    def polynomials(self) -> np.ndarray:
        """Chebyshev's, of each degree."""
        return self._polynomials(self.values)

    @cached_property
    def derivatives(self) -> np.ndarray:
        """Of those, by the logarithm of the values."""
        return (self._polynomials(self.values * (1 + 1e-7)) - self.polynomials) / 1e-7

    def _polynomials(self, values: np.ndarray) -> np.ndarray:
        low, high = np.sort(self._evened(self.values))[[0, -1]]
        return chebvander(2 * (self._evened(values) - low) / (high - low) - 1, _MAX_DEGREE)

    def _evened(self, values: np.ndarray) -> np.ndarray:
        """On the scale that spreads the values most evenly, with the tails drawn in."""
        scales = [(self.values, values)]
        if self.values.min() > 0 or self.values.max() < 0:
            scales.append((np.log(np.abs(self.values)), np.log(np.abs(values))))
        known, values = min(scales, key=lambda pair: _skew(pair[0]))
        centred = (values - np.median(known)) / (np.abs(known - np.median(known)).mean() or 1.0)
        return centred / np.hypot(centred, 3.0)


class Fit(NamedTuple):
    groups: Sequence[Sequence[Column]]
    # The mean logarithm of the errors with each row left out, which a few wild rows do not sway.
    error: float
    residuals: np.ndarray
    linear_weights: np.ndarray
    # For each group, its polynomial's terms and their weights.
    polynomials: list[tuple["_Basis", np.ndarray]]

    @property
    def parts(self) -> list[np.ndarray]:
        """What each group adds to the fit."""
        return [basis.values @ weights for basis, weights in self.polynomials]

    @property
    def columns(self) -> list[Column]:
        return [column for group in self.groups for column in group]


class Surrogate:
    """If it ``is_logarithmic``, it fits ``log|y|``, and its linear part is in ``log|X|``."""

    def __init__(
        self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, is_logarithmic: bool
    ) -> None:
        self.is_logarithmic = is_logarithmic
        self.linear = self.scaled(X) - self.scaled(X).mean(axis=0)
        self.target = self.scaled(y) - self.scaled(y).mean()
        weights = weights * y**2 if is_logarithmic else weights
        self.roots = np.sqrt(weights / weights.max())
        self.chance = _CHANCE / len(y) ** 0.5
        self.n_terms = min(_MAX_TERMS, len(y) // 3)
        self.n_operations = 0.0
        self.n_fits = 0

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.abs(values)) if self.is_logarithmic else values

    def reduced(self, fit: Fit) -> Fit:
        """The simplest fit that is as close, of those with columns dropped or merged in turn."""
        best = fit
        while columns := fit.columns:
            fewer = [[other for other in columns if other is not column] for column in columns]
            mergers = nsmallest(_N_MERGERS, _mergers(fit, self.is_logarithmic), key=itemgetter(0))
            fits = (self.fit([each]) for each in [*fewer, *(merged for _, merged in mergers)])
            fit = min(fits, key=lambda each: each.error)
            if fit.error < best.error + self.chance:
                best = fit
            elif fit.error > best.error + 4 * self.chance:
                break
        return best

    def separated(self, fit: Fit) -> Fit:
        """With columns split off, for as long as the fit does as well without joint terms."""
        while len(fit.groups[0]) > 1:
            joint, *apart = fit.groups
            chosen = (
                c for n in (1, 2) if n < len(joint) for c in combinations(range(len(joint)), n)
            )
            splits = [
                (
                    [column for j, column in enumerate(joint) if j not in places],
                    [joint[j] for j in places],
                )
                for places in chosen
            ]
            best = min((self.fit([*split, *apart]) for split in splits), key=lambda f: f.error)
            if not best.error < fit.error + self.chance:
                break
            fit = best
        return fit

    def fit(self, groups: Sequence[Sequence[Column]]) -> Fit:
        """By least squares, once more with little weight on the rows that it has missed."""
        n = len(self.target)
        blocks = [_Basis(group, self.n_terms // len(groups), n) for group in groups]
        design = np.column_stack([np.ones(n), self.linear, *(block.values for block in blocks)])
        roots = self.roots
        for _ in range(2):
            weighted = design * roots[:, None]
            norms = np.linalg.norm(weighted, axis=0) + 1e-300
            weighted /= norms
            triangle = lapack.dpotrf(weighted.T @ weighted + 1e-13 * np.eye(len(norms)))[0]
            inverse = lapack.dtrtri(triangle)[0]
            axes = weighted @ inverse
            weights = inverse @ (self.target * roots @ axes) / norms
            residuals = (self.target - design @ weights) * self.roots
            residuals /= np.maximum(1 - np.einsum("rk,rk->r", axes, axes), 1e-3)
            typical = np.median(np.abs(residuals)) + 1e-7 * np.std(self.target * self.roots)
            roots = self.roots / np.hypot(1, residuals / (4 * typical))
        self.n_fits += 1
        self.n_operations += 4 * design.size * len(norms)
        error = np.nan_to_num(np.log(np.hypot(residuals, typical)).mean(), nan=np.inf)
        ends = np.cumsum([1, self.linear.shape[1], *(block.values.shape[1] for block in blocks)])
        _, linear_weights, *each = np.split(weights, ends[:-1])
        polynomials = list(zip(blocks, each, strict=True))
        return Fit(groups, float(error), residuals, linear_weights, polynomials)


class _Basis:
    """Products of the columns' polynomials."""

    def __init__(self, columns: Sequence[Column], n_terms: int, n_rows: int) -> None:
        self.columns = columns
        self.degrees = _hyperbolic_cross(len(columns), n_terms)
        self.values = np.ones((n_rows, len(self.degrees)))
        for column, degrees in zip(columns, self.degrees.T, strict=True):
            self.values *= column.polynomials[:, degrees]

    def derivatives(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """Of the polynomial with these weights, by the logarithm of each column."""
        for chosen in self.columns:
            factors = (
                (column.derivatives if column is chosen else column.polynomials)[:, degrees]
                for column, degrees in zip(self.columns, self.degrees.T, strict=True)
            )
            yield np.prod(list(factors), axis=0) @ weights


def _skew(values: np.ndarray) -> float:
    centred = values - values.mean()
    return float(abs(np.mean(centred**3)) / np.mean(centred**2) ** 1.5)


@cache
def _hyperbolic_cross(n_columns: int, n_terms: int) -> np.ndarray:
    """The degrees of the first terms after the constant, by the product of one more than each."""
    found = list[tuple[int, ...]]()
    pending = [(1, (0,) * n_columns)]
    while pending and len(found) <= n_terms:
        if (degrees := heappop(pending)[1]) in found:
            continue
        found.append(degrees)
        for j in (j for j in range(n_columns) if degrees[j] < _MAX_DEGREE):
            higher = (*degrees[:j], degrees[j] + 1, *degrees[j + 1 :])
            heappush(pending, (prod(degree + 1 for degree in higher), higher))
    return np.array(found[1:], np.intp).reshape(len(found) - 1, n_columns)


def _mergers(fit: Fit, is_logarithmic: bool) -> Iterator[tuple[float, list[Column]]]:
    """The columns with two made one, and the share of the derivatives that speaks against it."""
    ((basis, weights),) = fit.polynomials
    columns = fit.columns
    derivatives = list(basis.derivatives(weights))
    for i, j in combinations(range(len(columns)), 2):
        a = columns[i]
        b = columns[j]
        others = [column for column in columns if column not in (a, b)]
        by_log = np.array([derivatives[i], derivatives[j]])
        values = np.array([a.values, b.values])
        # The linear part can take over any multiple of these.
        idle = np.ones_like(values) if is_logarithmic else values
        # A function of a*b**k has derivatives by the logarithms as 1 to k.
        share, ratio = _alignment(by_log, idle)
        if share < _UNALIGNED:
            power = np.sign(ratio) * _RATIOS[np.abs(np.log(_RATIOS / abs(ratio))).argmin()]
            yield share, [*others, _product(a, b, Fraction(power).limit_denominator(4))]
        share, ratio = _alignment(by_log / values, idle / values)
        if share < _UNALIGNED:
            ratio = np.sign(ratio) if abs(np.log(abs(ratio))) < _NEAR_ONE else ratio
            tree = call(op.ADD, a.tree, call(op.MUL, ratio, b.tree))
            yield share, [*others, Column(tree, a.values + ratio * b.values, 0 * a.exponents)]


def _alignment(pair: np.ndarray, idle: np.ndarray) -> tuple[float, float]:
    """How far the second is from a multiple of the first, beside the idle; and that multiple."""
    if not np.isfinite([pair, idle]).all():
        return np.inf, 1.0
    # A polynomial's derivatives are wild at the edges, so large ones get less weight.
    sizes = np.linalg.norm(pair / (np.abs(pair).mean(axis=1, keepdims=True) + 1e-300), axis=0)
    roots = 1 / np.hypot(1, sizes / 2)
    basis = (idle * roots).T
    weighted = (pair * roots).T
    first, second = (weighted - basis @ np.linalg.lstsq(basis, weighted, rcond=1e-9)[0]).T
    ratio = float(np.median(second / first))
    share = np.median(np.abs(second - ratio * first)) / np.median(np.abs(second))
    return float(np.nan_to_num(share, nan=np.inf)), ratio


def _product(a: Column, b: Column, power: Fraction) -> Column:
    """``a*b**power``, raised to whole exponents."""
    first = _raised(a.tree, power.denominator)
    second = _raised(b.tree, abs(power.numerator))
    tree = call(op.MUL if power > 0 else op.DIV, first, second)
    values = a.values**power.denominator * b.values**power.numerator
    exponents = a.exponents * power.denominator + b.exponents * power.numerator
    return Column(tree, values, exponents * (a.exponents.any() and b.exponents.any()))


def _raised(tree: Tree, exponent: int) -> Tree:
    return tree if exponent == 1 else call(op.MUL, _raised(tree, exponent - 1), tree)
