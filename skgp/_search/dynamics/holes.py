"""What a search for sums is asked about a hole, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import orth

from ..._engine.trees import Tree
from .equations import Equations, Filling, RateTerm, Shape, values_of
from .fitting import SystemFit
from .shooting import RELATIVE_STEP
from .weak import WeakForm, WeakRows, at_nodes

# The search holds a dense matrix of rows by nodes. Only inputs that bend at every time of a long
# record leave its sample more than these.
_MAX_NODES = 3_000
# Smoothing and quadrature leave errors of their own, so a closer fit than this share of the noise
# shows nothing.
LEAST_ERROR = 0.03


@dataclass(frozen=True)
class WeakProblem:
    """Find ``f`` such that ``apply(f(X))`` is ``target``, but for independent noise.

    The noise has a variance of roughly 1. An intercept is a column like any other.
    """

    X: np.ndarray  # by node, the variables that the hole may use
    parts: tuple[WeakRows, ...]  # one for each measured rate that holds the hole
    others: np.ndarray  # orthonormal: how the system's other constants could move the rows
    totals: np.ndarray  # by conserved total and variable, whether it holds that
    # Whether only short sums are wanted.
    is_short: bool = False
    # The share of the usual generations that it gets.
    effort: float = 1.0

    @cached_property
    def target(self) -> np.ndarray:
        return self._projected(np.concatenate([part.target for part in self.parts]))

    @cached_property
    def integrals(self) -> sparse.csr_matrix:
        return sparse.vstack([part.integrals for part in self.parts])

    @cached_property
    def centres(self) -> np.ndarray:
        """By row, the mean of the variables under its test function."""
        masses = abs(self.integrals) @ np.ones((len(self.X), 1))
        return abs(self.integrals) @ self.X / np.maximum(masses, 1e-300)

    def apply(self, columns: np.ndarray) -> np.ndarray:
        """A linear map, from nodes by columns to rows by columns."""
        return self._projected(np.vstack([part.apply(columns) for part in self.parts]))

    @property
    def matrix(self) -> np.ndarray:
        """That of ``apply``."""
        rows = [part.whitened(part.integrals.toarray()) for part in self.parts]
        return self._projected(np.vstack(rows))

    def _projected(self, rows: np.ndarray) -> np.ndarray:
        return rows - self.others @ (self.others.T @ rows)


# Weights with their terms, over the columns of X. The intercept's term is the number 1.
Sum = list[tuple[float, Tree]]
# Gives a few sums, likeliest first.
Propose = Callable[[WeakProblem], list[Sum]]


def proposals(
    equations: Equations,
    terms: Filling,
    fit: SystemFit,
    weak: WeakForm,
    hole: int,
    propose: Propose,
) -> list[Filling]:
    problem = weak_problem(equations, terms, fit, weak, hole)
    if problem is None:
        return []
    moved = {j: Tree.node(~int(variable)) for j, variable in enumerate(equations.holes[hole])}
    return [
        tuple(RateTerm(hole, weight, Shape(tree.substituted(moved))) for weight, tree in total)
        for total in propose(problem)
    ]


def weak_problem(
    equations: Equations, terms: Filling, fit: SystemFit, weak: WeakForm, hole: int
) -> WeakProblem | None:
    """The rates are taken as linear in the hole, about a fit. None if no measured rate holds it."""
    runs = fit.shooting.runs
    outer = equations.outer
    variables = weak.variables.copy()
    hidden = np.flatnonzero(~runs.is_shown)
    variables[:, hidden] = at_nodes(runs, fit.path)[:, hidden]
    parameters = fit.shooting.system.parameters(runs.n_runs)[:, : equations.n_given]
    constants = [*fit.trial[parameters][weak.run_of].T]
    constants += [np.zeros(len(variables)) for _ in equations.holes]
    for term in terms:
        shape = values_of([term.shape], variables)[:, 0]
        constants[equations.n_given + term.hole] += term.weight * shape
    rates = outer.rates_at(variables.T, constants)
    of_hole = equations.n_given + hole

    def derivatives(index: int) -> list[np.ndarray]:
        increment = RELATIVE_STEP * (np.abs(constants[index]).max() or 1 / RELATIVE_STEP)
        perturbed = [value + increment * (j == index) for j, value in enumerate(constants)]
        pairs = zip(outer.rates_at(variables.T, perturbed), rates, strict=True)
        return [(new - old) / increment + 0 * constants[of_hole] for new, old in pairs]

    by_hole = derivatives(of_hole)
    states = [s for s, rows in enumerate(weak.rows) if len(rows.changes) and by_hole[s].any()]
    parts = []
    for state in states:
        integrals, changes, factor = weak.rows[state]
        rest = integrals @ (rates[state] - by_hole[state] * constants[of_hole])
        parts.append(WeakRows(integrals @ sparse.diags(by_hole[state]), changes - rest, factor))
    if not (parts and all(np.isfinite(part.changes).all() for part in parts)):
        return None
    others = [np.zeros((sum(len(part.changes) for part in parts), 1))]
    for index in set(range(outer.n_constants)) - {of_hole}:
        by_run = np.eye(runs.n_runs)[weak.run_of] if outer.is_by_run[index] else 1.0
        moves = derivatives(index)
        others.append(np.vstack([weak.rows[s].apply(moves[s][:, None] * by_run) for s in states]))
    columns = np.nan_to_num(np.hstack(others), posinf=0.0, neginf=0.0)
    columns /= np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    allowed = equations.holes[hole]
    totals = np.pad(weak.totals, [(0, 0), (0, runs.inputs.shape[1])])
    totals = totals[totals[:, allowed].sum(axis=1) == totals.sum(axis=1)][:, allowed]
    problem = WeakProblem(variables[:, allowed], tuple(parts), orth(columns, 1e-6), totals)
    return _lumped(problem) if len(variables) > _MAX_NODES else problem


def _lumped(problem: WeakProblem) -> WeakProblem:
    """With neighbouring nodes joined at their mean, as in the midpoint rule."""
    n = len(problem.X)
    groups = sparse.csr_matrix((np.ones(n), (np.arange(n), np.arange(n) * _MAX_NODES // n)))
    X = groups.T @ problem.X / (groups.T @ np.ones((n, 1)))
    parts = tuple(part._replace(integrals=part.integrals @ groups) for part in problem.parts)
    return replace(problem, X=X, parts=parts)
