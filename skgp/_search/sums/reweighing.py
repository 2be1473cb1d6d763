"""Choose the variance function by description length, together with the model."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._engine.budget import untimed
from ..._engine.trees import Tree
from ..._inference.noise.variance import VarianceFunction, fit_variance_function, lowest_level
from .archive import Archive
from .models import Models
from .problem import Problem


class Anchor(NamedTuple):
    """The sum that a likelihood is near, and the noise about it. Without one, see ``problem``."""

    tree: Tree | None = None
    variance: VarianceFunction = VarianceFunction()

    def problem(self, other: Problem) -> Problem:
        """Near the best constant; or, if the noise follows the prediction, near the target."""
        likelihood = other.likelihood
        rows = likelihood.objective.rows
        loss = likelihood.objective.loss
        near = rows.y * np.nan if self.tree is None else other.values(self.tree)
        if not np.isfinite(near).all():
            near = loss.link.to_sum(np.full(len(rows), likelihood.objective.constant))
            near = rows.y if self.variance.power else near
        return other.under(near=near, noise=replace(other.noise, variance=self.variance))


def first_anchor(problem: Problem, kind: str) -> Anchor:
    """Errors relative to the target, if the user has ruled out constant noise."""
    y = problem.likelihood.objective.rows.y
    top = float(np.abs(y).max()) or 1.0
    floor = 0.0 if kind == "relative" else lowest_level(y) / top
    return Anchor(
        None,
        VarianceFunction(1.0, floor, top) if kind in ("relative", "power") else VarianceFunction(),
    )


def best_anchor(archive: Archive, kind: str, found: list[Models]) -> Anchor:
    """``kind`` is that of the parameter ``noise``.

    A model shows its noise only once it is fitted under about the right one. So the leaders, and
    what was found apart, are tried under the present noise and under both extremes.
    """
    problem = archive.problem
    present = archive.problem.noise.variance
    if kind == "constant":
        # As in a textbook test, the noise is that of the fuller model: the constant's holds the
        # signal too, and would make any gain look like chance.
        order = archive.results.score.argsort(kind="stable")
        is_fuller = (archive.results.sizes[order] > 1) & np.isfinite(archive.results.score[order])
        return Anchor(archive.model(order[is_fuller.argmax()]).sum)
    models = Models.concatenate([archive.models.take(archive.leaders[-6:]), *found])
    models = models.take(np.flatnonzero(problem.admit(models)))
    plain = Anchor().problem(problem) if present.power else problem
    trials = [
        plain,
        first_anchor(problem, "power").problem(problem),
        *[problem] * bool(present.power),
    ]
    rows = problem.likelihood.objective.rows
    work = len(trials) * len(models.terms.codes) * len(rows)
    options = problem.engine.threads.map(partial(_options, models, kind), trials, work)
    sound = [option for of_trial in options for option in of_trial if np.isfinite(option.score)]
    for _, anchor, squares in sorted(sound, key=lambda option: option.score):
        # The user's loss has the last word: noise only decides what that cannot tell apart.
        gaps = (squares - options[0][0].squares) * rows.weights
        if kind != "auto" or not anchor.variance.power or gaps.sum() <= 2 * np.linalg.norm(gaps):
            return anchor
    return first_anchor(problem, kind)


class _Option(NamedTuple):
    score: float
    anchor: Anchor
    # Of the errors with each row left out.
    squares: np.ndarray


def _options(models: Models, kind: str, trial: Problem) -> list[_Option]:
    """The two best under this trial's noise, each scored under the noise that it shows."""
    rows = trial.likelihood.objective.rows
    results = trial.assess(models, untimed)
    best = np.argsort(results.score, kind="stable")[:2]
    options = []
    for index, (fitted, left_out) in zip(best, trial.sums(models.take(best)), strict=True):
        # Leverage makes a residual too small, and leaving its row out too large.
        seen = (rows.y - fitted) / rows.unit
        unseen = (rows.y - left_out) / rows.unit
        # Rounding has no kind of noise.
        errors = np.maximum(np.abs(seen * unseen) ** 0.5, 1e-14 * np.abs(rows.y).min() / rows.unit)
        variance = fit_variance_function(
            kind, rows.y, fitted, weighted := errors * rows.weights**0.5
        )
        assumed = trial.rows.weights @ errors**2 * (rows.unit / trial.rows.unit) ** 2
        score = results.score[index] - len(rows) * np.log(assumed)
        score += variance.deviance(fitted, weighted)
        model = trial.model(models[index], results.weights[index], score)
        options.append(_Option(score, Anchor(model.sum, variance), unseen**2))
    return options
