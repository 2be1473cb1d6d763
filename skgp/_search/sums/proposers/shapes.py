"""Try many small shapes afresh, each from several starts. On a few rows that is cheap.

No gradual path leads to a narrow peak or a fast wave, so mutation does not find them. The idea is
that of Bartlett, Desmond and Ferreira's *Exhaustive Symbolic Regression*, with the shapes drawn at
random. A periodogram supplies frequencies, and a regression of logarithms supplies exponents.
"""

from dataclasses import dataclass

import numpy as np

from .... import _operators as op
from ...._engine.rows import Rows, aligned
from ...._engine.trees import Tree, Trees
from ...._kernels.bends import Variables, write_chains
from ...._kernels.simd import LANES
from ..algebra.tidying import Tidier
from ..archive import Archive
from ..models import Models
from ..schedule import Proposer, Turn
from .bends import bends_within
from .halving import best_starts, halved, on_few_rows
from .starts import monomials
from .waves import waves

_DRAW_ROWS = 24
_MAX_FEATURES = 8
_SHAPES = 440
_STARTS = 12
# Successive halving: the models that each round tunes, and its steps.
_ROUNDS = (440, 3), (140, 4), (40, 6), (12, 8)
# The chances of a chain of 0, 1, 2 and 3 bends: for a shape, and for what goes with it.
_DEPTHS = (0.04, 0.31, 0.55, 0.1)
_PARTNER_DEPTHS = (0.3, 0.65, 0.05, 0.0)
# What a shape is multiplied by: nothing, another chain, or a ready factor.
_FACTORS = 0.55, 0.27, 0.18
# What it is added to: nothing, another chain, or the terms of a good model.
_COMPANIONS = 0.72, 0.14, 0.14


@dataclass
class Shapes(Proposer):
    tidier: Tidier | None = None

    shares = 0.08, 0.3

    def suits(self, archive: Archive) -> bool:
        rules = archive.rules
        return (
            not archive.is_solved and rules.allow(op.CONST, op.ADD, op.MUL) and rules.max_terms > 1
        )

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        rng = turn.rng()
        budget = turn.budget
        problem = on_few_rows(whole, rng)
        rows = problem.rows
        turn.count(8, len(rows))
        n_shapes = budget.affordable(_SHAPES * _STARTS) // _STARTS
        if not n_shapes:
            return whole.packed([])
        models = _Batch(archive, rows, rng, n_shapes).models()
        starts = best_starts(problem, models, _STARTS, 1, budget)
        found = list(halved(problem, models.take(starts), _ROUNDS, budget))
        return whole.with_tuned(
            found + [self.tidier.tidied(s) for s in found[:4] if self.tidier], 5
        )


