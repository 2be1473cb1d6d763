"""The last fit of a formula's lookups.

In the search a lookup is a fixed column: the labels' offsets in a quick additive fit. A formula is
linear in each of its lookups, so backfitting gives them the values that suit it (Hastie and
Tibshirani, *Generalized Additive Models*). The formula's weights are fitted in the same passes.
"""

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import compress
from typing import Self

import numpy as np

from .... import _operators as op
from ...._engine.rows import Rows
from ...._engine.trees import Tree, Trees
from ...._losses import Loss
from ....expression._categories import lookup
from ..constraints.rules import Rules
from ..models import Skeleton, added, factors_of, linked, multiplied, summands_of
from ..report.finding import Finding
from ..report.finishing import Finisher
from ..report.rounding import shortened
from .pooling import pooled

_PASSES = 6
# So many tests of one category read better as a lookup.
_MANY_TESTS = 3
# Without a fit, a number keeps so much of its size.
_PRECISION = 1e-3


@dataclass
class _Lookup:
    # The category's column, and each row's label or -1.
    column: int
    labels: np.ndarray
    # By label, and last the typical value.
    values: np.ndarray
    error: float = 0.0

    @classmethod
    def of(cls, column: int, rules: Rules, rows: Rows) -> Self:
        """From one of the search's lookups or tests."""
        assert rules.sources is not None
        category = int(rules.sources[column])
        labels = rows.X[:, category].astype(np.intp)
        values = np.zeros(rules.labelled[category] + 1)
        values[labels] = rows.X[:, column]
        return cls(category, labels, values)

    @property
    def by_row(self) -> np.ndarray:
        return self.values[self.labels]


@dataclass
class _Summand:
    """The product of them all."""

    weight: float = 1.0
    factors: list[Tree] = field(default_factory=list)
    lookups: list[_Lookup] = field(default_factory=list)
    error: float = 0.0

    @property
    def shape(self) -> Tree:
        return multiplied(self.factors)


def without_lookups(skeleton: Skeleton, rules: Rules) -> Skeleton:
    """The other factors of its terms."""
    shapes = {}
    has_intercept = skeleton.has_intercept
    for term in skeleton.terms:
        factors = [term]
        if rules.has_lookups(term):
            factors = [factor for factor in factors_of(term) if not rules.has_lookups(factor)]
        shape = multiplied(factors)
        if shape.codes.min() < 0:
            shapes[shape.codes.tobytes(), shape.consts.tobytes()] = shape
        else:
            has_intercept = True
    return Skeleton(list(shapes.values()), has_intercept)


def with_lookups_fitted(finding: Finding, finisher: Finisher, refits: bool = True) -> Finding:
    """With its lookups written out, and their weights taken in."""
    rules = finisher.problem.rules
    tree = finding.tree
    if rules.sources is None or tree.size == 1:
        return finding
    total = tree.between(0, tree.size - (rules.link is not None))
    summands = [_summand_of(each, rules, finisher.training) for each in summands_of(total)]
    if not finding.is_concise:
        summands = _gathered(summands, rules, finisher.training)
    if not any(summand.lookups for summand in summands):
        return finding
    summands = _merged(summands)
    loss = finisher.problem.likelihood.objective.loss
    if refits and not loss.is_opaque:
        rows = finisher.weighted_rows(tree, finding.noise)
        shapes = Trees.pack([summand.shape for summand in summands])
        outputs = finisher.problem.engine.unguarded.outputs(shapes, rows)
        _backfit(summands, outputs, rows, loss, keeps_shapes=rules.directions is not None)
    return _written(finding, summands, finisher)


def _summand_of(tree: Tree, rules: Rules, rows: Rows) -> _Summand:
    summand = _Summand()
    for factor in factors_of(tree):
        first = factor.codes[0]
        root = factor.codes[-1]
        if root == op.CONST:
            summand.weight *= factor.consts[0]
        elif first < 0 and rules.are_lookups[~first]:
            new = _Lookup.of(~first, rules, rows)
            new.values += (
                factor.consts[1] * (-1 if root == op.SUB else 1) if factor.size > 1 else 0.0
            )
            if alike := [each for each in summand.lookups if each.column == new.column]:
                alike[0].values *= new.values
            else:
                summand.lookups.append(new)
        else:
            summand.factors.append(factor)
    return summand


def _gathered(summands: list[_Summand], rules: Rules, rows: Rows) -> list[_Summand]:
    """Summands that differ only in their test of one category are a lookup in disguise."""
    assert rules.sources is not None
    groups: dict[object, list[tuple[_Summand, _Summand]]] = {}
    for place, summand in enumerate(summands):
        are_tests = [
            f.size == 1 and f.codes[0] < 0 and rules.sources[~f.codes[0]] >= 0
            for f in summand.factors
        ]
        tests = [_Lookup.of(~f.codes[0], rules, rows) for f in compress(summand.factors, are_tests)]
        others = [f for f, is_test in zip(summand.factors, are_tests, strict=True) if not is_test]
        read = _Summand(summand.weight, others, summand.lookups + tests)
        key: object = place
        if len(read.lookups) == 1:
            key = read.lookups[0].column, read.shape.codes.tobytes(), read.shape.consts.tobytes()
        groups.setdefault(key, []).append((summand, read))
    gathered = []
    for group in groups.values():
        has_lookup = any(summand.lookups for summand, _ in group)
        if len(group) < _MANY_TESTS - has_lookup:
            gathered += [summand for summand, _ in group]
            continue
        values = np.sum([read.weight * read.lookups[0].values for _, read in group], axis=0)
        values[-1] = values[:-1].mean()
        first = group[0][1]
        gathered.append(_Summand(1.0, first.factors, [replace(first.lookups[0], values=values)]))
    return gathered


