"""Improve an archive by variants of its sums: with a term added, dropped, edited or borrowed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.trees import Trees
from ...._engine.variation import Breeder
from ...._kernels.terms import MAX_GROWTH, Chances, Grammar, Pen, propose
from ..archive import Archive
from ..models import Models, Skeleton
from ..problem import Problem
from ..schedule import Proposer, Turn
from .screening import promising

_JOINING = {op.MUL: 8, op.DIV: 6, op.ADD: 3, op.SUB: 3, op.POW: 0.5, op.LT: 0, op.GT: 0}
# Binary operators wrap a subtree with a constant.
_WRAPPING = {op.ADD: 3, op.SQUARE: 3, op.SQRT: 2, op.EXP: 2, op.SUB: 0, op.DIV: 0, op.GT: 0}
_CLAMPS = op.MIN, op.MAX, op.LT, op.GT
_MANY_TERMS, _MAX_FOLDED = 12, 4


class Effort(NamedTuple):
    """How a step is spent. Names with ``p_`` are chances."""

    n_parents: int = 16
    n_variants: int = 64
    n_tuned: int = 16
    edits: Chances = Chances()
    # A parent is drawn by score alone, whatever its size; is folded into one term; gains or loses
    # its intercept.
    p_greedy: float = 0.5
    p_fold: float = 0.03
    p_other_intercept: float = 0.1
    # A family adds a term, and does not replace one; a variant takes another model's as it is.
    p_adding: float = 0.35
    p_borrowing: float = 0.05
    # A further term is dropped: if the parent has room, and if not.
    p_second_drop: tuple[float, float] = (0.1, 0.3)
    # The new term is no edit of an old one: when replacing, and when adding.
    p_from_scratch: tuple[float, float] = (0.15, 0.5)
    # An edit starts from another term than the one it replaces; borrows from its own model.
    p_other_source: float = 0.1
    p_own_donor: float = 0.6
    uses_clamps: bool = True


# Where a law is sought, numbers are round and terms are long products.
FOR_LAWS = Effort(
    n_parents=24,
    n_tuned=48,
    edits=Chances(round_number=0.75, longer_factor=0.45),
    p_fold=0.15,
    uses_clamps=False,
)


class Mutation(Proposer):
    shares = 0.35, 0.25

    def __init__(self, problem: Problem, effort: Effort | None = None) -> None:
        self.rules, self.effort = rules, effort = problem.rules, effort or Effort()
        alphabet, functions = rules.alphabet, rules.alphabet.functions.tolist()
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
            chances=effort.edits,
        )

    def suits(self, archive: Archive) -> bool:
        return True

    def propose(self, archive: Archive, turn: Turn) -> Models:
        turn.count(self.effort.n_parents / Effort().n_parents, len(archive.problem.rows))
        # The work on a model grows with the square of its terms, so long ones get fewer tries.
        n_terms = archive.models.n_terms[archive.best]
        share = min(1.0, _MANY_TERMS / max(n_terms, 1)) ** 1.3
        n_parents, n_tuned = (
            max(2, round(share * n)) for n in (self.effort.n_parents, self.effort.n_tuned)
        )
        variants = self.variants_of(self._parents(archive, n_parents, turn.breeder), turn.breeder)
        families = np.arange(len(variants)) // (self.effort.n_variants + 1)
        thaw = turn.breeder.uniform(1)[0] < 0.5
        return promising(archive, turn, variants, families, n_parents * 2, n_tuned, thaw)

    def variants_of(self, parents: Models, breeder: Breeder) -> Models:
        """For each parent in turn: what is kept of it, and then that with each of some new terms.

        The new term comes last, so that a family shares all the rest of its least squares.
        """
        effort, members, (n, width) = self.effort, parents.members, parents.members.shape
        each, counts, n_variants = np.arange(n), parents.n_terms, effort.n_variants
        is_full = (members[:, -2] >= 0) | (self.rules.spare_nodes(parents) < 5)
        to_add, to_drop, to_switch, *places = breeder.uniform(5 * n).reshape(5, n)
        focus, second = (np.array(places) * counts).astype(np.int64)
        adding = (to_add < effort.p_adding) & ~is_full
        dropping = to_drop < np.take(effort.p_second_drop, 1 * is_full)
        kept = members.copy()
        kept[each[~adding], focus[~adding]] = kept[each[dropping], second[dropping]] = -1

        to_source, to_donor, *picks = breeder.uniform(4 * n * n_variants).reshape(4, n, -1)
        own = members[each[:, None], (np.array(picks) * counts[:, None]).astype(np.int64)]
        anyones = np.ceil((1 - np.array(picks)) * len(parents.terms)).astype(np.int64) - 1
        from_other = adding[:, None] | (to_source > 1 - effort.p_other_source)
        sources = np.where(from_other, own[0], members[each, focus, None])
        sources[to_source < np.take(effort.p_from_scratch, 1 * adding[:, None])] = -1
        donors = np.where(to_donor < effort.p_own_donor, own[1], anyones[1])
        new = self._edited(parents.terms, sources.ravel(), donors.ravel(), breeder)
        added = len(parents.terms) + np.arange(len(new)).reshape(n, -1)

        variants = np.repeat(kept[:, None], n_variants + 1, axis=1)
        variants[:, 1:, -1] = np.where(to_donor > 1 - effort.p_borrowing, anyones[0], added)
        intercepts = parents.has_intercept ^ (to_switch < effort.p_other_intercept)
        terms, intercepts = (
            Trees.concatenate([parents.terms, new]),
            intercepts.repeat(n_variants + 1),
        )
        return self.rules.with_due_intercepts(
            Models(terms, variants.reshape(-1, width), intercepts)
        )

    def _parents(self, archive: Archive, n: int, breeder: Breeder) -> Models:
        """Winners of tournaments of three, on the score or on the lag."""
        results, effort = archive.results, self.effort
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

    def _edited(
        self, terms: Trees, sources: np.ndarray, donors: np.ndarray, breeder: Breeder
    ) -> Trees:
        longest = terms.sizes.max(initial=0) + MAX_GROWTH
        room, offsets = longest * len(sources), np.empty(len(sources) + 1, np.int64)
        pen = Pen(np.empty(room, np.int32), np.empty(room), breeder.state, np.empty(longest))
        propose(self.grammar, pen, *terms.to_arrays().values(), sources, donors, offsets)
        return Trees(pen.codes, pen.consts, offsets).between(0, len(sources))