class _Batch:
    """Every shape comes ``_STARTS`` times in a row, with other numbers."""

    def __init__(self, archive: Archive, rows: Rows, rng: np.random.Generator, n: int) -> None:
        self.rules = archive.rules
        self.rng = rng
        self.n = n
        self.engine = archive.problem.engine.unguarded
        leaders = archive.leaders
        self.leader = archive.model(leaders[-1] if rng.random() < 0.5 else rng.choice(leaders))
        sums = self.engine.outputs(Trees.pack([self.leader.sum]), rows)[0]
        self.rows = rows
        self.residuals = np.nan_to_num(rows.y - sums)
        self.features = self._features()
        # Half are rows that stand out, where a peak would be.
        standing_out = np.abs(self.residuals if rng.random() < 0.5 else rows.centred)
        X = rows.X[:, self.features]
        half = _DRAW_ROWS // 2
        chosen = (
            rng.integers(len(rows), size=half),
            np.argsort(standing_out * rng.random(len(rows)))[-half:],
        )
        drawn = np.concatenate([*chosen, X.argmin(axis=0), X.argmax(axis=0)])
        self.draw_rows = rows.take(np.resize(drawn, -(-len(drawn) // LANES) * LANES))

    def models(self) -> Models:
        n = self.n
        rng = self.rng
        rules = self.rules
        leader = self.leader
        variables, chances = self._variables()
        target = self.residuals if rng.random() < 0.4 else self.rows.y - self.rows.mean
        factors = [*leader.terms, *monomials(self.rows, self.features, rules)]
        if rules.allow(op.SIN):
            j = rng.choice(self.features)
            pulls = target / self.rows.unit * self.rows.weights
            factors += waves(Tree.node(~j), self.rows.X[:, j], pulls)
        ready = Trees.pack(factors or [variables[0]])

        depths = np.append(rng.choice(4, n, p=_DEPTHS), rng.choice(4, 2 * n, p=_PARTNER_DEPTHS))
        bases = rng.choice(len(variables), 3 * n, p=chances)
        readies = rng.integers(len(ready), size=3 * n)
        factor = rng.choice(3, n, p=_FACTORS)
        companion = rng.choice(3, n, p=_COMPANIONS)
        depths[n:] *= np.append(factor, companion) == 1
        # Some shapes are a ready factor as it is.
        is_ready = np.concatenate([depths[:n] == 0, factor == 2, np.zeros(n, bool)])
        bases[is_ready] = len(variables) + readies[is_ready]
        bases[n : 2 * n][factor == 0] = -1
        bends = bends_within(rules.codes)
        chains = np.column_stack([bases, bends.drawn(depths, n, rng)]).reshape(3, n, -1)
        # The terms: each shape times its factor, and then the companions that are chains.
        shapes = chains[:2].swapaxes(0, 1).copy()
        alone = chains[2, companion == 1, None].repeat(2, axis=1)
        alone[:, 1] = -1
        shapes[factor > 0] = shapes[factor > 0, ::-1]
        drawn = self._written(
            bends.words, Trees.concatenate([variables, ready]), np.vstack([shapes, alone])
        )

        kept = leader.terms[: rules.max_terms - 1]
        companion = companion.repeat(_STARTS)
        m = n * _STARTS
        members = np.full((m, max(len(kept), 1) + 1), -1)
        members[companion == 2, : len(kept)] = len(drawn) + np.arange(len(kept))
        members[companion == 1, 0] = np.arange(m, len(drawn))
        members[:, -1] = np.arange(m)
        intercepts = (rng.random(n) < 0.45).repeat(_STARTS)
        terms = Trees.concatenate([drawn, Trees.pack(kept)])
        return rules.with_due_intercepts(Models(terms, members, intercepts))

    def _features(self) -> np.ndarray:
        """Those of the leader, and some others."""
        codes = self.leader.sum.codes
        shuffled = self.rng.permutation(self.rules.features)
        is_new = ~np.isin(shuffled, ~codes[codes < 0])
        is_new[is_new.argmax()] = False
        return np.sort(shuffled[np.argsort(is_new, kind="stable")[:_MAX_FEATURES]])

    def _variables(self) -> tuple[Trees, np.ndarray]:
        """What a chain starts from, and the chance of each: features, pairs and good terms."""
        rng = self.rng
        box = self.rules.box
        features = self.features
        singles = [Tree.node(~feature) for feature in features]
        # Far from zero, a feature would overflow an exponential.
        singles += [
            Trees.compose(Trees.pack([Tree.node(~j)]), -box[[j], 0] * (1 - 1e-12), op.ADD)[0]
            for j in features
            if np.abs(box[j]).min() > 5 * np.ptp(box[j])
        ]
        joiners = [
            code for code in (op.MUL, op.DIV, op.DIV, op.ADD, op.SUB) if self.rules.allow(code)
        ]
        pairs = []
        for _ in range(12 * (len(features) > 1)):
            i, j = rng.choice(features, 2, replace=False)
            code = rng.choice(joiners)
            second = Tree.node(~j)
            if code == op.ADD:
                ratio = np.ptp(box[i]) / np.ptp(box[j]) * 10 ** rng.uniform(-0.7, 0.7)
                second = Tree.joined(Tree.node(op.CONST, ratio), second, Tree.node(op.MUL))
            pairs.append(Tree.joined(Tree.node(~i), second, Tree.node(code)))
        groups = (singles, 0.6), (pairs, 0.35), (self.leader.terms, 0.05)
        chances = np.concatenate([np.full(len(g), share / max(1, len(g))) for g, share in groups])
        return Trees.pack([tree for group, _ in groups for tree in group]), chances / chances.sum()

    def _written(self, bends: np.ndarray, variables: Trees, chains: np.ndarray) -> Trees:
        """Each term ``_STARTS`` times over."""
        values = self.engine.outputs(variables, self.draw_rows)
        n_words = bends.shape[1]
        sizes = variables.sizes[chains[..., 0]]
        for level in chains.T[1:]:
            sizes = np.where(level.T < 0, sizes, 2 * sizes + n_words)
        offsets = np.empty(len(chains) * _STARTS + 1, np.int64)
        state = self.rng.integers(2**63, size=1).astype(np.uint64)
        bases = Variables(**variables.to_arrays(), values=np.ascontiguousarray(values))
        stack = aligned(n_words, values.shape[1])
        n_nodes = int(sizes.sum() + len(sizes))
        with self.engine.buffers.lend(Tree.blank, (_STARTS + 1) * n_nodes) as (codes, consts):
            write_chains(state, bends, bases, chains, _STARTS, stack, codes, consts, offsets)
            return Trees(codes[: offsets[-1]].copy(), consts[: offsets[-1]].copy(), offsets)
