"""An archive of the best few models of each size."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from ..._engine.budget import Clock, untimed
from ..._engine.population import front_of
from ..._kernels.members import N_RIVALS, choose_members
from ..._kernels.prior import PRIOR
from .models import Models, Skeleton
from .problem import Problem, Results

# Models whose errors agree to this share are taken for one model, written in two ways.
_ALIKE = 1e-4
# A formula of more nodes than these may be hiding a shorter one.
PLAIN_SIZE = 12
# A rival this far behind has a thousandth of the best model's evidence.
RULED_OUT = 14.0
# The share by which a longer formula must lower the squared error to be listed.
_WORTH_LISTING = 0.05
# In score, for each node. A node of an approximation costs about twice this.
_LARGEST_REBATE = 1.5

Assessed = tuple[Models, Results]


class Archive:
    """Its members go by rising size, then score. The first is the simplest, and always stays."""

    def __init__(self, problem: Problem, models: Models) -> None:
        self.problem = problem
        self.rules = problem.rules
        models = models.only(np.flatnonzero(problem.admit(models) | (np.arange(len(models)) == 0)))
        self._keep([(models, problem.assess(models, untimed))])

    @classmethod
    def of(cls, problem: Problem, skeletons: Sequence[Skeleton] = ()) -> "Archive":
        """With the constant, and these."""
        return cls(problem, problem.packed([Skeleton([], True), *skeletons]))

    @property
    def models(self) -> Models:
        return self._content[0]

    @property
    def results(self) -> Results:
        return self._content[1]

    @property
    def best(self) -> int:
        return int(self.results.score.argmin())

    @property
    def unexplained(self) -> float:
        return float(self.results.unexplained[self.best])

    @property
    def is_exact(self) -> bool:
        return bool(self.results.is_exact[self.best])

    @property
    def is_solved(self) -> bool:
        """Whether the best is exact, and too short to be hiding a shorter law."""
        return self.is_exact and self.results.sizes[self.best] <= 2 * PLAIN_SIZE

    @property
    def is_among_laws(self) -> bool:
        return bool(self.results.is_law[self.best] or self.unexplained < PRIOR.near_a_law)

    @property
    def is_weak(self) -> bool:
        return self.unexplained > PRIOR.weak_fit

    @property
    def leaders(self) -> np.ndarray:
        """The members that score better than all smaller ones."""
        score = self.results.score
        return np.flatnonzero(score <= np.minimum.accumulate(score))

    @property
    def front(self) -> np.ndarray:
        """The likeliest of each size, if it clearly beats all smaller ones in error or in score."""
        results = self.results
        order = np.lexsort((results.score, results.sizes))
        firsts = order[np.diff(results.sizes[order], prepend=0) > 0]
        keys = (
            np.ceil(np.log(results.unexplained) / _WORTH_LISTING),
            np.ceil((results.score - results.score.min()) / 2),
        )
        fronts = [firsts[front_of(results.sizes[firsts], key[firsts])] for key in keys]
        return np.union1d(np.concatenate(fronts), results.loss.argmin())

    def ahead(self, rng: np.random.Generator, among: np.ndarray | bool = True) -> int:
        """The best member if nodes were cheaper, by a share that is drawn.

        A term may pay only together with the next, so a search must grow past its best, as the
        forward pass of MARS does.
        """
        rebates = rng.uniform(0, _LARGEST_REBATE) * self.results.sizes
        return int(np.where(among, self.results.score - rebates, np.inf).argmin())

    def rivals(self, most: int, reach: float) -> np.ndarray:
        """The likeliest members that differ in more than their numbers."""
        score = self.results.score
        n_close = np.count_nonzero(score <= score.min() + reach)
        firsts = dict[Any, int]()
        for index in np.argsort(score, kind="stable")[:n_close]:
            firsts.setdefault(self.models[index].form, index)
        return np.array(list(firsts.values())[:most], np.int64)

    def worth_judging_again(self) -> Models:
        """Under a loss that is dear to fit, only the best of each size and the closest rivals."""
        if self.problem.likelihood.objective.loss.is_squares:
            return self.models
        is_kept = is_first_of_run(self.results.sizes)
        is_kept[self.results.score.argsort(kind="stable")[:N_RIVALS]] = True
        return self.models.only(is_kept.nonzero()[0])

    def lineages(self) -> list["Archive"]:
        """The members without a ridge term, and any with one. Each kind has its own leaders."""
        if self.rules.ridge is None:
            return [self]
        if (found := self.models.memory.get("lineages")) is None:
            has_ridge = self.rules.in_ridge_term(self.models) > 0
            kinds = (~has_ridge, has_ridge) if has_ridge.any() else ()
            found = self.models.memory["lineages"] = [self._part(kind) for kind in kinds]
        return found or [self]

    def _part(self, is_member: np.ndarray) -> "Archive":
        part = copy(self)
        kept = np.append(0, 1 + np.flatnonzero(is_member[1:]))
        part._content = self.models.only(kept), Results(*(column[kept] for column in self.results))
        return part

    def model(self, index: int) -> Any:
        weights = self.results.weights[index]
        score = float(self.results.score[index])
        return self.problem.model(self.models[index], weights, score)

    def lag(self, scores: np.ndarray, sizes: np.ndarray, of_members: np.ndarray) -> np.ndarray:
        """How far each score is behind that of the best member that is no larger."""
        to_beat = np.minimum.accumulate(np.minimum(of_members, 1e300))
        return scores - to_beat[self.results.sizes.searchsorted(sizes, side="right") - 1]

    def offer(self, models: Models, clock: Clock) -> None:
        self.merge([self.assessed(models, clock)])

    def assessed(self, models: Models, clock: Clock) -> Assessed | None:
        """Those that keep the rules, if any. It changes nothing, so threads may call it at once."""
        if not (admitted := self.problem.admit(models)).all():
            models = models.take(admitted.nonzero()[0])
        if len(models) and self.problem.likelihood.objective.loss.power == 1:
            models = models.take(self._with_a_chance(models, clock))
        return (models, self.problem.assess(models, clock)) if len(models) else None

    def _with_a_chance(self, models: Models, clock: Clock) -> np.ndarray:
        """Those that would be kept by their scores on the working problem.

        A deviance is dear to evaluate, and its working problem is close to it.
        """
        screen = np.append(self.results.screen, self.problem.screen(models, clock)[0])
        sizes = np.append(self.results.sizes, self.problem.sizes(models))
        n = len(self.models)
        kept = self._kept([self.models, models], sizes, screen, screen)
        return np.sort(kept[kept >= n]) - n

    def merge(self, offers: Sequence[Assessed | None]) -> None:
        if any(offers):
            self._keep([self._content, *filter(None, offers)], len(self.models))

    def _keep(self, parts: Sequence[Assessed], n_members: int = 0) -> None:
        models, each = zip(*parts, strict=True)
        results = Results(*map(np.concatenate, zip(*each, strict=True)))
        levels = np.rint(np.log(results.unexplained) / _ALIKE)
        kept = self._kept(models, results.sizes, results.score, levels)
        if len(kept) != n_members or kept.max() >= n_members:
            # One value, so that Ctrl-C cannot part the two.
            columns = [column[kept] for column in results]
            self._content = Models.concatenate(models).take(kept), Results(*columns)

    def _kept(
        self, parts: Sequence[Models], sizes: np.ndarray, score: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        ridge = np.concatenate([self.rules.in_ridge_term(models) for models in parts])
        ranked = score.argsort(kind="stable")
        bins, kept = np.empty((2, len(score)), np.int64)
        return kept[: choose_members(ranked, score, levels, sizes, ridge, bins, kept)]


def is_first_of_run(rising: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """Whether each value is above the one before it."""
    is_first = np.ones(len(rising), bool)
    is_first[1:] = rising[1:] - rising[:-1] > tolerance
    return is_first


def occurrences(keys: np.ndarray) -> np.ndarray:
    """For each key, the number of times that it has come before."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return counts
