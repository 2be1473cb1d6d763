"""Other ways to see a problem, in which its law may be a short sum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from .... import _operators as op
from ...._engine.rows import Rows
from ...._engine.trees import Tree, Trees
from ..algebra.rewriting import Style
from ..algebra.tidying import Tidier
from ..archive import Archive
from ..constraints.rules import Rules
from ..constraints.units import Units
from ..models import Models, Skeleton, SumModel, multiplied
from ..points import ONE
from ..problem import Problem
from ..schedule import Turn

# What leads back from each power. At 0 it is the logarithm.
UNDO = {1: (), -1: (op.DIV,), 2: (op.SQRT,), 0: (op.EXP,), -2: (op.SQRT, op.DIV)}
# A law that takes a detour to find is no longer than this.
_MAX_SIZE = 44
_MAX_TERMS = 4


@dataclass(frozen=True, eq=False)
class View:
    """The target is ``(y / scale)**power``, and the features are ``columns`` if there are such."""

    power: int = 1
    scale: Tree = ONE
    columns: Sequence[Tree] | None = None
    # Whether rows are weighted for relative errors, and not as the problem weighs them.
    is_relative: bool = False

    @property
    def is_plain(self) -> bool:
        return self.power == 1 and self.is_of_features

    @property
    def is_of_features(self) -> bool:
        return self.scale is ONE and not self.columns

    def of(self, whole: Problem, chosen: np.ndarray, is_short: bool = True) -> Problem | None:
        """The problem on the chosen rows, or None if it cannot be seen so."""
        rules = whole.rules
        objective = whole.likelihood.weighted
        ideal = objective.loss.ideal(objective.rows.y)
        needs = [op.CONST, op.ADD, op.MUL, *UNDO[self.power]] * (not self.is_plain)
        if ideal is None or not rules.allow(*needs):
            return None
        weights = (whole.likelihood.objective if self.is_relative else objective).rows.weights
        features = np.arange(len(rules.box) - (rules.ridge is not None))
        rows = Rows(objective.rows.X[chosen][:, features], ideal[chosen], weights[chosen])
        trees = Trees.pack([*(self.columns or ()), self.scale])
        *columns, levels = whole.engine.unguarded.outputs(trees, rows)
        ratios = rows.y / levels
        sizes = np.abs(ratios) / np.abs(ratios).max()
        spans = np.abs(levels) / np.abs(levels).max()
        if self.power == 1:
            # Near a change of sign, a relative error means nothing.
            derivatives = (
                1 / np.hypot(sizes, 0.3 * np.median(sizes) + 1e-15) if self.is_relative else spans
            )
        elif ratios.min() < 0 < ratios.max():
            return None
        else:
            sizes = np.maximum(sizes, 1e-30)
            ratios = sizes**self.power if self.power else np.log(sizes)
            derivatives = sizes**-self.power * (1 if self.is_relative else sizes * spans)
        X = np.column_stack(columns) if columns else rows.X
        weights = rows.weights * derivatives**2
        if not (np.isfinite([*ratios, *weights]).all() and np.isfinite(X).all() and weights.all()):
            return None
        rows = Rows(X, ratios, weights)
        if columns:
            return on_columns(whole, rows)
        rules = rules.for_columns(features)
        return whole.derived(rows, _for_a_law(rules) if is_short else rules)

    def lifted(self, found: Archive, whole: Problem, tidier: Tidier, turn: Turn) -> Models:
        """The best of what was found in this view, as models of the whole problem."""
        skeletons = [s for i in found.leaders[:-4:-1] for s in self._as_sums(found, i)]
        styles = [Style.PLAIN, Style.CLEARED, Style.INVERTED][: 3 - 2 * self.is_plain]
        skeletons += [tidier.tidied(skeleton, style) for skeleton in skeletons for style in styles]
        models = whole.with_tuned(skeletons, 5)
        turn.count(1 + len(skeletons) / 8, len(whole.rows))
        turn.found.append(models)
        return models

    def _as_sums(self, found: Archive, index: int) -> Iterator[Skeleton]:
        model = found.model(index)
        factors = list[Tree]()
        if self.power == 0 and self.is_of_features:
            # Where the target varies little, what adds up in its logarithm adds up in it.
            yield Skeleton(model.terms, True)
        if self.power == 0:
            model, factors = _with_lookups_as_factors(model, found.rules)

        def scaled(term: Tree) -> Tree:
            term = term.substituted(dict(enumerate(self.columns))) if self.columns else term
            return term if self.scale is ONE else Tree.joined(self.scale, term, Tree.node(op.MUL))

        is_scaled = self.scale is not ONE
        has_intercept = model.intercept is not None
        if self.power == 1 or not model.terms:
            terms = [*map(scaled, model.terms), *[self.scale] * (is_scaled and has_intercept)]
            yield Skeleton(terms, has_intercept and not is_scaled)
        for tree in (
            self._as_one_term(model) if model.terms and (is_scaled or self.power != 1) else ()
        ):
            for code in UNDO[self.power]:
                tree = Tree.joined(*[ONE] * (code == op.DIV), tree, Tree.node(code))
            if np.isfinite(tree.consts).all():
                yield Skeleton([multiplied([scaled(tree), *factors])], False)

    def _as_one_term(self, model: SumModel) -> Iterator[Tree]:
        if self.power == 0:
            yield replace(model, intercept=None).sum
            return
        yield model.over_first_weight()
        # With a term taken out as a factor, the interval guard may see that the rest is not 0.
        for lead, weight in zip(model.terms, model.weights, strict=True) if self.power != 1 else ():
            shares = [Tree.joined(term, lead, Tree.node(op.DIV)) for term in model.terms]
            rest = SumModel(shares, model.weights / weight, None).sum
            yield Tree.joined(lead, rest, Tree.node(op.MUL))


def _with_lookups_as_factors(model: SumModel, rules: Rules) -> tuple[SumModel, list[Tree]]:
    """To first order ``exp(w*lookup)`` is a multiple of ``lookup + 1/w``."""
    are_lookups = np.array(
        [
            term.size == 1 and term.codes[0] < 0 and rules.are_lookups[~term.codes[0]]
            for term in model.terms
        ],
        bool,
    )
    pairs = list(zip(model.terms, model.weights, strict=True))
    factors = [
        Tree.joined(term, Tree.node(op.CONST, 1 / weight), Tree.node(op.ADD))
        for term, weight in compress(pairs, are_lookups)
    ]
    terms = list(compress(model.terms, ~are_lookups))
    return replace(model, terms=terms, weights=model.weights[~are_lookups]), factors


def on_columns(whole: Problem, rows: Rows) -> Problem:
    """The search for a short law, in columns that stand for formulas."""
    rules = whole.rules
    pure = rules.units and Units(np.zeros((len(rows.box), 1)), np.zeros(1))
    rules = Rules(rules.alphabet, rows.box, len(rows), rules.max_size, None, units=pure)
    return whole.derived(rows, _for_a_law(rules), replace(whole.engine, box=rows.box))


def _for_a_law(rules: Rules) -> Rules:
    size = min(_MAX_SIZE, rules.max_size)
    return replace(rules, max_size=size, most_terms=_MAX_TERMS, allows_approximations=False)
