"""Fit the weights of sums by least squares, and their inner constants by Levenberg-Marquardt."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._engine.budget import Clock
from ..._engine.least_squares import Fits, fit_linear, make_problems
from ..._engine.polish import polish
from ..._engine.trees import Tree, Trees, first_holders
from ..._engine.tuning import make_bench, primitives_for_kernel
from ..._kernels.prior import PRIOR
from ..._kernels.regression import TRAINING, Problems
from ..._kernels.tuning import MAX_CONSTANTS, Task, tune
from ..._losses import Working
from .likelihood import Likelihood
from .models import Models
from .points import Points
from .probes import tame_band

# A model is reweighted again if the last time gained about this much chi-squared, and half
# of what it still lags behind the model that the likelihood is near.
_WORTH_A_ROUND = 2.0
# Under a link, sums whose root mean square gap is below this share a working problem.
_NEAR = 0.12
# The kernel keeps the values of every node, which longer formulas on more rows have no room for.
_MAX_VALUES = 1 << 22
# From so many rows, fitting a term again takes longer than finding its copies.
_MERGED_ROWS = 800


class SumFit(NamedTuple):
    """A row per model. Errors are mean squares on the working problem, in the unit of its rows."""

    errors: np.ndarray
    # The intercept first.
    weights: np.ndarray
    # As fitted, and with each row left out.
    sums: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Fitter:
    points: Points
    likelihood: Likelihood

    def fit(self, models: Models, clock: Clock) -> SumFit:
        """On the working problem."""
        models, places = self._merged(models)
        with self.points.columns(models.terms, clock) as columns:
            problem_of = models.has_intercept.astype(np.int64)
            fits = self._solved(self._shared, problem_of, models, columns, False)
        return SumFit(fits.errors[places], fits.weights[places])

    def refit(self, models: Models, clock: Clock, rounds: bool = True) -> SumFit:
        """With the sums; and unless ``rounds`` is off, with the weights of the lowest loss."""
        models, places = self._merged(models)
        with self.points.columns(models.terms, clock) as columns:
            errors, weights, sums = self._refitted(models, columns, rounds)
        return SumFit(errors[places], weights[places], np.asarray(sums)[places])

    def _merged(self, models: Models) -> tuple[Models, np.ndarray | slice]:
        """The kernel takes up each model where it parts from the one before. No result changes."""
        is_worth = len(models) > 1 and len(self.points.X) >= _MERGED_ROWS
        # Variants share their parent's terms already.
        if is_worth and np.count_nonzero(models.members >= 0) <= len(models.terms):
            return models.merged()
        return models, slice(None)

    def _refitted(self, models: Models, outputs: np.ndarray, rounds: bool) -> SumFit:
        """IRLS: each round solves the working problem near each model's own sums."""
        likelihood = self.likelihood
        rows = likelihood.weighted.rows
        loss = likelihood.weighted.loss

        def fitted(chosen: Models, working: Working) -> tuple[Fits, np.ndarray]:
            if working is likelihood.working:
                problems = self._shared
                problem_of = chosen.has_intercept.astype(np.int64)
            else:
                problems = self._problems(working, chosen.has_intercept)
                problem_of = np.arange(len(chosen))
            fits = self._solved(problems, problem_of, chosen, outputs, True)
            n = len(rows)
            # The roots are the same with an intercept and without.
            roots = problems.roots[: len(np.atleast_2d(working.weights)), None, :n]
            sums = fits.residuals[:, :, :n] * (-likelihood.rows.unit / roots)
            return fits, np.add(sums, np.atleast_2d(working.target)[:, None], out=sums)

        def losses(sums: np.ndarray) -> np.ndarray:
            return loss.of_each(rows.y, loss.link.to_prediction(sums[:, TRAINING]), rows.weights)

        def keep_if_better(chosen: np.ndarray, working: Working) -> np.ndarray:
            """Returns those of the chosen models that gained enough to matter."""
            fits, trial = fitted(models.only(chosen), working)
            values = losses(trial)
            before = lowest[chosen]
            better = (values < before) & np.isfinite(fits.errors[:, TRAINING])
            for kept, new in (lowest, values), (sums, trial), (weights, fits.weights):
                kept[chosen[better]] = new[better]
            gains = before - values
            lags = values - likelihood.fitness_near
            least = np.maximum(_WORTH_A_ROUND * (values - likelihood.origin) / len(rows), lags / 2)
            # Only under a likelihood does a small gain show that the optimum is near.
            return chosen[better & ~((gains < least) & (loss.power == 1))]

        (errors, weights, *_), sums = fitted(models, likelihood.working)
        if loss.is_squares or not rounds:
            return SumFit(errors, weights, sums)
        lowest = losses(sums)
        moving = restarted = np.arange(len(models))
        if loss.link.operator is not None:
            # Newton's one step is enough for a sum that is near, unless it may be a law.
            shares = likelihood.error_of(lowest) / likelihood.facts.variance
            is_odd = ~((shares > PRIOR.loose_fit) & (shares < 1))
            shifts = (sums[:, TRAINING] - likelihood.near) ** 2 @ rows.weights
            moving = np.flatnonzero(is_odd | (shifts > _NEAR**2))
            restarted = np.flatnonzero(is_odd)
        # Reweighting only creeps up on an exact law, which plain least squares hits at once.
        if (ideal := loss.ideal(rows.y)) is not None and len(restarted):
            keep_if_better(restarted, Working(rows.weights, ideal))
        for _ in range(loss.rounds):
            if len(moving):
                working = loss.working(rows.y, sums[moving, TRAINING], rows.weights)
                moving = keep_if_better(moving, working)
        return SumFit(errors, weights, sums)

    def tuned(
        self, models: Models, owners: np.ndarray, n_steps: int, most: int = MAX_CONSTANTS
    ) -> Models:
        """Variable projection on each model's last ``most`` fitted numbers. No term is shared."""
        ends = np.zeros(len(models) + 1, np.int64)
        has_intercept = models.has_intercept
        np.add.accumulate(models.n_terms, out=ends[1:])
        terms = self._tune(models.terms, owners, ends, has_intercept, 0.0, n_steps, most)
        return Models(terms, models.members, has_intercept)

    def tuned_whole(self, formulas: Trees, owners: np.ndarray, n_steps: int) -> Trees:
        """As ``tuned``, for formulas that take no weight."""
        ends = np.arange(len(formulas) + 1)
        none = np.zeros(len(formulas), bool)
        weight = 1 / self.likelihood.rows.unit
        return self._tune(formulas, owners, ends, none, weight, n_steps, MAX_CONSTANTS)

    def converged(self, formula: Tree, numbers: np.ndarray, clock: Clock) -> Tree:
        """At the loss's own optimum. ``numbers`` counts the constants by node, with -1 for none."""
        likelihood = self.likelihood
        too_many = numbers.max() >= MAX_CONSTANTS
        if not likelihood.is_squares or too_many or formula.size * len(self.points.X) > _MAX_VALUES:
            return polish(formula, self.points.engine, likelihood.weighted, clock, numbers)
        return self.tuned_whole(Trees.pack([formula]), first_holders(numbers), 60)[0]

    def _tune(
        self,
        terms: Trees,
        owners: np.ndarray,
        ends: np.ndarray,
        has_intercept: np.ndarray,
        weight: float,
        n_steps: int,
        most: int,
    ) -> Trees:
        points = self.points
        problems = self._shared
        engine = self.points.engine
        starts = terms.offsets[ends]
        terms = Trees(terms.codes, terms.consts.copy(), terms.offsets)
        n_nodes = int((starts[1:] - starts[:-1]).max(initial=0))
        sizes = n_nodes, int((ends[1:] - ends[:-1]).max(initial=0)) + min(most, n_nodes) + 2, most
        lengths = points.features.shape[1], problems.n_training, len(points.padded_mixing)
        # A long run is for convergence, and a short one only has to tell good from bad.
        stop = n_steps, 1e-10 if n_steps > 10 else 1e-4, 1e-6 * self.likelihood.screening.floor
        data = terms.codes, terms.consts, terms.offsets, owners, points.features, engine.kernel_box

        def tune_part(part: slice) -> None:
            intercepts = has_intercept[part]
            space = engine.buffers.lend(make_bench, *sizes, fixed=lengths)
            primitives = primitives_for_kernel(engine.primitives, lengths[0])
            with space as bench, primitives as primitive:
                task = Task(*data, points.padded_mixing, primitive, weight, most, *stop)
                tune(
                    task,
                    bench,
                    problems,
                    intercepts.astype(np.int64),
                    ends[part.start :],
                    intercepts,
                )

        work = 8 * n_steps * len(terms.codes) * len(points.X)
        engine.threads.in_parts(tune_part, len(has_intercept), work)
        return terms

    @cached_property
    def band(self) -> tuple[float, float]:
        """The predictions that are not wild, in the rows' unit."""
        low, high = np.divide(tame_band(self.likelihood.rows), self.likelihood.rows.unit)
        return low, high

    @property
    def _centre(self) -> float:
        """The target's mean; or 0 under a mixing matrix, whose image of 1 is no constant."""
        return self.likelihood.rows.mean if self.points.mixing is None else 0.0

    @cached_property
    def _shared(self) -> Problems:
        return self._problems(self.likelihood.working, np.array([False, True]))

    def _problems(self, working: Working, has_intercept: np.ndarray) -> Problems:
        """With an intercept, the mean is taken off the target so that it costs no digits."""
        rows = self.likelihood.rows
        probes = (len(self.points.probes), self.band)
        targets = (working.target - self._centre * has_intercept[:, None]) / rows.unit
        problems = make_problems(working.weights, targets, *probes, self.likelihood.counts)
        problems.bands[:] -= self._centre / rows.unit * has_intercept[:, None]
        return problems

    def _solved(
        self,
        problems: Problems,
        problem_of: np.ndarray,
        models: Models,
        outputs: np.ndarray,
        sums: bool,
    ) -> Fits:
        members = np.empty((len(models), models.members.shape[1] + 1), np.int64)
        members[:, 0] = models.has_intercept * len(outputs) - 1
        members[:, 1:] = models.members
        fits = fit_linear(problems, problem_of, outputs, members, None, sums, self.points.engine)
        fits.weights[:] *= self.likelihood.rows.unit
        fits.weights[:, 0] += self._centre * models.has_intercept
        return fits
