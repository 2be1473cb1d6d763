"""The problem whose models are fillings of a structure, and the way to finish those."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..._engine.budget import Clock, OutOfTime
from ..._engine.least_squares import padded_length
from ..._engine.objective import Objective
from ..._engine.polish import polish
from ..._engine.trees import Tree, Trees, first_holders, renumbered
from ..._kernels.pricing import DIMENSIONAL, FITTED, PARAMETERS
from ..._kernels.regression import EXCESS, LEFT_OUT, N_ERRORS, TRAINING
from .fitter import SumFit
from .models import Models, Skeleton
from .problem import Problem
from .report.finding import Finding
from .report.finishing import Finisher
from .report.rounding import rounded
from .score import DescriptionLength
from .structure import Filling, Structure, negated_numbers, with_signs_folded

_STEP = 1e-7
# The Jacobian is by finite differences, so a singular value below this share is rounding.
_IDLE = 1e-6


@dataclass(frozen=True)
class FilledStructure:
    """A filled structure, as a model of the run. ``sum`` keeps the signs of its named constants."""

    skeleton: Skeleton
    sum: Tree
    score: float
    problem: "StructuredProblem"

    @property
    def parts(self) -> Sequence[Tree]:
        return Filling.of(self.skeleton).parts

    @property
    def numbered(self) -> tuple[Tree, np.ndarray]:
        return self.problem.named(Filling.of(self.skeleton))

    @cached_property
    def tree(self) -> Tree:
        return with_signs_folded(self.sum)


@dataclass(frozen=True, eq=False)
class StructuredProblem(Problem):
    """The structure itself is free of charge, but for its fitted numbers."""

    structure: Structure = field(kw_only=True)

    def packed(self, skeletons: Sequence[Skeleton]) -> Models:
        return Models.of(skeletons, len(self.structure.holes) + 1)

    def sizes(self, models: Models) -> np.ndarray:
        wholes = self.structure.wholes(models)[0]
        folded = wholes.offsets.searchsorted(
            negated_numbers(Tree(wholes.codes, wholes.consts)), "right"
        )
        return self.rules.tree_sizes(wholes) - np.bincount(folded - 1, minlength=len(wholes))

    def admit(self, models: Models) -> np.ndarray:
        return self.sizes(models) <= self.rules.max_size

    def model(self, skeleton: Skeleton, weights: np.ndarray, score: float) -> FilledStructure:
        return FilledStructure(
            skeleton, self.structure.wholes(self.packed([skeleton]))[0][0], score, self
        )

    def tuned(self, models: Models, n_steps: int, thaw: bool = False, most: int = 0) -> Models:
        wholes, origins, owners = self.numbered(models, thaw)
        consts = models.terms.consts.copy()
        consts[origins[origins >= 0]] = self.fitter.tuned_whole(wholes, owners, n_steps).consts[
            origins >= 0
        ]
        return replace(models, terms=replace(models.terms, consts=consts))

    def numbered(self, models: Models, thaw: bool = False) -> tuple[Trees, np.ndarray, np.ndarray]:
        """As ``Structure.wholes``, with each node's first that holds its fitted number."""
        wholes, origins = self.structure.wholes(models)
        terms = models.terms
        is_value = np.isin(np.arange(len(terms)), models.members[:, 0]).repeat(terms.sizes)
        keys = np.where(is_value, np.arange(len(is_value)), self.of_parts.owners(terms, thaw))
        return wholes, origins, first_holders(np.append(keys, -1)[origins])

    def named(self, filling: Filling) -> tuple[Tree, np.ndarray]:
        """The formula, and each node's key: the named constants first, and then the holes'."""
        models = self.packed([filling.skeleton])
        wholes, origins = self.structure.wholes(models)
        n_named = len(filling.values)
        keys = [np.arange(-1, n_named)]
        for part, first in zip(filling.parts, models.terms.offsets[1:], strict=False):
            in_part = self.of_parts.parameters(part)
            keys.append(np.where(in_part < 0, -1, first + in_part))
        return wholes[0], np.concatenate([*keys, [-1]])[origins]

    @cached_property
    def of_parts(self) -> DescriptionLength:
        return DescriptionLength(self.rules.for_columns(np.arange(len(self.rules.box))))

    def costs(self, models: Models) -> np.ndarray:
        costs = self.of_parts.priced(models.terms).costs[models.members[:, 1:]].sum(axis=1)
        costs[:, [PARAMETERS, FITTED]] += len(self.structure.names)
        # Named constants take up any dimension for nothing, so one in a hole must cost no more.
        costs[:, DIMENSIONAL] *= not self.structure.names
        return costs

    def _keep(self, models: Models, weights: np.ndarray, is_screen: bool = False) -> np.ndarray:
        if is_screen:
            return np.ones(len(models), bool)
        wholes = self.structure.wholes(models)[0]
        return np.array(
            [self.rules.keeps(with_signs_folded(whole), True) for whole in wholes], bool
        )

    def _fit(self, models: Models, clock: Clock, with_sums: bool) -> SumFit:
        """Leave-one-out residuals are ``r/(1 - h)``, with the leverages h of the Jacobian."""
        wholes, _, owners = self.numbered(models.take(np.arange(len(models))))
        rows = self.rows
        n = len(models)
        firsts = np.flatnonzero(owners == np.arange(len(owners)))
        of_model = wholes.offsets.searchsorted(firsts, side="right") - 1
        copies = wholes.take(of_model)
        keys = replace(wholes, consts=1.0 * owners).take(of_model)
        stepped = copies.consts[is_stepped := keys.consts == firsts.repeat(copies.sizes)]
        copies.consts[is_stepped] += _STEP * np.where(stepped == 0, 1.0, np.abs(stepped))
        outputs = self.points.outputs(Trees.concatenate([wholes, copies]), clock)
        fitted = outputs[:n, : len(rows)]
        beyond = outputs[:n, padded_length(len(rows)) :] / rows.unit
        rank = np.arange(len(firsts)) - of_model.searchsorted(of_model)
        jacobian = np.zeros((n, rank.max(initial=0) + 1, len(rows)))
        jacobian[of_model, rank] = (
            (outputs[n:, : len(rows)] - fitted[of_model]) / rows.unit * np.sqrt(rows.weights)
        )
        jacobian = np.nan_to_num(
            jacobian / np.linalg.norm(jacobian, axis=2, keepdims=True), posinf=0.0, neginf=0.0
        )
        _, singular_values, axes = np.linalg.svd(jacobian, full_matrices=False)
        leverage = np.einsum(
            "ma,mar->mr", 1.0 * (singular_values > _IDLE * singular_values[:, :1]), axes**2
        )
        residuals = rows.y - fitted
        is_exact = (residuals / rows.unit) ** 2 @ rows.weights < self.likelihood.screening.floor
        left_out = residuals / np.maximum(
            1 - leverage / self.likelihood.counts * ~is_exact[:, None], 1e-4
        )
        errors = np.zeros((n, N_ERRORS))
        errors[:, [TRAINING, LEFT_OUT]] = (
            (np.array([residuals, left_out]) / rows.unit) ** 2 @ rows.weights
        ).T
        errors[:, EXCESS] = ((beyond - beyond.clip(*self.fitter.band)) ** 2).sum(axis=1)
        return SumFit(errors, np.zeros((n, 1)), np.stack([fitted, rows.y - left_out], axis=1))


