"""Long tables: samples that keep the rare rows, and a second look at many more."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..._engine.budget import OutOfTime
from ..._engine.rows import Rows
from ..._engine.trees import Trees
from .archive import Archive
from .likelihood import Likelihood
from .models import SumModel
from .proposers.pieces import Pieces
from .proposers.scouts import climbed
from .reweighing import Anchor
from .schedule import Turn

# The shares of a sample that are drawn evenly, by the squared residual, and by rare features.
_EVEN = 0.55
_BY_RESIDUAL = 0.3
_BY_RARITY = 0.15
_CHUNK_ROWS = 1 << 14
# The rows of a second look; its most tries to grow, the idle ones that end it, and their pieces.
_SECOND_ROWS = 80_000
_STEPS = 24
_PATIENCE = 5
_PIECES = 8


def telling_sample(rows: Rows, residuals: np.ndarray, size: int, rng: np.random.Generator) -> Rows:
    """A row's weight is divided by its chance of being drawn (Horvitz and Thompson)."""
    if len(rows) <= size:
        return rows
    residuals = np.nan_to_num(residuals / (np.abs(residuals).max() or 1.0))
    wishes = 1.0, residuals**2, _rarity(rows)
    shares = (rows.weights * wish / ((rows.weights * wish).sum() or 1.0) for wish in wishes)
    probabilities = sum(
        size * part * share
        for part, share in zip((_EVEN, _BY_RESIDUAL, _BY_RARITY), shares, strict=True)
    )
    probabilities = np.minimum(probabilities, 1.0)
    # What the certain rows leave over goes to the others.
    probabilities = np.minimum(probabilities * size / probabilities.sum(), 1.0)
    drawn = np.flatnonzero(rng.random(len(rows)) < probabilities)
    sigma = None if rows.sigma is None else rows.sigma[drawn]
    sigma_X = None if rows.sigma_X is None else rows.sigma_X[drawn]
    weights = rows.weights[drawn] / probabilities[drawn]
    return Rows(rows.X[drawn], rows.y[drawn], weights, sigma, sigma_X=sigma_X)


def second_look(first: Archive, table: Rows, turn: Turn) -> Archive:
    """Score the leaders again on a larger sample, which may show further, smaller terms."""
    old = first.problem
    best = first.model(first.best)
    ridge = first.rules.ridge
    residuals = table.y - old.engine.outputs(Trees.pack([best.tree]), table)[0]
    rows = telling_sample(table, residuals, _SECOND_ROWS, turn.rng())
    if ridge is not None:
        X = np.column_stack([rows.X, rows.X[:, ridge.features] @ ridge.weights])
        rows = Rows(X, rows.y, rows.weights, rows.sigma)
    likelihood = Likelihood.of(replace(old.likelihood.objective, rows=rows))
    score = replace(old.score, rules=replace(old.rules, n_rows=len(rows)))
    problem = replace(old, points=replace(old.points, X=rows.X), likelihood=likelihood, score=score)
    problem = Anchor(best.sum, old.noise.variance).problem(problem)
    archive = Archive(problem, first.models.take(np.array([0, first.best])))
    with suppress(OutOfTime):
        for index in first.leaders[-2:0:-1]:
            archive.offer(first.models.take(np.array([index])), turn.budget.check_time)
        if isinstance(best, SumModel):
            climbed(archive, turn, [Pieces(problem, _PIECES)], _STEPS, _PATIENCE)
    return archive


def _rarity(rows: Rows) -> np.ndarray:
    """Each row's sum of squared features, once they are standardised on a part of the table."""
    part = rows.X[:: len(rows) // _CHUNK_ROWS + 1]
    ranges = np.ptp(rows.box, axis=1)
    ranges = np.where(ranges > 0, ranges, 1.0)
    centre = part.mean(axis=0)
    scale = 1 / np.maximum((part / ranges).std(axis=0), 0.01) / ranges
    chunks = (
        (rows.X[start : start + _CHUNK_ROWS] - centre) * scale
        for start in range(0, len(rows), _CHUNK_ROWS)
    )
    return np.concatenate([np.einsum("rf,rf->r", chunk, chunk) for chunk in chunks])
