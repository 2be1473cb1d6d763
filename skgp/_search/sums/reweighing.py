"""Find the noise under which some model describes the data most briefly."""

from typing import NamedTuple

import numpy as np

from ..._engine.budget import untimed
from ..._engine.trees import Tree
from ..noise import Scatter, likeliest_scatter
from .archive import Archive
from .models import Models
from .problem import Problem


class Anchor(NamedTuple):
    """The sum that a likelihood is near, and the scatter about it. Without one, see ``problem``."""

    tree: Tree | None = None
    scatter: Scatter = Scatter()

    def problem(self, other: Problem) -> Problem:
        """Near the best constant; or, if the noise follows the prediction, near the target."""
        likelihood = other.likelihood
        rows, loss = likelihood.objective.rows, likelihood.objective.loss
        near = rows.y * np.nan if self.tree is None else other.values(self.tree)
        if not np.isfinite(near).all():
            near = loss.link.to_sum(np.full(len(rows), likelihood.objective.constant))
            near = rows.y if self.scatter.power else near
        return other.under(near=near, scatter=self.scatter)


def first_anchor(problem: Problem, kind: str) -> Anchor:
    """Errors relative to the target, if the user has ruled out constant noise."""
    sizes = np.abs(problem.likelihood.objective.rows.y)
    top = float(sizes.max()) or 1.0
    floor = 0.0 if kind == "relative" else float(np.quantile(sizes, 0.02)) / top
    return Anchor(None, Scatter(1.0, floor, top) if kind in ("relative", "power") else Scatter())


def best_anchor(archive: Archive, kind: str, found: list[Models]) -> Anchor:
    """``kind`` is that of the parameter ``noise``.

    A model shows its noise only once it is fitted under about the right one. So the leaders, and
    what was found apart, are tried under the present noise and under both extremes.
    """
    problem, present = archive.problem, archive.problem.likelihood.scatter
    if kind == "constant":
        return Anchor(archive.model(archive.best).sum)
    models = Models.concatenate([archive.models.take(archive.leaders[-6:]), *found])
    models = models.take(np.flatnonzero(problem.admit(models)))
    plain = Anchor().problem(problem) if present.power else problem
    trials = [
        plain,
        first_anchor(problem, "power").problem(problem),
        *[problem] * bool(present.power),
    ]
    rows, options = problem.likelihood.objective.rows, []
    for trial in trials:
        results, weights = trial.assess(models, untimed), trial.rows.weights
        best = np.argsort(results.score, kind="stable")[:2]
        for index, (fitted, left_out) in zip(best, trial.sums(models.take(best)), strict=True):
            # Leverage makes a residual too small, and leaving its row out too large.
            errors = (rows.y - fitted) / rows.unit
            errors = np.sqrt(np.abs(errors * (rows.y - left_out) / rows.unit))
            # Rounding has no kind of noise.
            errors = np.maximum(errors, 1e-14 * np.abs(rows.y).min() / rows.unit)
            scatter = likeliest_scatter(kind, fitted, errors * np.sqrt(rows.weights))
            assumed = len(rows) * np.log(weights @ errors**2 * (rows.unit / trial.rows.unit) ** 2)
            score = (
                results.score[index]
                - assumed
                + scatter.deviance(fitted, errors * np.sqrt(rows.weights))
            )
            model = trial.model(models[index], results.weights[index], score)
            if np.isfinite(score):
                options.append(
                    (score, Anchor(model.sum, scatter), ((rows.y - left_out) / rows.unit) ** 2)
                )
        if trial is plain:
            to_match = ((rows.y - plain.sums(models.take(best[:1]))[0, 1]) / rows.unit) ** 2
    for _, anchor, squares in sorted(options, key=lambda option: option[0]):
        # The user's loss has the last word: noise only decides what that cannot tell apart.
        gaps = (squares - to_match) * rows.weights
        if kind != "auto" or not anchor.scatter.power or gaps.sum() <= 2 * np.linalg.norm(gaps):
            return anchor
    return first_anchor(problem, kind)
