"""A formula in which some constants go by label, pooled towards a typical value.

That is a mixed-effects model, and its evidence is Laplace's approximation. See Pinheiro and Bates,
*Mixed-Effects Models in S and S-PLUS*.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.forms import ByLabel, Form
from ...._engine.population import FITNESS
from ...._engine.rows import Rows
from ...._engine.trees import Tree, Trees
from ...._inference.descent import converge
from ...._kernels.pricing import AS_APPROXIMATION, AS_LAW, FITTED
from ...._kernels.prior import PRIOR
from ...._kernels.regression import LEFT_OUT, TRAINING
from ....expression._formula import Formula
from ..problem import Problem
from ..report.rounding import shortened
from .pooling import pooled

_STEPS = 25
# What counts as left of a row's residual, where a label's constants all but pass through it.
_LEAST_LEFT = 0.01
# In place of a constant of the formula: a new one, which multiplies it or is added to it.
SCALE = -1
SHIFT = -2


def tree_of(formula: Formula) -> Tree:
    return Tree(np.array(formula.codes, np.int32), np.array(formula.consts))


class RandomEffect(NamedTuple):
    """A constant that varies by the labels of a column. ``gain`` is the score it should save."""

    gain: float
    symbol: int
    column: int
    precision: float


@dataclass(frozen=True, eq=False)
class MixedModel:
    """The formula gives the problem's sums. ``costs`` and ``errors`` are those without labels."""

    problem: Problem
    form: Form
    costs: np.ndarray
    errors: np.ndarray
    precisions: Mapping[int, float]
    # The new constants, whose typical value stays 1 or 0 while that is among the labels' values.
    added: frozenset[int] = frozenset()
    has_intercept: bool = True

    @classmethod
    def of(
        cls,
        problem: Problem,
        tree: Tree,
        numbers: np.ndarray,
        costs: np.ndarray,
        errors: np.ndarray,
    ) -> "MixedModel":
        names = tuple(map(str, range(len(problem.rules.box))))
        formula = Formula(
            tree.codes.tolist(),
            tree.consts.tolist(),
            [0] * tree.size,
            names,
            problem.engine.primitives,
        )
        return cls(
            problem, Form(formula, numbers.tolist(), ("",) * (numbers.max() + 1)), costs, errors, {}
        )

    @property
    def rows(self) -> Rows:
        return self.problem.likelihood.weighted.rows

    @cached_property
    def local(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The outputs; the working problem's weights and residuals; and the Jacobian, by symbol."""
        rows = self.rows
        form = self.form
        (outputs,), (jacobian,) = form.linearised(
            rows.X, form.values[None], range(len(form.symbols))
        )
        weights, target = self.problem.likelihood.weighted.loss.working(
            rows.y, outputs, rows.weights * len(rows)
        )
        return (
            outputs,
            weights,
            (target - outputs) / rows.unit,
            np.nan_to_num(jacobian / rows.unit, posinf=0.0, neginf=0.0),
        )

    @cached_property
    def judged(self) -> tuple[float, bool]:
        """The score, and whether it is that of a law."""
        problem = self.problem
        outputs, weights, residuals, jacobian = self.local
        likelihood = problem.likelihood
        costs = self.costs.copy()
        errors = self.errors[None].copy()
        for symbol, precision in self.precisions.items():
            lookup = self.form.by_label[symbol]
            information = (
                self._by_label(lookup.column, weights * jacobian[symbol] ** 2) * self.rows.unit**2
            )
            costs[[AS_LAW, AS_APPROXIMATION]] += np.log1p(
                information / precision
            ).sum() / 2 + self._price(symbol)
        predictions = likelihood.weighted.loss.link.to_prediction(outputs)
        error = likelihood.error_of(likelihood.weighted.judge(predictions[None])[0, FITNESS])
        error *= 1 + self._penalty / (weights @ residuals**2 + 1e-300)
        # Judged under the variance that its own predictions imply, or a lookup could run away on
        # rows to which the shared form gave little weight.
        if likelihood.inflates and error > likelihood.facts.floor:
            error *= likelihood.inflation(outputs[None])[0]
        # Leaving a row out costs the shared form what it did before.
        growth = np.fmax(self.errors[LEFT_OUT] / self.errors[TRAINING], 1)
        errors[0, [TRAINING, LEFT_OUT]] = error, error * growth
        score, is_law = problem.score(
            likelihood.facts, errors, costs[None], np.array([self.has_intercept])
        )
        return float(score[0]) if self._is_allowed() else np.inf, bool(is_law[0])

    @cached_property
    def left_out(self) -> np.ndarray:
        """The error on each row, had the constants of its labels been fitted without it."""
        outputs, weights, _, jacobian = self.local
        rows = self.rows
        leverages = np.zeros(len(rows))
        for column in {lookup.column for lookup in self.form.by_label.values()}:
            symbols = [s for s, lookup in self.form.by_label.items() if lookup.column == column]
            labels = rows.X[:, column].astype(np.intp)
            derivatives = (jacobian[symbols] * np.sqrt(weights)).T * rows.unit
            # The last block is for the gaps, whose label is -1.
            blocks = np.zeros((labels.max() + 2, len(symbols), len(symbols)))
            np.add.at(blocks, labels, derivatives[:, :, None] * derivatives[:, None])
            blocks += np.diag([self.precisions[symbol] for symbol in symbols])
            inverses = np.linalg.inv(blocks)[labels]
            leverages += np.einsum("ri,rij,rj->r", derivatives, inverses, derivatives)
        return (rows.y - outputs) / np.maximum(1 - leverages, _LEAST_LEFT)

    def candidate_effects(self) -> Iterator[RandomEffect]:
        """Each priced by one Gauss-Newton step. Only a shift keeps a constraint on the shape."""
        rules = self.problem.rules
        symbols = [SHIFT]
        if rules.directions is None and rules.interactions is None:
            symbols += [
                SCALE,
                *(s for s in range(len(self.form.symbols)) if s not in self.precisions),
            ]
        return (
            self.random_effect(symbol, column) for column in rules.labelled for symbol in symbols
        )

    def random_effect(self, symbol: int, column: int) -> RandomEffect:
        outputs, *_, jacobian = self.local
        derivative = (
            jacobian[symbol]
            if symbol >= 0
            else (outputs if symbol == SCALE else 1 + 0 * outputs) / self.rows.unit
        )
        gain, precision = self._best_variance(column, derivative, 0.0)
        return RandomEffect(gain - 2 * self._price(symbol), symbol, column, precision)

    def add_random_effect(self, effect: RandomEffect) -> "MixedModel":
        _, symbol, column, precision = effect
        form = self.form
        added = self.added
        has_intercept = self.has_intercept or symbol == SHIFT
        if symbol < 0:
            start, code = (1.0, op.MUL) if symbol == SCALE else (0.0, op.ADD)
            symbol = len(form.symbols)
            codes, consts, guards = form.formula[:3]
            formula = form.formula._replace(
                codes=[*codes, op.CONST, code], consts=[*consts, start, 0.0], guards=[*guards, 0, 0]
            )
            form = Form(
                formula, [*form.groups, symbol, -1], (*form.symbols, ""), by_label=form.by_label
            )
            added = added | {symbol}
        n_labels = self.problem.rules.labelled[column]
        lookup = ByLabel(column, tuple(range(n_labels)), (float(form.typical[symbol]),) * n_labels)
        form = replace(form, by_label=dict(sorted({**form.by_label, symbol: lookup}.items())))
        return replace(
            self,
            form=form,
            precisions={**self.precisions, symbol: precision},
            added=added,
            has_intercept=has_intercept,
        )

    def fitted(
        self, rows: Rows | None = None, n_steps: int = _STEPS, tolerance: float = 1e-5
    ) -> "MixedModel":
        """Other ``rows`` come with the user's own weights."""
        form = self.form
        likelihood = self.problem.likelihood
        loss = (likelihood.weighted if rows is None else likelihood.objective).loss
        fit = converge(
            form,
            rows or self.rows,
            form.values[None],
            loss,
            precisions=self.precisions,
            centred=[symbol for symbol in self.added if self._is_central(symbol)],
            n_steps=n_steps,
            tolerance=tolerance,
        )
        return replace(self, form=form.with_values(np.append(fit.values, fit.typical)))

    def with_variances_updated(self) -> "MixedModel":
        """With the variance components that maximise the marginal likelihood, one at a time."""
        form = self.form
        precisions = {}
        for symbol, lookup in form.by_label.items():
            apart = np.append(lookup.values, form.typical[symbol]) - form.typical[symbol]
            offsets = apart[self.rows.X[:, lookup.column].astype(np.intp)] * self.local[3][symbol]
            precisions[symbol] = self._best_variance(lookup.column, self.local[3][symbol], offsets)[
                1
            ]
        return replace(self, precisions=precisions)

    def rounded(self, n_rows: int) -> Form:
        """To a tenth of each constant's standard error with the others held."""
        form = self.form
        outputs, weights, residuals, jacobian = self.local
        information = jacobian**2 @ weights * n_rows / len(weights)
        noise = weights @ residuals**2 / len(weights)
        errors = np.sqrt(noise / information * np.bincount(form.symbol_of))
        values = form.with_typical(form.values)
        errors = np.append(errors[form.symbol_of], errors[list(form.by_label)])

        def shift(trial: np.ndarray) -> float:
            """In chi-squared, for each number."""
            gaps = (form.outputs(self.rows.X, trial[None])[0] - outputs) / self.rows.unit
            return float(weights @ gaps**2 / noise * n_rows / len(weights) / len(values))

        return form.with_values(shortened(values, errors / 10, shift))

    @property
    def size(self) -> int:
        whole = Trees.pack([tree_of(self.form.formula)])
        n_lookups = np.isin(self.form.groups, list(self.form.by_label)).sum()
        return int(
            self.problem.rules.tree_sizes(whole)[0]
            + 2 * n_lookups
            + (self.problem.rules.link is not None)
        )

    @property
    def _penalty(self) -> float:
        form = self.form
        apart = {
            s: (np.array(lookup.values) - form.typical[s]) / self.rows.unit
            for s, lookup in form.by_label.items()
        }
        return float(
            sum(precision * apart[s] @ apart[s] for s, precision in self.precisions.items())
        )

    def _is_central(self, symbol: int) -> bool:
        """Whether its typical value is among its labels'. If not, it must take their mean."""
        values = self.form.by_label[symbol].values
        return bool(min(values) <= self.form.typical[symbol] <= max(values))

    def _price(self, symbol: int) -> float:
        """Of naming the column and the constant, and of the variance between the labels.

        Under an exponent by label all the curves cross where the base is 1, in whatever unit.
        """
        form = self.form
        is_added = symbol < 0 or symbol in self.added
        above = zip(form.groups, form.formula.codes[1:], strict=False)
        is_exponent = not is_added and (symbol, op.POW) in above
        choice = np.log(len(self.problem.rules.labelled) * (self.costs[FITTED] + 1))
        price = PRIOR.feature + choice + PRIOR.term
        return float(price + is_added * PRIOR.constant + is_exponent * PRIOR.misuse)

    def _by_label(self, column: int, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows.X[:, column].astype(np.intp) + 1, values)[1:]

    def _best_variance(
        self, column: int, derivative: np.ndarray, offsets: np.ndarray | float
    ) -> tuple[float, float]:
        """The gain in marginal likelihood, and the precision. ``offsets`` are present effects."""
        _, weights, residuals, _ = self.local
        labels = self.rows.X[:, column].astype(np.intp)
        n_labels = self.problem.rules.labelled[column]
        found = pooled(labels, n_labels, weights, residuals + offsets, derivative)
        return found.gain, found.precision * self.rows.unit**2 if found.gain > -np.inf else 1.0

    def _is_allowed(self) -> bool:
        """It must fit the size, and pass the interval guard with the values of every label."""
        form = self.form
        problem = self.problem
        values = [np.append(lookup.values, form.typical[s]) for s, lookup in form.by_label.items()]
        n = max(map(len, values), default=1)
        consts = np.tile(form.formula.consts, (n, 1))
        for symbol, by_label in zip(form.by_label, values, strict=True):
            consts[:, np.equal(form.groups, symbol)] = np.resize(by_label, n)[:, None]
        trees = Trees.sized(
            np.tile(np.array(form.formula.codes, np.int32), n),
            consts.ravel(),
            [consts.shape[1]] * n,
        )
        first = self.rows.take(np.zeros(1, np.intp))
        return self.size <= problem.rules.max_size and bool(
            np.isfinite(problem.engine.outputs(trees, first)).all()
        )
