"""Short searches for an exact law, each on a few rows and on its own view of the target.

A law needs few rows, but often a single large term that no gradual path leads to. So a scout
starts afresh, and looks for a short sum that gives the target, or its reciprocal, square or
logarithm. What it finds is offered to the main archive.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._kernels import opcodes as op
from ..evaluation import Evaluator
from ..rows import Rows
from ..trees import Tree
from ..variation import Breeder
from .archive import Archive, Effort
from .fitting import Fitter
from .grammar import make_grammar
from .models import Models, weighted_sum
from .tidying import simplified

S = dict(rows=96, parents=24, variants=64, tuned=48, per_size=3, terms=4, size=44, nest=0.15, life=25)


class View(NamedTuple):
    """The scout fits ``|y| ** power``, or ``log |y|`` at power 0; ``undo`` leads back to y."""

    power: int
    undo: tuple[int, ...]
    relative: bool = True


VIEWS = (
    View(1, ()),
    View(-1, (op.DIV,)),
    View(1, (), relative=False),
    View(2, (op.SQRT,)),
    View(0, (op.EXP,)),
    View(-2, (op.SQRT, op.DIV)),
)


@dataclass(frozen=True)
class Scout:
    archive: Archive
    view: View

    def findings(self, width: int) -> Models:
        """Its best models, as sums of terms that give the target itself."""
        ranked = self.archive.ranked
        leaders = np.flatnonzero(ranked.score <= np.minimum.accumulate(ranked.score))
        if not self.view.undo:
            return Models.of([ranked.models[i][: width - 1] for i in leaders], width)
        terms = [term for i in leaders[-3:] for term in self._undone(i)]
        return Models.of([[term] for term in terms], width)

    def _undone(self, index: int) -> Iterator[Tree]:
        archive = self.archive
        terms = archive.ranked.models[index]
        weights, intercept = archive.fitter.coefficients(archive.ranked.weights[index])
        if not terms:
            return
        if intercept is not None and abs(intercept) < 1e-9 * archive.fitter.rows.spread:
            intercept = None
        if self.view.power == 0:
            sums = [weighted_sum(terms, weights, None)]
        else:
            # Also with each term taken out as a factor, which the interval guard may need.
            sums = [weighted_sum(terms, weights / weights[0], intercept and intercept / weights[0])]
            for lead, weight in zip(terms, weights, strict=False):
                shares = [Tree.joined(term, lead, Tree.node(op.DIV)) for term in terms]
                inner = weighted_sum(shares, weights / weight, None)
                sums.append(Tree.joined(lead, inner, Tree.node(op.MUL)))
        for tree in sums:
            for code in self.view.undo:
                one = [Tree.node(op.CONST, 1.0)] if code == op.DIV else []
                tree = Tree.joined(*one, tree, Tree.node(code))
            if np.isfinite(tree.consts).all():
                yield simplified(tree, archive.fitter.rows.X, archive.evaluator.primitives)


def send_scout(
    number: int, seed: int, evaluator: Evaluator, breeder: Breeder, box: np.ndarray, max_size: int
) -> Scout:
    """The scout of this number, with an archive that has yet to begin."""
    rows = evaluator.rows
    rows = rows.take(np.random.default_rng([seed, number]).permutation(len(rows))[: S["rows"]])
    grammar = make_grammar(breeder.alphabet, rows.X, for_laws=True)
    one_sign = rows.limits[0] > 0 or rows.limits[1] < 0
    needs = [(op.CONST, op.ADD, op.MUL, op.DIV, *view.undo) if view.undo else () for view in VIEWS]
    views = [
        view
        for view, codes in zip(VIEWS, needs, strict=True)
        if (one_sign or not view.undo) and all(grammar.allowed >> code & 1 for code in codes)
    ]
    view = views[number % len(views)]
    size = np.abs(rows.y) / (np.abs(rows.y).max() or 1.0)
    if view.undo:
        # Each row weighs so that its error is about the relative error in y.
        size = np.maximum(size, 1e-30)
        target = size**view.power if view.power else np.log(size)
        rows = Rows(rows.X, target, rows.weights / size ** (2 * view.power))
    elif view.relative:
        rows = Rows(rows.X, rows.y, rows.weights / (size**2 + (0.3 * np.median(size)) ** 2 + 1e-30))
    effort = Effort(
        S["parents"], S["variants"], S["tuned"], S["per_size"], S["terms"], min(S["size"], max_size), S["nest"]
    )
    fitter = Fitter(evaluator, rows, box, rows.X[:0])
    return Scout(
        Archive(fitter=fitter, evaluator=evaluator, breeder=breeder, grammar=grammar, effort=effort),
        view,
    )
