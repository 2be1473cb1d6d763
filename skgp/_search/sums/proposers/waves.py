"""Waves from a periodogram, since no gradual path leads to a frequency."""

from collections.abc import Iterator

import numpy as np

from .... import _operators as op
from ...._engine.budget import untimed
from ...._engine.trees import Tree, Trees
from ...._inference.periodogram import strongest_waves
from ..archive import Archive
from ..models import Models, Skeleton
from ..points import ONE
from ..schedule import Proposer, Turn
from .screening import promising

_TRIES = 8
_PEAKS = 2
_TIMES = Tree.node(op.MUL)


def waves(variable: Tree, x: np.ndarray, pulls: np.ndarray) -> Iterator[Tree]:
    """Sines of a variable with these values, at the peaks of what ``pulls`` has on each row."""
    if not (np.isfinite(pulls).all() and 0 < np.ptp(x) < np.inf):
        return
    for frequency in strongest_waves(x, pulls, _PEAKS, len(x) // 2) / np.ptp(x):
        phase = (np.angle(pulls @ np.exp(-1j * frequency * x)) + np.pi / 2) % np.pi
        after = Tree(
            np.array([op.MUL, op.CONST, op.ADD, op.SIN], np.int32), np.array([0, phase, 0, 0])
        )
        yield Tree.joined(Tree.node(op.CONST, frequency), variable, after)


class Waves(Proposer):
    """A wave joins a good model: alone, or times a feature or one of the model's terms."""

    shares = 0.04, 0.05

    def suits(self, archive: Archive) -> bool:
        return not archive.is_solved and archive.rules.allow(op.CONST, op.ADD, op.MUL, op.SIN)

    def propose(self, archive: Archive, turn: Turn) -> Models:
        problem = archive.problem
        rng = turn.rng()
        skeletons = []
        rows = problem.rows
        features = [Tree.node(~j) for j in problem.rules.features]
        turn.count(1.5, len(rows))
        tries = [_drawn(archive, features, number, rng) for number in range(_TRIES)]
        parents = problem.packed([Skeleton(terms, True) for terms, *_ in tries])
        residuals = (
            rows.y - np.asarray(problem.fitter.refit(parents, untimed, False).sums)[:, 0]
        ) / rows.unit
        trees = Trees.pack([tree for _, *pair in tries for tree in pair])
        outputs = problem.points.outputs(trees, untimed)[:, : len(rows)].reshape(_TRIES, 2, -1)
        for (terms, variable, factor), left, (x, levels) in zip(
            tries, residuals, outputs, strict=True
        ):
            for wave in waves(variable, x, left * rows.weights * levels):
                term = wave if factor is ONE else Tree.joined(factor, wave, _TIMES)
                skeletons += [Skeleton([*terms, term], has) for has in (False, True)]
        variants = problem.packed(skeletons)
        return promising(archive, turn, variants, np.arange(len(variants)) // 4, 4, _TRIES)


def _drawn(
    archive: Archive, features: list[Tree], number: int, rng: np.random.Generator
) -> tuple[list[Tree], Tree, Tree]:
    """The terms that stay, the wave's variable, and its factor. The first try is the plainest."""
    terms = list(archive.models[rng.choice(archive.leaders) if number else archive.best].terms)
    factor = ONE
    variable = _one_of(features, rng)
    if number and rng.random() < 0.7:
        takes_term = terms and rng.random() < 0.4
        factor = terms.pop(rng.integers(len(terms))) if takes_term else _one_of(features, rng)
    if number > _TRIES // 2 and len(features) > 1:
        variable = Tree.joined(variable, _one_of(features, rng), _TIMES)
    return terms, variable, factor


def _one_of(trees: list[Tree], rng: np.random.Generator) -> Tree:
    return trees[rng.integers(len(trees))]
