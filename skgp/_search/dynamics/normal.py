"""The normal equations of multiple shooting, which are sums of one small block for each piece.

Many pieces or runs make a sparse matrix, whose elimination is linear in their number.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..._engine.least_squares import damped_steps
from ..._inference.jacobian import ColumnSpace, span_of_information

# Up to so many unknowns, a dense matrix is the quicker.
_MAX_DENSE = 150
# As a share of the diagonal. Finite differences cannot show less.
LEAST_DAMPING = 1e-10


@dataclass(frozen=True)
class Assembly:
    """A trial has ``blocks`` by piece, with the products of the residual and the Jacobian."""

    # By piece, the unknown of each row of its block. The residual is one past the last unknown.
    places: np.ndarray
    width: int

    def gradients(self, blocks: np.ndarray) -> np.ndarray:
        """``J'r``, by trial."""
        places = self.places.ravel()
        sums = [np.bincount(places, trial[:, 0].ravel(), self.width + 1) for trial in blocks]
        return np.array(sums)[:, :-1]

    def dense(self, blocks: np.ndarray) -> np.ndarray:
        """``[J'J, J'r]``, by trial."""
        side = self.width + 1
        cells = self._rows * side + self._columns + side**2 * np.arange(len(blocks))[:, None]
        sums = np.bincount(cells.ravel(), blocks.ravel(), len(blocks) * side**2)
        return sums.reshape(-1, side, side)[:, :-1]

    def matrix(self, blocks: np.ndarray) -> sparse.csr_matrix:
        """``[J, r]'[J, r]``, of one trial."""
        entries = np.nan_to_num(blocks.ravel(), posinf=0.0, neginf=0.0)
        return sparse.csr_matrix((entries, (self._rows, self._columns)), (self.width + 1,) * 2)

    def steps(self, blocks: np.ndarray, damping: np.ndarray, is_held: np.ndarray) -> np.ndarray:
        """Marquardt's damped Gauss-Newton step, by trial."""
        if self.width <= _MAX_DENSE:
            normal = self.dense(blocks)
            trials, values = np.nonzero(is_held)
            normal[trials, values] = 0.0
            normal[trials, :, values] = 0.0
            return damped_steps(normal, damping)
        steps = np.zeros(is_held.shape)
        for trial, step in enumerate(steps):
            free = self._order[~is_held[trial, self._order]]
            rows = self.matrix(blocks[trial])[free]
            step[free] = _solved(rows[:, free], rows[:, -1].toarray(), damping[trial])[:, 0]
        return np.nan_to_num(steps, posinf=0.0, neginf=0.0)

    def profiled(self, blocks: np.ndarray, kept: np.ndarray, is_held: np.ndarray) -> np.ndarray:
        """``[J'J, J'r]`` of some unknowns while the others follow: the Schur complement."""
        matrix = self.matrix(blocks)
        others = self._order[~is_held[self._order] & ~np.isin(self._order, kept)]
        columns = matrix[:, np.append(kept, self.width)].toarray()
        followed = _solved(matrix[others][:, others], columns[others], LEAST_DAMPING)
        return columns[kept] - columns[others, :-1].T @ followed

    def span_by_run(
        self, blocks: np.ndarray, is_free: np.ndarray, local: np.ndarray
    ) -> ColumnSpace:
        """Each run is one piece, and ``local`` has a row of the unknowns that are its alone."""
        matrix = self.matrix(blocks)
        n_runs, n_local = local.shape
        run_of = np.full(self.width, -1)
        run_of[local] = np.arange(n_runs)[:, None]
        shared = np.flatnonzero(run_of < 0)
        pairs = np.repeat(local, n_local, axis=1).ravel(), np.tile(local, n_local).ravel()
        within = np.asarray(matrix[pairs]).reshape(n_runs, n_local, n_local)
        to_basis, null_space = np.zeros((2, *within.shape))
        for run, places in enumerate(local):
            span = span_of_information(within[run], is_free[places])
            rank = span.to_basis.shape[1]
            to_basis[run, :, :rank] = span.to_basis
            null_space[run, :, rank : rank + span.null_space.shape[1]] = span.null_space
        columns = matrix[:, shared].toarray()
        overlap = to_basis.swapaxes(1, 2) @ columns[local]
        schur = columns[shared] - np.einsum("rla,rlb->ab", overlap, overlap)
        is_left = schur.diagonal() > LEAST_DAMPING * columns[shared].diagonal()
        rest = span_of_information(schur * is_left * is_left[:, None], is_free[shared])
        # How each run's unknowns answer a change of the shared ones.
        answers = -to_basis @ overlap
        lengths = np.sqrt(matrix.diagonal()[:-1])
        lengths = np.where(lengths > 0, lengths, 1.0)

        def joined(of_shared: np.ndarray, of_runs: np.ndarray) -> np.ndarray:
            whole = np.zeros((self.width, of_shared.shape[1] + n_local))
            whole[shared, : of_shared.shape[1]] = of_shared
            whole[local] = np.concatenate([answers @ of_shared, of_runs], axis=2)
            return whole

        flat = rest.null_space / rest.lengths[:, None]
        flat /= np.linalg.norm(flat * lengths[shared, None], axis=0)
        flat = joined(flat, null_space / lengths[local][..., None]) * lengths[:, None]
        factor = joined(rest.to_basis, to_basis)
        # What finite differences leave of a zero is no overlap with the null space.
        flat *= np.abs(flat) > LEAST_DAMPING**0.5
        return ColumnSpace(factor[:0], factor, lengths, flat, n_local, blocks=run_of)

    @cached_property
    def _order(self) -> np.ndarray:
        """Unknowns that many pieces share are eliminated last, which keeps the factors sparse."""
        uses = np.bincount(self.places.ravel(), minlength=self.width + 1)[:-1]
        return np.argsort(np.maximum(uses, 2), kind="stable")

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.repeat(self.places, self.places.shape[1], axis=1).ravel()

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.tile(self.places, self.places.shape[1]).ravel()


def _solved(matrix: sparse.csr_matrix, right: np.ndarray, damping: float) -> np.ndarray:
    """Scaled to a unit diagonal. A positive definite matrix needs no pivoting."""
    if not len(right):
        return right
    diagonal = matrix.diagonal()
    scales = sparse.diags(np.where(diagonal > 0, diagonal, np.inf) ** -0.5)
    scaled = scales @ matrix @ scales + max(damping, 1e-13) * sparse.identity(len(right))
    factors = splu(scaled.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0.0)
    return scales @ factors.solve(scales @ right)
