"""Improve an archive by variants of its sums: with a term added, dropped, edited or borrowed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree, Trees
from ...._engine.variation import Breeder
from ...._kernels.terms import MAX_GROWTH, Chances, Grammar, Pen, make_families
from ..archive import Archive
from ..models import Models, Skeleton
from ..problem import Problem
from ..schedule import Proposer, Turn
from .screening import promising, raced

_JOINING = {op.MUL: 8, op.DIV: 6, op.ADD: 3, op.SUB: 3, op.POW: 0.5, op.LT: 0, op.GT: 0}
# Binary operators wrap a subtree with a constant.
_WRAPPING = {op.ADD: 3, op.SQUARE: 3, op.SQRT: 2, op.EXP: 2, op.SUB: 0, op.DIV: 0, op.GT: 0}
_CLAMPS = op.MIN, op.MAX, op.LT, op.GT
_MANY_TERMS = 12
_MAX_FOLDED = 4


class Effort(NamedTuple):
    """How a step is spent. Names with ``p_`` are chances."""

    n_parents: int = 16
    n_variants: int = 64
    n_tuned: int = 16
    chances: Chances = Chances()
    # A parent is drawn by score alone, whatever its size; is folded into one term.
    p_greedy: float = 0.5
    p_fold: float = 0.03
    uses_clamps: bool = True


# Where a law is sought, numbers are round and terms are long products.
FOR_LAWS = Effort(
    n_parents=24,
    n_tuned=48,
    chances=Chances(round_number=0.75, longer_factor=0.45),
    p_fold=0.15,
    uses_clamps=False,
)


class Mutation(Proposer):
    shares = 0.35, 0.25

    def __init__(self, problem: Problem, effort: Effort | None = None) -> None:
        self.rules = rules = problem.rules
        self.effort = effort = effort or Effort()
        self.buffers = problem.engine.buffers
        alphabet = rules.alphabet
        functions = rules.alphabet.functions.tolist()
        if not effort.uses_clamps:
            functions = [code for code in functions if code not in _CLAMPS] or functions
        binary = [code for code in functions if op.arity(code) == 2]
        joiners = [code for code in binary for _ in range(int(2 * _JOINING.get(code, 1)))]
        wrappers = [c for c in functions for _ in range(_WRAPPING.get(c, 1))] or functions
        self.grammar = Grammar(
            X=np.array(problem.points.X, order="C"),
            features=rules.features,
            wrappers=np.array(wrappers, np.int64),
            joiners=np.array(joiners, np.int64),
            allowed=sum(1 << code for code in rules.codes if code < op.FIRST_PRIMITIVE),
            const_low=alphabet.const_low,
            const_high=alphabet.const_high,
            chances=effort.chances,
        )

    def suits(self, archive: Archive) -> bool:
        return True

    def propose(self, archive: Archive, turn: Turn) -> Models:
        turn.count(self.effort.n_parents / Effort().n_parents, len(archive.problem.rows))
        # The work on a model grows with the square of its terms, so long ones get fewer tries.
        n_terms = int(np.count_nonzero(archive.models.members[archive.best] >= 0))
        share = min(1.0, _MANY_TERMS / max(n_terms, 1)) ** 1.3
        n_parents, n_tuned = (
            max(2, round(share * n)) for n in (self.effort.n_parents, self.effort.n_tuned)
        )
        variants = self.variants_of(self._parents(archive, n_parents, turn.breeder), turn.breeder)
        families = np.arange(len(variants)) // (self.effort.n_variants + 1)
        thaw = turn.breeder.uniform(1)[0] < 0.5
        finalists = raced(archive.problem, turn, variants, families)
        return promising(archive, turn, *finalists, n_parents * 2, n_tuned, thaw)

    def variants_of(self, parents: Models, breeder: Breeder) -> Models:
        """A family for each parent in turn."""
        old = parents.terms
        n, width = parents.members.shape
        n_each = self.effort.n_variants + 1
        longest = int(old.sizes.max(initial=0)) + MAX_GROWTH
        n_old = len(old.codes)
        members = np.empty((n, n_each, width), np.int64)
        switches = np.empty(n, bool)
        offsets = np.empty(len(old.offsets) + n * n_each, np.int64)
        spare = self.rules.spare_nodes
        with self.buffers.lend(Tree.blank, n_old + longest * n * n_each) as (codes, consts):
            codes[:n_old] = old.codes
            consts[:n_old] = old.consts
            offsets[: len(old) + 1] = old.offsets
            pen = Pen(codes, consts, breeder.state, np.empty(longest))
            arrays = offsets, len(old), parents.members, spare(parents), members, switches
            end = offsets[n_terms := make_families(self.grammar, pen, *arrays)]
            terms = Trees(codes[:end].copy(), consts[:end].copy(), offsets[: n_terms + 1])
        intercepts = (parents.has_intercept ^ switches).repeat(n_each)
        return self.rules.with_due_intercepts(Models(terms, members.reshape(-1, width), intercepts))

    def _parents(self, archive: Archive, n: int, breeder: Breeder) -> Models:
        """Winners of tournaments of three, on the score or on the lag."""
        results = archive.results
        effort = self.effort
        greedy, folding, *draws = breeder.uniform(5 * n).reshape(5, n)
        # Formulas much longer than the best only fit noise.
        reach = 2 * results.sizes[archive.best] + 12
        rivals = (np.array(draws) * results.sizes.searchsorted(reach, "right")).astype(np.int64)
        lag = archive.lag(results.score, results.sizes, results.score)
        keys = np.where(greedy < effort.p_greedy, results.score[rivals], lag[rivals])
        chosen = rivals[keys.argmin(axis=0), np.arange(n)]
        chosen[0] = archive.best
        folded = (folding < effort.p_fold) & self.rules.allow(op.CONST, op.ADD, op.MUL)
        n_terms = archive.models.n_terms[chosen]
        folded &= (n_terms > 1) & (n_terms <= _MAX_FOLDED)
        parents = archive.models.take(chosen[~folded])
        if not folded.any():
            return parents
        # As a single term, a model can be multiplied or wrapped whole.
        wholes = [
            Skeleton(
                [replace(model, intercept=None).over_first_weight()], model.skeleton.has_intercept
            )
            for model in map(archive.model, chosen[folded])
        ]
        return Models.concatenate([parents, self.rules.packed(wholes)])
