"""Choose among the finalists for each hole, by the evidence of the whole system's trajectories."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from ..._engine.budget import Budget
from .equations import ONE, Filling, RateTerm, Shape
from .judging import Judge, Judged
from .products import products

_MAX_ROUNDS = 30
_MAX_SPARE_TERMS = 28
# The changes of terms that a round fits, of those that look best to first order.
_N_TRIED = 8


def chosen(judge: Judge, best: Judged, finalists: list[list[Filling]], budget: Budget) -> Judged:
    def better(terms: Filling, is_rough: bool = False) -> bool:
        nonlocal best
        found = judge.judged(terms, best, is_rough)
        is_better = found.score < best.score - 1e-6
        best = found if is_better else best
        return is_better

    # All holes at once, since a right equation gains little beside wrong ones.
    for rank in range(3):
        of_rank = [sums[min(rank, len(sums) - 1)] for sums in finalists if sums]
        if not (rank and budget.out_of_time):
            better(sum(of_rank, ()), is_rough=True)
    for _ in range(_MAX_ROUNDS):
        before = best
        for hole, sums in enumerate(finalists):
            for total in sums:
                if not budget.out_of_time:
                    better(replaced(best.filled.terms, hole, total), is_rough=True)
        for _ in range(_MAX_ROUNDS):
            moves = _exchanges(judge, best, finalists)
            if not any(not budget.out_of_time and better(terms) for terms in moves):
                break
        if best is before:
            break
    return simplified(judge, best, budget)


def simplified(judge: Judge, best: Judged, budget: Budget) -> Judged:
    """With as few constants as the data allows."""
    for _ in range(_MAX_ROUNDS):
        tried = (
            judge.judged(terms, best) for terms in _savings(judge, best) if not budget.out_of_time
        )
        if not (found := next((one for one in tried if one.score < best.score - 1e-6), None)):
            break
        best = found
    return best


def replaced(terms: Filling, hole: int, total: Filling) -> Filling:
    """With another sum in one hole. A tie that is left with one member goes."""
    terms = tuple(term for term in terms if term.hole != hole) + total
    ties = [term.tie for term in terms]
    tied = tuple(term for term in terms if term.tie is not None and ties.count(term.tie) > 1)
    return tied + untied(tuple(term for term in terms if term not in tied))


def untied(terms: Filling) -> Filling:
    """Each with a constant to itself. Equal monomials of a hole, as two flows leave, become one."""
    merged: dict[object, RateTerm] = {}
    for j, term in enumerate(terms):
        key = (term.hole, term.shape.key) if term.shape.is_monomial else j
        weight = term.weight + (merged[key].weight if key in merged else 0.0)
        merged[key] = RateTerm(term.hole, weight, term.shape)
    return tuple(merged.values())


def _spare_terms(judge: Judge, terms: Filling, finalists: list[list[Filling]]) -> Filling:
    """For each hole: the other equations' terms, the plainest ones, and those of its finalists."""
    spare: list[RateTerm] = []
    for hole, variables in enumerate(judge.equations.holes):
        shapes = [term.shape for term in terms] + [Shape(ONE)]
        plain = [*map(Shape, products(variables, judge.codes, 2, 2 * _MAX_SPARE_TERMS))]
        shapes += plain[: len(variables)]
        shapes += [term.shape for term in finalists[hole][0]] if finalists[hole] else []
        shapes += plain[len(variables) :]
        shapes += [term.shape for total in finalists[hole] for term in total]
        taken = {term.shape.key for term in terms if term.hole == hole}
        for_hole = list[RateTerm]()
        for shape in shapes:
            if shape.key not in taken and shape.columns <= set(variables.tolist()):
                taken.add(shape.key)
                for_hole.append(RateTerm(hole, 0.0, shape))
        spare += for_hole[:_MAX_SPARE_TERMS]
    return tuple(spare)


