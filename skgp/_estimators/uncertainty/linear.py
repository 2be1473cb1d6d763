"""What the slopes of a formula by its constants can and cannot determine.

Constants of many labels make a matrix of blocks, of which a row touches one. All the blocks then
share the last columns of every table here, so that time and memory grow only with the labels.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

# With columns of unit length, a direction below this share of the largest is rounding.
_RANK_TOLERANCE = 1e-12
# A combination of constants is undetermined if this share of it lies in such directions.
_OVERLAP = 1e-6


class Slopes(NamedTuple):
    """``places`` has the constant that each slope is by, unless every column is one constant."""

    values: np.ndarray
    places: np.ndarray | None = None

    def times(self, table: np.ndarray) -> np.ndarray:
        """``table`` has a row for each constant."""
        if self.places is None:
            return self.values @ table
        pairs = zip(self.values.T, self.places.T, strict=True)
        return np.asarray(sum(values[:, None] * table[places] for values, places in pairs))

    def over(self, lengths: np.ndarray) -> "Slopes":
        own = lengths if self.places is None else lengths[self.places]
        return self._replace(values=self.values / own)


class Decomposition(NamedTuple):
    # Orthonormal columns that span the slopes, and the slopes times ``to_basis`` give them.
    basis: np.ndarray
    to_basis: np.ndarray
    # The length of each column, and the directions in those units that change no training row.
    lengths: np.ndarray
    blind: np.ndarray
    # How many columns the blocks share, and the block of each row and of each constant, or -1.
    n_local: int = 0
    row_blocks: np.ndarray = np.empty(0, np.intp)
    blocks: np.ndarray = np.empty(0, np.intp)

    @property
    def undetermined(self) -> np.ndarray:
        return norms(self.blind) > _OVERLAP

    @property
    def n_shared(self) -> int:
        return self.basis.shape[1] - self.n_local

    @property
    def leverages(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.basis, self.basis)

    def without(self, table: np.ndarray) -> np.ndarray:
        """What is left of each column once the constants have done what they can."""
        shared = self.basis[:, : self.n_shared]
        left = table - shared @ (shared.T @ table)
        if self.n_local:
            local = _by_block(self.basis[:, self.n_shared :], self.row_blocks)
            left -= local @ (local.T @ table)
        return left

    def step(self, residuals: np.ndarray) -> np.ndarray:
        """The change of the constants that takes most off the residuals."""
        n = self.n_shared
        change = self.to_basis[:, :n] @ (residuals @ self.basis[:, :n])
        if self.n_local:
            pulls = self.block_sums(self.basis[:, n:] * residuals[:, None])
            change += (self.to_basis[:, n:] * pulls[self.blocks]).sum(axis=1)
        return change

    def block_sums(self, table: np.ndarray) -> np.ndarray:
        n_blocks = self.blocks.max() + 1
        return np.column_stack([np.bincount(self.row_blocks, c, n_blocks) for c in table.T])


def decomposed(slopes: np.ndarray, lengths: np.ndarray | None = None) -> Decomposition:
    slopes = np.where(np.isfinite(slopes), slopes, 0.0)
    lengths = _lengths(slopes) if lengths is None else lengths
    is_wide = slopes.shape[0] < slopes.shape[1]
    basis, sizes, axes = np.linalg.svd(slopes / lengths, full_matrices=is_wide)
    rank = int((sizes > _RANK_TOLERANCE * sizes.max(initial=1.0)).sum())
    to_basis = axes[:rank].T / sizes[:rank] / lengths[:, None]
    return Decomposition(basis[:, :rank], to_basis, lengths, axes[rank:].T)


def decomposed_by_label(slopes: Slopes, n_constants: int, local: np.ndarray) -> Decomposition:
    """``local`` has a row of constants for each block, and may be empty."""
    values, places = slopes
    if places is None:
        return decomposed(values)
    blocks = np.full(n_constants, -1)
    blocks[local] = np.arange(len(local))[:, None]
    shared = np.flatnonzero(blocks < 0)
    is_local = blocks[places[0]] >= 0
    table = np.zeros((len(values), len(shared)))
    np.put_along_axis(table, shared.searchsorted(places[:, ~is_local]), values[:, ~is_local], 1)
    if not local.size:
        return decomposed(table)

    row_blocks = blocks[places[:, is_local.argmax()]]
    own_lengths, basis, to_basis, blind = _within_blocks(
        values[:, is_local], row_blocks, len(local)
    )
    spanned = _by_block(basis, row_blocks, len(local))
    overlap = spanned.T @ table
    rest = decomposed(table - spanned @ overlap, _lengths(table))
    # How the blocks' constants answer a change of the shared ones.
    answers = -to_basis @ overlap.reshape(*local.shape, len(shared))
    lengths = np.empty(n_constants)
    lengths[shared] = rest.lengths
    lengths[local] = own_lengths

    def joined(of_shared: np.ndarray, of_blocks: np.ndarray, own: np.ndarray) -> np.ndarray:
        whole = np.zeros((n_constants, of_shared.shape[1] + own.shape[2]))
        whole[shared, : of_shared.shape[1]] = of_shared
        whole[local] = np.concatenate([of_blocks, own], axis=2)
        return whole

    units = own_lengths[:, :, None]
    return Decomposition(
        np.column_stack([rest.basis, basis]),
        joined(rest.to_basis, answers @ rest.to_basis / units, to_basis / units),
        lengths,
        joined(rest.blind, answers / rest.lengths @ rest.blind, blind),
        local.shape[1],
        row_blocks,
        blocks,
    )


def _within_blocks(slopes: np.ndarray, blocks: np.ndarray, n: int) -> tuple[np.ndarray, ...]:
    """Gram-Schmidt in every block at once, twice over for the sake of rounding."""
    width = slopes.shape[1]
    tops = _lengths(slopes)
    lengths = np.sqrt([np.bincount(blocks, c * c, n) for c in (slopes / tops).T]).T * tops
    lengths = np.where(lengths > 1e-300, lengths, 1.0)
    basis = slopes / lengths[blocks]
    to_basis = np.tile(np.eye(width), (n, 1, 1))
    blind = np.zeros_like(to_basis)
    for k in range(width):
        for j in [*range(k)] * 2:
            overlap = np.bincount(blocks, basis[:, j] * basis[:, k], n)
            basis[:, k] -= overlap[blocks] * basis[:, j]
            to_basis[:, :, k] -= overlap[:, None] * to_basis[:, :, j]
        sizes = np.sqrt(np.bincount(blocks, basis[:, k] ** 2, n))
        is_lost = sizes <= _RANK_TOLERANCE * norms(to_basis[:, :, k])
        blind[is_lost, :, k] = to_basis[is_lost, :, k]
        sizes[is_lost] = np.inf
        basis[:, k] /= sizes[blocks]
        to_basis[:, :, k] /= sizes[:, None]
    return lengths, basis, to_basis, blind


def _by_block(columns: np.ndarray, blocks: np.ndarray, n_blocks: int = 0) -> sparse.csr_matrix:
    n, width = columns.shape
    places = blocks[:, None] * width + np.arange(width)
    shape = n, max(n_blocks, blocks.max() + 1) * width
    return sparse.csr_matrix((columns.ravel(), places.ravel(), width * np.arange(n + 1)), shape)


def _lengths(slopes: np.ndarray) -> np.ndarray:
    lengths = norms(slopes.T)
    return np.where(lengths > 1e-300, lengths, 1.0)


def is_unseen(slopes: Slopes, lengths: np.ndarray, blind: np.ndarray) -> np.ndarray:
    """For each row of slopes, whether it depends on what the training rows left open."""
    scaled = slopes.over(lengths)
    return norms(scaled.times(blind)) > _OVERLAP * norms(scaled.values)


def is_unseen_combination(
    slopes: np.ndarray, blind: np.ndarray, n_local: int, blocks: np.ndarray
) -> bool:
    """The same for one row of slopes in units of the lengths, which may touch many blocks."""
    slopes = slopes / (norms(slopes) or 1.0)
    return bool(slopes @ products(blind, n_local, blocks) @ slopes > _OVERLAP**2)


def norms(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis, with no square that could overflow."""
    largest = np.abs(vectors).max(axis=-1, initial=0.0)
    scaled = vectors / np.where(largest > 0, largest, 1.0)[..., None]
    return largest * np.sqrt((scaled**2).sum(axis=-1))


def standard_errors(factor: np.ndarray, undetermined: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.where(undetermined, np.inf, norms(factor))


def products(factor: np.ndarray, n_local: int, blocks: np.ndarray) -> np.ndarray:
    """The covariance of the constants that these rows of a factor, and of blocks, belong to."""
    shared, local = np.split(factor, [factor.shape[1] - n_local], axis=1)
    found = shared @ shared.T
    return found + (blocks[:, None] == blocks) * (local @ local.T) if n_local else found
