"""Choose the variance function by description length, together with the model."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._engine.budget import untimed
from ..._engine.rows import Rows
from ..._engine.trees import Tree
from ..._inference.noise.variance import VarianceFunction, fit_variance_function, lowest_level
from ..._kernels.prior import PRIOR
from .archive import RULED_OUT, Archive
from .models import Models
from .problem import Problem

# So many rows show a law under any weights.
MANY_ROWS = 1_000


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


def reweighed(archive: Archive, kind: str, found: list[Models]) -> tuple[Anchor, Archive]:
    """Under the likeliest noise. ``kind`` is that of the parameter ``noise``."""
    anchor, plainest = _best_anchor(archive, kind, found)
    moved = _under(anchor, archive, found)
    if kind == "auto" and anchor.variance.power and _misleads(moved, plainest):
        return Anchor(), _under(Anchor(), archive, found)
    return anchor, moved


def _misleads(weighted: Archive, plainest: np.ndarray | None) -> bool:
    """Whether its weights prefer a loose formula that the user's loss would not.

    They make a true form more precise. But an approximation cannot suit all rows, and then misses
    the large ones. From ``many_rows`` that bias is the larger error.
    """
    if weighted.unexplained <= PRIOR.near_a_law or plainest is None:
        return False
    rows = weighted.problem.likelihood.objective.rows
    # A close fit is likely near a law, whose small values only the weights bring out.
    if rows.weights @ plainest <= PRIOR.near_a_law * rows.variance:
        return False
    if len(rows) >= PRIOR.many_rows and not weighted.is_among_laws:
        return True
    best = weighted.models.take(np.array([weighted.best]))
    squares = ((rows.y - weighted.problem.sums(best)[0, 1]) / rows.unit) ** 2
    return predicts_worse(squares, plainest, rows)


def _under(anchor: Anchor, archive: Archive, found: list[Models]) -> Archive:
    problem = archive.problem
    is_weighted = anchor.variance.power or problem.noise.variance.power
    if problem.likelihood.objective.loss.is_squares and not is_weighted:
        return archive
    problem = anchor.problem(problem)
    leaders = problem.tuned(archive.models.take(archive.leaders), 3)
    return Archive(problem, Models.concatenate([archive.worth_judging_again(), leaders, *found]))


def predicts_worse(squares: np.ndarray, others: np.ndarray, rows: Rows) -> bool:
    """By a paired test of the squared errors with each row left out."""
    gaps = (squares - others) * rows.weights
    return not gaps.sum() <= 2 * np.linalg.norm(gaps)


def _best_anchor(
    archive: Archive, kind: str, found: list[Models]
) -> tuple[Anchor, np.ndarray | None]:
    """With the squared errors of the best model under constant noise, if that was tried.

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
        return Anchor(archive.model(order[is_fuller.argmax()]).sum), None
    if kind == "auto" and len(problem.rows) >= MANY_ROWS and not archive.is_among_laws:
        return Anchor(), None
    members = np.union1d(
        archive.leaders[-6:], np.nan_to_num(archive.results.fitness, nan=np.inf).argmin()
    )
    models = Models.concatenate([archive.models.take(members), *found])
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
    plainest = options[0][0].squares
    sound = [option for of_trial in options for option in of_trial if np.isfinite(option.score)]
    for _, anchor, squares in sorted(sound, key=lambda option: option.score):
        # The user's loss has the last word: noise only decides what that cannot tell apart.
        if not (
            kind == "auto" and anchor.variance.power and predicts_worse(squares, plainest, rows)
        ):
            return anchor, plainest
    return first_anchor(problem, kind), plainest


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
        # What a weak fit leaves is mostly signal that is yet to be found.
        is_weak = rows.weights @ seen**2 > PRIOR.weak_fit * rows.variance
        if kind == "auto" and is_weak and len(rows) >= PRIOR.many_rows:
            variance = VarianceFunction()
        elif kind == "auto" and is_weak:
            gain = VarianceFunction().deviance(fitted, weighted) - variance.deviance(
                fitted, weighted
            )
            variance = variance if gain > RULED_OUT else VarianceFunction()
        assumed = trial.rows.weights @ errors**2 * (rows.unit / trial.rows.unit) ** 2
        score = results.score[index] - len(rows) * np.log(assumed)
        score += variance.deviance(fitted, weighted)
        model = trial.model(models[index], results.weights[index], score)
        options.append(_Option(score, Anchor(model.sum, variance), unseen**2))
    return options
