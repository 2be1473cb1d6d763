"""What follows the last generation: further searches for the best formula, and its lookups."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._engine.budget import Budget, OutOfTime
from ..._engine.rows import Rows
from ..._kernels.prior import PRIOR
from ..strategy import Others
from .algebra.tidying import Tidier
from .archive import RULED_OUT, Archive
from .confirmation import after_ratios, confirmed
from .errors_in_x import orthogonal
from .labels.lookups import with_lookups_fitted
from .labels.search import LabelSearch
from .problem import Problem
from .proposers.pruning import pruned
from .report.finding import Finding
from .report.finishing import Finisher
from .report.outliers import with_even_noise_if_likelier, with_outliers_set_aside
from .response_surface import with_response_surface
from .reweighing import MANY_ROWS, reweighed
from .schedule import PROGRESS, Proposer, Schedule, Turn
from .structure import Structure

# Idle generations after which a search without the outliers ends.
_IDLE_PAST_OUTLIERS = 5
# A law with constants by label has at most so many numeric features.
_FEW_FEATURES = 4


@dataclass
class Ending:
    """Its fields are those of the search."""

    structure: Structure | None
    noise: str
    training: Rows
    budget: Budget
    tidier: Tidier
    finisher: Callable[[Problem], Finisher]
    proposers: Callable[[Problem], list[Proposer]]
    turn: Turn

    def settled(self, archive: Archive) -> Archive:
        """For a loose fit: without weights that mislead, and without idle parts."""
        is_weighted = self.noise == "auto" and archive.problem.noise.variance.power
        if is_weighted and archive.unexplained > PRIOR.near_a_law:
            _, archive = reweighed(archive, self.noise, [])
        if self.structure or archive.is_among_laws:
            return archive
        return pruned(archive, self.tidier, self.turn)

    def challenged(self, archive: Archive) -> tuple[Archive, bool]:
        """With the rivals that a law must meet; and whether the last of them left it standing."""
        if self.structure:
            return self._past_outliers(archive), True
        archive = self._past_outliers(after_ratios(archive, self.tidier, self.noise, self.turn))
        with self.turn.budget.time_cut_to(0.4):
            archive, is_confirmed = confirmed(archive, self.tidier, self.proposers, self.turn)
        # The quadratic wins as a whole, so none of its terms has been tested.
        last = with_response_surface(archive)
        return last, is_confirmed and last is archive

    def _past_outliers(self, archive: Archive) -> Archive:
        """Outliers have blurred what tells one law from another, so search on without them.

        Otherwise a few mistyped rows often leave a wrong form, which then passes for a law.
        """
        if archive.is_exact or not archive.results.is_law[archive.best]:
            return archive
        if self.noise == "auto":
            archive = with_even_noise_if_likelier(archive)
        if (clear := with_outliers_set_aside(archive)).problem.noise.outliers is None:
            return archive
        # The leaders are now free of their pull, and show how far out they lie.
        clear = with_outliers_set_aside(clear)
        schedule = Schedule(self.proposers(clear.problem))
        n_idle = 0
        with suppress(OutOfTime), self.turn.budget.time_cut_to(0.5):
            while n_idle < _IDLE_PAST_OUTLIERS and clear.results.is_law[clear.best]:
                n_idle = 0 if schedule.advance(clear, self.turn) > PROGRESS else n_idle + 1
        return clear

    def with_lookups(
        self, problem: Problem, chosen: Finding, others: Others
    ) -> tuple[Finding, Others]:
        finisher = self.finisher(problem)

        def finished(model: Any) -> Any:
            if not isinstance(model, Finding):
                return model
            is_close = model.score < chosen.score + RULED_OUT / 2
            return with_lookups_fitted(model, finisher, is_close and not self.budget.out_of_time)

        return finished(chosen), lambda: list(map(finished, others()))

    def with_labels(
        self, archive: Archive, chosen: Finding, others: Others
    ) -> tuple[Finding, Others]:
        if not (self.structure.by_label if self.structure else _may_hide_a_law(archive)):
            return chosen, others
        # Correlation may be the labels' own effects, so it gets no allowance.
        noise = replace(
            archive.problem.noise, correlation=None, shared_error=None, effective_share=1.0
        )
        archive = Archive(archive.problem.under(noise=noise), archive.models)
        search = LabelSearch(self.structure, self.noise, self.finisher, self.proposers, self.turn)
        found = [replace(f, score=f.score + chosen.score) for f in search.findings(archive)]
        # A template's constants go by label whatever that gains.
        found, rest = (found, list) if self.structure and found else ([*found, chosen], others)
        best = min(found, key=lambda finding: finding.score)
        return best, lambda: [*(finding for finding in found if finding is not best), *rest()]

    def orthogonal(
        self, problem: Problem, chosen: Finding, others: Others
    ) -> tuple[Finding, Others]:
        refitted = partial(
            orthogonal, rows=self.training, problem=problem, structure=self.structure
        )
        return refitted(chosen), lambda: list(map(refitted, others()))


def _may_hide_a_law(archive: Archive) -> bool:
    """Even with fixed lookups, many rows would show it, or else a fair fit in a few features."""
    if archive.is_among_laws or len(archive.problem.rows) < MANY_ROWS:
        return True
    n_features = np.isin(~archive.rules.numbers, archive.model(archive.best).sum.codes).sum()
    return archive.unexplained < PRIOR.loose_fit and n_features <= _FEW_FEATURES
