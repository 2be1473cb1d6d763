"""Fit many forms, each from several starts, and spend ever more steps on ever fewer of them.

This is successive halving, from Karnin, Koren and Somekh's *Almost Optimal Exploration in
Multi-Armed Bandits*.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...._engine.budget import Budget
from ...._engine.trees import Trees
from ...._kernels.regression import TRAINING
from ..archive import is_first_of_run
from ..models import Models
from ..problem import Problem

_ROWS = 128
# A number is idle if a tenth more changes the squared error by less than this share.
_IDLE = 1e-6


def on_few_rows(whole: Problem, rng: np.random.Generator) -> Problem:
    """The working problem, on a sample if it is long. The archive will check the monotonicity."""
    rows = whole.rows
    if len(rows) > 2 * _ROWS:
        rows = rows.take(rng.choice(len(rows), _ROWS, replace=False))
    return whole.derived(rows, replace(whole.rules, directions=None))


def best_starts(
    problem: Problem, models: Models, n_starts: int, n_kept: int, budget: Budget
) -> np.ndarray:
    """The places of each form's closest finite starts. A form has ``n_starts`` models in a row."""
    models = models.only(np.arange(budget.affordable(len(models)) // n_starts * n_starts))
    if not len(models):
        return np.empty(0, np.intp)
    errors = np.fmin(problem.fitter.fit(models, budget.check_time).errors[:, TRAINING], np.inf)
    budget.charge(errors * np.nan)
    ranked = errors.reshape(-1, n_starts).argsort(axis=1, kind="stable")[:, :n_kept]
    places = (ranked + np.arange(0, len(models), n_starts)[:, None]).ravel()
    return places[np.isfinite(errors[places])]


def halved(
    problem: Problem, models: Models, rounds: Sequence[tuple[int, int]], budget: Budget
) -> Models:
    """Each round has the number of models that it tunes, and its steps."""
    models = models.take(np.flatnonzero(problem.admit(models)))
    for n_models, n_steps in rounds:
        if len(models) > n_models:
            score = problem.screen(models, budget.check_time)[0]
            order = np.argsort(score, kind="stable")
            models = models.take(order[is_first_of_run(score[order], 1e-3)][:n_models])
        models = problem.tuned(models, n_steps)
    return models


def without_limits(problem: Problem, models: Models) -> Models:
    """Without those that have a number so far out that its value does not matter.

    Such a model is another form in disguise, as ``exp(-1e20*x)`` is a test for zero.
    """
    terms = models.terms
    owners = problem.score.owners(terms)
    holders = np.flatnonzero(owners == np.arange(len(owners)))
    if not len(holders):
        return models
    model_of = np.arange(len(models)).repeat(models.total(terms.sizes))[holders]
    # A copy of its model for each number, with that number changed.
    copies = models.take(model_of)
    marked = Trees(terms.codes, owners.astype(float), terms.offsets)
    copied_owners = Models(marked, models.members, models.has_intercept).take(model_of).terms.consts
    copies.terms.consts[copied_owners == holders.repeat(copies.total(copies.terms.sizes))] *= 1.1
    before = problem.errors(models)[model_of, TRAINING]
    is_idle = np.abs(problem.errors(copies)[:, TRAINING] - before) < _IDLE * before
    return models.take(np.setdiff1d(np.arange(len(models)), model_of[is_idle]))