@dataclass(frozen=True)
class StructureFinisher(Finisher):
    def finish(
        self,
        model: FilledStructure,  # type: ignore[override]
        thoroughly: bool = False,
        faithfully: bool = False,
    ) -> Finding:
        problem = self.problem
        skeleton = model.skeleton
        clock = self.budget.check_time
        assert isinstance(problem, StructuredProblem)
        results = problem.assess(models := problem.packed([skeleton]), lambda: None)
        wholes, origins, owners = problem.numbered(models)
        tree = wholes[0]
        numbers = renumbered(owners)

        def if_kept(changed: Tree) -> Tree:
            return changed if problem.rules.keeps(with_signs_folded(changed)) else tree

        if not faithfully:
            problem, converged = self.converged(tree, numbers)
            tree = if_kept(converged)
            if len(problem.rows) < len(self.training):
                on_all = Objective(
                    self.weighted_rows(tree, problem.noise), problem.likelihood.objective.loss
                )
                tree = if_kept(polish(tree, problem.engine, on_all, clock, numbers))
        unrounded = tree
        if not faithfully:
            with suppress(OutOfTime):
                tree = if_kept(rounded(tree, numbers, problem, len(self.training), clock, results))
        models.terms.consts[origins[origins >= 0]] = tree.consts[origins >= 0]
        filling = Filling.of(models[0])
        # Rounding may have left a factor of 1.
        for hole, part in enumerate(filling.parts):
            tidy = self.tidier.spelt([part])[1]
            if tidy and tidy.size < part.size and self.agree(tidy, part):
                filling = filling.with_part(hole, tidy)
        assert isinstance(problem, StructuredProblem)
        named, keys = problem.named(filling)
        return Finding(
            with_signs_folded(named),
            model.score,
            problem.noise,
            (named, keys),
            self.n_parameters(model),
            unrounded.consts if np.array_equal(named.codes, unrounded.codes) else None,
            is_exact=bool(results.is_exact[0]),
            is_concise=bool(results.is_law[0] or results.is_exact[0]),
            parts=filling.parts,
        )
