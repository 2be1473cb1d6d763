"""Errors in the features. The search takes effective variances, and the last fit is orthogonal."""

from dataclasses import replace

import numpy as np

from ..._engine.forms import Form
from ..._engine.rows import Rows
from ..._engine.trees import Trees
from ..._inference.jacobian import jacobian_of, norms, span_of_matrix
from ..._inference.orthogonal import orthogonal_fit, shifted_rows, with_effective_variances
from ...expression._categories import lookup_spans
from ...expression._formula import Formula
from .archive import Archive
from .labels.mixed_model import tree_of
from .models import Models
from .problem import Problem
from .report.finding import Finding
from .report.rounding import shortened
from .structure import Structure, with_signs_folded


def under_effective_variances(archive: Archive, rows: Rows) -> Archive:
    """Those of the best formula that is no constant. ``rows`` have the user's own deviations."""
    problem = archive.problem
    scores = np.where(archive.results.sizes > 1, archive.results.score, np.inf)
    trees = Trees.pack([archive.model(int(scores.argmin())).tree])
    engine = problem.engine.unguarded
    effective = with_effective_variances(lambda X: engine.outputs(trees, Rows(X, rows.y))[0], rows)
    objective = problem.likelihood.objective
    weighted = Rows(objective.rows.X, rows.y, effective.weights, effective.sigma, rows.counts)
    problem = problem.under(objective=replace(objective, rows=weighted))
    leaders = problem.tuned(archive.models.take(archive.leaders), 3)
    return Archive(problem, Models.concatenate([archive.worth_judging_again(), leaders]))


def orthogonal(
    finding: Finding, rows: Rows, problem: Problem, structure: Structure | None
) -> Finding:
    """With the numbers of orthogonal distance regression, unless they break a constraint."""
    if not isinstance(finding, Finding) or finding.is_exact or finding.tree.size == 1:
        return finding
    tree, keys = finding.numbered
    is_free = keys >= 0
    lookups = list(lookup_spans(tree.codes))
    is_free[[first + 1 for first, _ in lookups]] = False
    if not is_free.any():
        return finding
    groups = np.full(tree.size, -1)
    pairs = np.column_stack([keys, tree.consts])[is_free]
    groups[is_free] = np.unique(pairs, axis=0, return_inverse=True)[1].ravel()
    names = tuple(map(str, range(rows.X.shape[1])))
    nodes = tree.codes.tolist(), tree.consts.tolist(), [0] * tree.size
    formula = Formula(*nodes, names, problem.engine.primitives)
    form = orthogonal_fit(Form(formula, groups.tolist(), ("",) * (groups.max() + 1)), rows)
    short = tree_of(_rounded(form, shifted_rows(form, rows)).formula)
    printed = with_signs_folded(short) if structure else short
    if not (problem.rules.keeps(printed) and np.isfinite(problem.values(printed)).all()):
        return finding
    parts = structure.parts_of(short) if structure and not lookups else finding.parts
    unrounded = np.array(form.formula.consts)
    return replace(finding, tree=printed, numbered=(short, keys), unrounded=unrounded, parts=parts)


def _rounded(form: Form, shifted: Rows) -> Form:
    """To a tenth of each number's standard error."""
    assert shifted.sigma is not None
    outputs, jacobian = jacobian_of(form, shifted.X, form.values)
    errors = norms(span_of_matrix(jacobian.weighted(1 / shifted.sigma).values).to_basis)

    def chi_squared(trial: np.ndarray) -> float:
        return float(
            norms((form.outputs(shifted.X, trial[None])[0] - outputs) / shifted.sigma) ** 2
        )

    return form.with_values(shortened(form.values, errors / 10, chi_squared))