def _exchanges(judge: Judge, best: Judged, finalists: list[list[Filling]]) -> list[Filling]:
    """Stepwise selection: drop a term, add one, exchange one, or move one to another rate.

    The moves are ranked by the Gauss-Newton prediction of what each gains, as in a score test.
    """
    terms = best.filled.terms
    spare = _spare_terms(judge, terms, finalists)
    filled, fit = judge.restated(best, terms + spare)
    if not np.isfinite(fit.error):
        return []
    # The starts and the given constants are profiled out, by the Schur complement.
    n = len(filled.values)
    of_terms = np.arange(len(fit.parameters) - n, len(fit.parameters))
    reduced = fit.shooting.assembly.profiled(fit.blocks, of_terms, fit.is_held)
    curvature = reduced[:, :-1]
    gradient = reduced[:, -1]
    per_constant = judge.price_of_constant(best.fit)
    drops = [j for j, term in enumerate(terms) if term.tie is None and not term.is_bare]
    options = []
    for drop, add in product([None, *drops], [None, *range(len(terms), len(filled.terms))]):
        if drop == add or (drop is not None and add and _are_apart(terms[drop], filled.terms[add])):
            continue
        kept = [j for j in range(len(terms)) if j != drop] + [add] * (add is not None)
        step = np.zeros(n)
        is_free = np.zeros(n, bool)
        is_free[[place for j in kept if j != add for place in filled.places[j]]] = True
        if drop is not None:
            step[filled.places[drop][0]] = -filled.values[filled.places[drop][0]]
        if add is not None:
            is_free[filled.places[add][0]] = True
        inner = curvature[np.ix_(is_free, is_free)]
        ridge = np.diag(1e-10 * np.abs(inner.diagonal()) + 1e-300)
        step[is_free] = np.linalg.solve(inner + ridge, (gradient - curvature @ step)[is_free])
        price = judge.price(tuple(filled.terms[j] for j in kept), per_constant)
        gain = judge.gain(fit, step @ (2 * gradient - curvature @ step))
        options.append((np.nan_to_num(price - gain, nan=np.inf), step, kept))
    options.sort(key=lambda option: option[0])
    # Autocorrelated residuals weigh less than the prediction says, so plain drops are always tried.
    tried = options[:_N_TRIED] + [o for o in options[_N_TRIED:] if len(o[2]) < len(terms)][:2]
    moved = [(filled.holding(filled.values + step).terms, kept) for _, step, kept in tried]
    return [tuple(all_terms[j] for j in kept) for all_terms, kept in moved]


def _are_apart(one: RateTerm, other: RateTerm) -> bool:
    return one.hole != other.hole and one.shape.key != other.shape.key


def _savings(judge: Judge, best: Judged) -> Iterator[Filling]:
    """Drop a term, give equal terms the same numbers, or fix one at 1, where a Wald test allows."""
    terms = best.filled.terms
    fit = best.fit
    places = best.filled.places
    factor = fit.span.to_basis[len(fit.parameters) - len(best.filled.values) :]
    rows = [0.0 if t.is_bare else factor[at[0]] for t, at in zip(terms, places, strict=True)]
    reach = np.sqrt(2 * judge.price_of_constant(fit))

    def is_near(a: float, b: float, row: np.ndarray | float) -> bool:
        return bool(abs(abs(a) - abs(b)) <= reach * np.linalg.norm(row))

    def reshaped(old: Shape, new: Shape) -> Filling:
        identity = old.identity
        return tuple(t._replace(shape=new) if t.shape.identity == identity else t for t in terms)

    for i, one in enumerate(terms):
        if not one.is_bare and is_near(one.weight, 0.0, rows[i]):
            yield tuple(t for at, t in enumerate(terms) if at not in _with_ties(terms, i))
    # Two flows of one monomial may share their constants with other rates only by chance.
    for hole in range(len(judge.equations.holes)):
        total = tuple(term for term in terms if term.hole == hole)
        if len(merged := untied(total)) < len(total):
            yield replaced(terms, hole, merged)
    for (i, one), (j, other) in combinations(enumerate(terms), 2):
        if one.shape.key != other.shape.key:
            continue
        is_apart = one.tie is None or one.tie != other.tie
        have_weights = not (one.is_bare or other.is_bare)
        if is_apart and have_weights and is_near(one.weight, other.weight, rows[i] - rows[j]):
            tie = 1 + max(term.tie or 0 for term in terms)
            members = _with_ties(terms, i) | _with_ties(terms, j)
            yield tuple(
                t._replace(tie=tie, shape=one.shape) if at in members else t
                for at, t in enumerate(terms)
            )
        if len(one.shape.free) and one.shape.identity != other.shape.identity:
            yield reshaped(other.shape, one.shape)
    for one, at in zip(terms, places, strict=True):
        numbers = one.shape.tree.consts[one.shape.free]
        for j, place in enumerate(at[not one.is_bare :]):
            if is_near(numbers[j], 1.0, factor[place]):
                snapped = np.where(np.arange(len(numbers)) == j, np.sign(numbers), numbers)
                for tree in judge.tidier.terms([one.shape.holding(snapped).tree]):
                    yield reshaped(one.shape, Shape(tree))
    for i, one in enumerate(terms):
        if not one.is_bare and one.shape.columns and is_near(one.weight, 1.0, rows[i]):
            members = _with_ties(terms, i)
            yield tuple(
                t._replace(is_bare=True, weight=np.sign(t.weight)) if at in members else t
                for at, t in enumerate(terms)
            )


def _with_ties(terms: Filling, index: int) -> set[int]:
    tie = terms[index].tie
    return {index} | {j for j, term in enumerate(terms) if tie is not None and term.tie == tie}
