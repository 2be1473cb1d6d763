"""The evidence for filled equations: how their trajectories follow the data, less their price."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ... import _operators as op
from ..._engine.trees import Trees
from ..._kernels.pricing import AS_LAW
from ..._kernels.prior import PRIOR
from ..._kernels.trees import Alphabet
from ..sums.algebra.tidying import Tidier
from ..sums.constraints.rules import Rules
from ..sums.score import DescriptionLength
from .equations import Equations, FilledSystem, Filling, RateTerm, Shape
from .fitting import SystemFit
from .runs import Runs
from .shooting import FINE_TOLERANCE, Shooting, piece_firsts
from .starts import magnitudes, weak_fit
from .system import System
from .weak import WeakForm

# Nats, for a term's sign and its place in a sum, and for saying that it has no weight of its own.
PRICE_OF_A_TERM = 1.5
_BARE = 2.0
# Nats. Trials that seem further behind after their first steps are not finished.
_HOPELESS = 10.0
# The last steps of a trial, which are three times as many, may gain so many times what it last did.
_PERSISTENCE = 3.0


class Judged(NamedTuple):
    filled: FilledSystem
    fit: SystemFit
    score: float  # in nats, and lower is likelier


def score_of(judged: Judged) -> float:
    return judged.score


def is_direct(equations: Equations, runs: Runs) -> bool:
    """Whether each hole is a whole rate, and a smoother gives all that it depends on."""
    return bool(equations.sought and runs.is_shown.all())


def structure(terms: Filling) -> frozenset[object]:
    """What a system is, apart from its numbers."""
    groups: dict[int, list[RateTerm]] = {}
    for j, term in enumerate(terms):
        groups.setdefault(~j if term.tie is None else term.tie, []).append(term)

    def signed(group: list[RateTerm]) -> frozenset[object]:
        first = min(group, key=lambda term: term.hole).weight < 0
        return frozenset((t.hole, t.shape.key, t.is_bare, (t.weight < 0) == first) for t in group)

    n_curves = len({term.shape.identity for term in terms if len(term.shape.free)})
    return frozenset([*map(signed, groups.values()), n_curves])


@dataclass
class Judge:
    equations: Equations
    runs: Runs
    weak: WeakForm
    max_size: int
    codes: frozenset[int]
    # Single shooting uses all that the runs say, but needs constants that are nearly right.
    is_whole: bool = False
    seen: dict[frozenset[object], Judged] = field(default_factory=dict)

    @property
    def is_direct(self) -> bool:
        return is_direct(self.equations, self.runs)

    @cached_property
    def tidier(self) -> Tidier:
        return Tidier({op.CONST, *self.codes}, self.weak.variables, ())

    def shooting(self, system: System) -> Shooting:
        sizes, scales = magnitudes(system, self.runs, self.weak.pace)
        tolerance = float(np.clip(1e-4 * self.weak.noise, FINE_TOLERANCE, 1e-6))
        firsts = (
            self.runs.offsets[:-1] if self.is_whole else piece_firsts(self.runs, self.weak.pace)
        )
        return Shooting(system, self.runs, firsts, sizes, scales, tolerance)

    def allows(self, filled: FilledSystem) -> bool:
        """No rate may be too long, and each constant needs two measurements."""
        pairs = zip(filled.system.rates, self.equations.outer.rates, strict=True)
        is_short = all(rate.size <= max(self.max_size, outer.size) for rate, outer in pairs)
        return is_short and 2 * len(filled.values) <= self.runs.counts.sum()

    def judged(self, terms: Filling, near: Judged, is_rough: bool = False) -> Judged:
        """Fit from the terms' own numbers, and from the rest of a system that is judged already."""
        key = structure(terms)
        filled = self.equations.filled(terms)
        if not self.allows(filled):
            return near._replace(score=np.inf)
        shooting = self.shooting(filled.system)
        given = near.fit.parameters[: shooting.n_parameters - len(filled.values)]
        options = [np.append(given, filled.values)]
        is_new = key not in self.seen
        if is_new and is_rough and self.runs.is_shown.all() and not self.is_direct:
            constants = options[0][filled.system.parameters(self.runs.n_runs)].mean(axis=0)
            better, _ = weak_fit(filled.system, self.weak, constants[None], shooting.magnitudes, 15)
            options.append(better[0, filled.system.constant_of(self.runs.n_runs)])
        paths = near.fit.path, np.where(self.runs.is_shown, self.weak.states, near.fit.path)
        trials = np.array([shooting.trial(values, path) for values in options for path in paths])
        trials = np.clip(trials, *shooting.bounds)
        errors = shooting.errors(trials)
        precision = 0.1 / self.runs.counts.sum()
        # A system that went astray from a poor start gets another chance from a better one.
        if not is_new and not errors.min() < self.seen[key].fit.error:
            return self.seen[key]
        fit = SystemFit(shooting, trials[errors.argmin()])
        score = np.inf
        for n_steps in (4, 8, 25) if np.isfinite(errors.min()) else ():
            fit = fit.improved(n_steps, precision)
            before = score
            score = self.score(filled, fit)
            left = self.gain(fit, fit.predicted_reduction)
            # Far from the data, Gauss-Newton promises much more than its steps have been gaining.
            within_reach = min(left, _PERSISTENCE * (before - score))
            if left < 0.1 or score - within_reach > near.score + _HOPELESS:
                break
        self.seen[key] = found = self.of(filled, fit)
        return found

    def better(self, terms: Filling, best: Judged) -> Judged:
        """The system of those terms if it beats the best, and otherwise the best."""
        found = self.judged(terms, best)
        return found if found.score < best.score - 1e-6 else best

    def of(self, filled: FilledSystem, fit: SystemFit) -> Judged:
        values = fit.parameters[len(fit.parameters) - len(filled.values) :]
        return Judged(filled.holding(values), fit, self.score(filled, fit))

    def score(self, filled: FilledSystem, fit: SystemFit) -> float:
        """The description length: half the deviance, plus the price of the terms."""
        if not np.isfinite(fit.error):
            return np.inf
        # Under AR(1) errors, only the innovations are evidence.
        squares = fit.squares * (1 - np.maximum(fit.autocorrelations, 0) ** 2)
        deviance = fit.shooting.deviance(fit.shooting.error_of(squares[None]))[0]
        return float(deviance / 2 + self.price(filled.terms, self.price_of_constant(fit)))

    def gain(self, fit: SystemFit, reduction: float) -> float:
        """The nats that a reduction in the fit's weighted squares is worth."""
        n = self.runs.counts.sum()
        if self.runs.is_noise_known:
            return reduction / 2
        return float(-n / 2 * np.log(max(1 - reduction / n, 1e-12)))

    def price_of_constant(self, fit: SystemFit) -> float:
        """``log(n * (1 + signal / noise)) / 2`` nats: the Occam factor under Zellner's g-prior."""
        runs = self.runs
        seen = self.runs.counts > 0
        spreads = np.nanvar(runs.y[:, seen], axis=0) * runs.precisions.sum(axis=0)[seen]
        squares = np.maximum(fit.squares, runs.counts * runs.is_noise_known)[seen]
        return float(np.log(runs.counts[seen] * (1 + spreads / squares)).mean() / 2)

    def price(self, terms: Filling, per_constant: float) -> float:
        """A shape is paid for once however many equations hold it, and so are tied numbers."""
        shapes = {term.shape.key: term.shape for term in terms}
        total = sum(map(self.price_of_shape, shapes.values()))
        untied = {~j if term.tie is None else term.tie: term for j, term in enumerate(terms)}
        for term in untied.values():
            total += min(_BARE, per_constant) if term.is_bare else per_constant
        inner = {term.shape.identity: len(term.shape.free) for term in terms}
        total += per_constant * sum(inner.values())
        return float(total + PRICE_OF_A_TERM * len(terms))

    def price_of_shape(self, shape: Shape) -> float:
        """By the prior of sums, less what a leaf costs there. Here a constant has its own price."""
        if (identity := shape.identity) not in self._shape_prices:
            codes = shape.tree.codes
            leaves = PRIOR.constant * (codes == op.CONST).sum() + PRIOR.feature * (codes < 0).sum()
            price = self._prior.priced(Trees.pack([shape.tree])).costs[0, AS_LAW]
            self._shape_prices[identity] = float(price - leaves)
        return self._shape_prices[identity]

    @cached_property
    def _shape_prices(self) -> dict[bytes, float]:
        return {}

    @cached_property
    def _prior(self) -> DescriptionLength:
        variables = self.weak.variables
        box = np.column_stack([variables.min(axis=0), variables.max(axis=0)])
        # A hidden state's range is taken for harmless.
        box = np.where(np.isnan(box), [1.0, 2.0], box)
        alphabet = Alphabet(np.array(sorted(self.codes), np.int32), len(box), 1.0, -1.0, 1.0)
        return DescriptionLength(Rules(alphabet, box, len(variables), self.max_size, None))

    def restated(self, judged: Judged, terms: Filling) -> tuple[FilledSystem, SystemFit]:
        """The same trajectories, from other terms."""
        filled = self.equations.filled(terms)
        fit = judged.fit
        fresh = self.shooting(filled.system)
        shooting = replace(fit.shooting, system=fresh.system, magnitudes=fresh.magnitudes)
        given = fit.parameters[: len(fit.parameters) - len(judged.filled.values)]
        trial = np.concatenate([given, filled.values, fit.trial[len(fit.parameters) :]])
        return filled, replace(fit, shooting=shooting, trial=trial)
