"""How far a model's errors count as evidence: the loss, its link, the weights and the noise."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._engine.objective import Objective
from ..._engine.population import FITNESS
from ..._engine.rows import Rows
from ..._kernels.evidence import Facts
from ..._losses import Working
from ..noise import Scatter, Serial, cells_of, pure_error

_CELL_STEPS = 10


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The loss is made quadratic near the sums of one model, whose errors also show the noise.

    Whatever the noise, solvers see only a weight for each row: one weighted least-squares problem,
    the working problem. The rest of the noise goes into the score.
    """

    objective: Objective
    near: np.ndarray
    # Rows with equal features have one number.
    cells: np.ndarray
    scatter: Scatter = field(default_factory=Scatter)
    # Each row's variance beyond that: the heavy tail.
    strays: np.ndarray | None = None
    # Or, where such rows are what a formula should explain, the sums of one that does not.
    baseline: np.ndarray | None = None
    serial: Serial | None = None
    # The share of the rows that say something new, and the error that weights hide.
    share: float = 1.0
    hidden: float = 0.0

    @classmethod
    def of(cls, objective: Objective, has_replicates: bool = True) -> Self:
        """Near the best constant."""
        rows = objective.rows
        near = objective.loss.link.to_sum(np.full(len(rows), objective.constant))
        return cls(objective, near, cells_of(rows.X) if has_replicates else np.arange(len(rows)))

    @property
    def is_squares(self) -> bool:
        """Whether the working problem is the problem itself."""
        objective = self.objective
        return objective.loss.is_squares and not objective.is_weighted and objective.limits is None

    @cached_property
    def untilted(self) -> Objective:
        """The objective, without weights that only favour a class."""
        objective = self.objective
        rows = self.objective.rows
        loss, weights = objective.loss.without_tilt(rows.y, rows.weights, self.counts)
        if loss is objective.loss:
            return objective
        return replace(objective, rows=Rows(rows.X, rows.y, weights), loss=loss)

    @cached_property
    def weighted(self) -> Objective:
        """That, with each row's weight divided by its variance."""
        rows = self.untilted.rows
        if self.strays is None and not self.scatter.power:
            return self.untilted
        sizes = self.scatter.sizes(self.near) * (1 if self.strays is None else self.strays**0.5)
        weights = rows.weights * (sizes.min() / sizes) ** 2
        return replace(self.untilted, rows=Rows(rows.X, rows.y, weights, rows.sigma))

    @cached_property
    def working(self) -> Working:
        rows = self.weighted.rows
        return self.weighted.loss.working(rows.y, self.near, rows.weights)

    @cached_property
    def rows(self) -> Rows:
        """Of the working problem."""
        if self.objective.loss.is_squares:
            return self.weighted.rows
        return Rows(self.objective.rows.X, self.working.target, self.working.weights)

    @cached_property
    def counts(self) -> np.ndarray:
        """The observations in each row. A weight can count them only where outcomes recur."""
        rows = self.objective.rows
        if rows.counts is None or 2 * len(np.unique(rows.y)) > len(rows):
            return np.ones(len(rows))
        # A cell with one outcome may hold mere copies.
        ones = np.empty(len(rows))
        ones[self.cells] = rows.y
        is_mixed = np.bincount(self.cells, rows.y != ones[self.cells]) > 0
        return np.where(is_mixed[self.cells], rows.counts, 1.0)

    @cached_property
    def facts(self) -> Facts:
        """For errors as ``error_of`` gives them."""
        if self.objective.loss.is_squares:
            return self.screening
        rows = self.weighted.rows
        loss = self.weighted.loss
        sums = self.near
        facts = self._facts_of(rows)
        if facts.n_cells == len(rows):
            return facts
        # The pure error is that of the best constant for each cell.
        for _ in range(1 if loss.is_opaque else _CELL_STEPS):
            weights, target = loss.working(rows.y, sums, rows.weights)
            steps = np.bincount(self.cells, weights * (target - sums)) / np.bincount(
                self.cells, weights
            )
            sums = (
                sums
                + (steps if loss.power == 2 or loss.is_opaque else steps.clip(-2, 2))[self.cells]
            )
        least = self.weighted.judge(loss.link.to_prediction(sums)[None])[0, FITNESS]
        return facts._replace(pure=float(np.nan_to_num(self._shares(least) * facts.variance)))

    @cached_property
    def screening(self) -> Facts:
        """For errors on the working problem."""
        return self._facts_of(self.rows)

    def error_of(self, fitness: np.ndarray) -> np.ndarray:
        """The mean square that would be as strong evidence."""
        return self._shares(fitness) * self.facts.variance

    def residuals(self, sums: np.ndarray) -> np.ndarray:
        """Scaled so that all would scatter alike, were the weights precisions."""
        rows = self.weighted.rows
        loss = self.weighted.loss
        if loss.power == 2 or loss.is_opaque:
            return (rows.y - sums) / rows.unit * np.sqrt(rows.weights)
        weights, target = loss.working(rows.y, sums, rows.weights)
        return (target - sums) * np.sqrt(weights / weights.sum(axis=-1, keepdims=True))

    def rescaling(self, sums: np.ndarray) -> np.ndarray:
        """For each row of sums, the factors that put its residuals under its own noise.

        The weights come from another model, and under them it is cheap to predict little where
        that predicts much. So each is judged by whichever of the two noises suits it less.
        """
        if not self.scatter.power:
            return np.ones((len(sums), 1))
        residuals = self.residuals(sums)
        factors = self.scatter.shifts(self.near, sums)
        factors[_squares(residuals * factors) < _squares(residuals)] = 1.0
        return factors

    @property
    def inflates(self) -> bool:
        return bool(self.serial or self.scatter.power or self.baseline is not None)

    def inflation(self, sums: np.ndarray) -> np.ndarray:
        """For each row of sums, the factor on its error for what fixed weights cannot show."""
        own = (residuals := self.residuals(sums)) * self.rescaling(sums)
        factors = _squares(self.serial.news(own) if self.serial else own) / _squares(residuals)
        if self.baseline is None:
            return factors
        return factors * np.exp(self.overstatement(self.baseline, sums) / len(self.near))

    def overstatement(self, baseline: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """How much of each model's gain in chi-squared the rows do not show.

        They show it by the scatter of what each says for it. So k rows show at most k, however far
        out they lie.
        """
        both = np.vstack([baseline, sums])
        residuals = self.residuals(both)
        squares = _squares(residuals * self.rescaling(both))
        says = residuals[0] * (residuals[0] - residuals[1:])
        shown = np.nan_to_num(says.sum(axis=1).clip(0) ** 2 / _squares(says))
        return np.maximum(len(baseline) * np.log(squares[0] / squares[1:]) - shown, 0)

    @cached_property
    def origin(self) -> float:
        rows = self.weighted.rows
        return self.weighted.loss.origin(rows.y, self.near, rows.weights, self.working)

    @property
    def fitness_near(self) -> float:
        return self._fitness[0]

    @cached_property
    def _fitness(self) -> np.ndarray:
        """Of the model that it is near, and of the best constant."""
        weighted = self.weighted
        guesses = weighted.loss.link.to_prediction(self.near), 0 * self.near + weighted.constant
        return weighted.judge(np.array(guesses))[:, FITNESS]

    def _shares(self, fitness: np.ndarray) -> np.ndarray:
        whole = next((x for x in self._fitness[::-1] - self.origin if 0 < x < np.inf), 1.0)
        return (np.maximum(fitness - self.origin, 0) / whole) ** self.objective.loss.power

    def _facts_of(self, rows: Rows) -> Facts:
        level = (rows.mean / rows.unit) ** 2
        n_cells = self.cells.max() + 1.0
        floor = 1e-25 * rows.variance + 1e-30 * level + 1e-300
        known = 0.0 if rows.sigma is None else float(rows.weights @ (rows.sigma / rows.unit) ** 2)
        spread = (self.untilted.rows if self.objective.loss.is_squares else rows).spread
        return Facts(
            n_rows=float(self.counts.sum()),
            n_cells=float(n_cells),
            share=self.share,
            variance=rows.variance or 1.0,
            level=level,
            remoteness=_remoteness(self.objective.rows.box),
            extent=(spread / rows.unit) ** 2 or 1.0,
            floor=floor,
            resolution=max(floor, (0.01 * _last_digit(rows.y) / rows.unit) ** 2),
            pure=pure_error(self.cells, rows.centred, rows.weights) if n_cells < len(rows) else 0.0,
            known=known,
            hidden=self.hidden * rows.variance,
        )


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("mr,mr->m", rows, rows)


def _remoteness(box: np.ndarray) -> float:
    """As if each feature were spread evenly over its range."""
    low, high = box[box[:, 0] < box[:, 1]].T
    return float(1 + 3 * np.square((high + low) / (high - low)).max(initial=0.0))


def _last_digit(y: np.ndarray) -> float:
    """The step of a target that has at most four digits, or else 0."""
    steps = 10.0 ** (np.floor(np.log10(np.ptp(y) or 1.0)) - np.arange(4))
    is_whole = np.abs(np.rint(multiples := y / steps[:, None]) - multiples).max(axis=1) < 1e-6
    return float(steps[is_whole].max(initial=0.0))