def _merged(summands: list[_Summand]) -> list[_Summand]:
    """A lookup takes in its weight, and a summand that is its other factors alone."""
    plain = [summand for summand in summands if not summand.lookups]
    with_lookups = [summand for summand in summands if summand.lookups]
    for summand in with_lookups:
        first, *others = summand.lookups
        # The others are relative to their typical label.
        for other in others:
            typical = other.values[-1] if (other.values * other.values[-1] > 0).all() else 1.0
            other.values /= typical
            summand.weight *= typical
        first.values *= summand.weight
        summand.weight = 1.0
        if not others and (alike := [s for s in plain if s.shape.equals(summand.shape)]):
            first.values += alike[0].weight
            plain = [other for other in plain if other is not alike[0]]
    return plain + with_lookups


def _backfit(
    summands: list[_Summand], shapes: np.ndarray, rows: Rows, loss: Loss, keeps_shapes: bool
) -> None:
    """Under a constraint on its shape, only what the formula adds to all of it may change."""

    def values_of(place: int, without: _Lookup | None = None) -> np.ndarray:
        others = (each.by_row for each in summands[place].lookups if each is not without)
        return reduce(np.multiply, others, summands[place].weight * shapes[place] / rows.unit)

    parts = np.array([values_of(place) for place in range(len(summands))])
    free = [place for place, s in enumerate(summands) if not (keeps_shapes and s.factors)]
    plain = [place for place in free if not summands[place].lookups]
    for passes_left in reversed(range(_PASSES)):
        sums = parts.sum(axis=0)
        weights, target = loss.working(rows.y, sums * rows.unit, rows.weights * len(rows))
        residuals = target / rows.unit - sums
        noise = weights @ residuals**2 / len(rows)
        # The weights, with a level for each first lookup, at once: in turns they would only creep.
        lookups = [(place, each) for place in free for each in summands[place].lookups]
        levels = [(place, each) for place in free for each in summands[place].lookups[:1]]
        columns = np.array([*parts[plain], *(values_of(*level) for level in levels)])
        steps, errors = _least_squares(columns, weights, residuals)
        for place, step, error in zip(plain, steps, errors * np.sqrt(noise), strict=False):
            summand = summands[place]
            summand.error = abs(summand.weight * error)
            summand.weight *= 1 + step
            # The lookups make up for the rounding.
            if passes_left < 2:
                summand.weight = _short(summand.weight, summand.error)
        for (_, each), step in zip(levels, steps[len(plain) :], strict=True):
            each.values += step
        for place in free:
            residuals += parts[place]
            parts[place] = values_of(place)
            residuals -= parts[place]
        for place, each in lookups:
            derivative = values_of(place, each)
            typical = each.values[-1]
            residuals += parts[place] - derivative * typical
            found = pooled(each.labels, len(each.values) - 1, weights, residuals, derivative)
            each.values[:-1] = typical + found.effects
            each.error = float(np.sqrt(noise / found.information.max()))
            parts[place] = derivative * each.by_row
            residuals -= parts[place] - derivative * typical


def _least_squares(
    columns: np.ndarray, weights: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The shortest solution, and its errors with the others held, for a noise of 1."""
    weighted = columns * weights
    products = weighted @ columns.T
    errors = np.nan_to_num(np.diag(products) ** -0.5, posinf=0.0)
    scaled = products * errors * errors[:, None]
    return errors * np.linalg.lstsq(scaled, errors * (weighted @ target), rcond=1e-12)[0], errors


def _short(value: float, error: float) -> float:
    return float(shortened(np.array([value]), np.array([error]), lambda _: 0.0, np.inf)[0])


def _written(finding: Finding, summands: list[_Summand], finisher: Finisher) -> Finding:
    """The plain summands come first, as a person would write them."""
    problem = finisher.problem
    rules = problem.rules
    plain = [
        multiplied([Tree.node(op.CONST, s.weight), *s.factors]) for s in summands if not s.lookups
    ]
    parts = [finisher.written(added(plain))] if plain else []
    tables = []
    for summand in (summand for summand in summands if summand.lookups):
        tables += summand.lookups
        parts.append(
            multiplied([*(Tree.node(~each.column) for each in summand.lookups), *summand.factors])
        )
    outline = linked(added(parts), rules.link)
    nodes = [outline.between(node, node + 1) for node in range(outline.size)]
    keys = [[key] for key in problem.score.parameters(outline).tolist()]
    leaves = np.flatnonzero(np.isin(~outline.codes, list(rules.labelled)))
    for node, each in zip(leaves.tolist(), tables, strict=True):
        error = each.error or _PRECISION * np.abs(each.values).max() or 1.0
        decimals = -int(np.floor(np.log10(error)))
        *values, typical = (round(value, decimals) + 0.0 for value in each.values.tolist())
        nodes[node] = Tree(*lookup(each.column, typical, values))
        keys[node] = [-1, outline.size + node, *[-1] * (len(values) + 1)]
    tree = Tree.joined(*nodes)
    return replace(finding, tree=tree, numbered=(tree, np.concatenate(keys)), unrounded=None)
