"""The Jacobian of a formula by its parameters: what it spans, and what it cannot determine.

Parameters of many labels make a matrix of blocks, of which a row touches one. All the blocks then
share the last columns of every table here, so that time and memory grow only with the labels.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .._engine.forms import Form

# With columns of unit length, a direction below this share of the largest is rounding.
_RANK_TOLERANCE = 1e-12
# Derivatives by finite differences have about six digits, and the information holds their squares.
_INFORMATION_TOLERANCE = 1e-10
# A combination of parameters is undetermined if this share of it lies in the null space.
OVERLAP = 1e-6
_ROUGH_OVERLAP = 1e-3
# Up to this many parameters by label, their covariance is kept whole.
_DENSE_LABELS = 60


class Jacobian(NamedTuple):
    """``places`` has the parameter that each entry is by, unless every column is one parameter."""

    values: np.ndarray
    places: np.ndarray | None = None

    def times(self, table: np.ndarray) -> np.ndarray:
        """``table`` has a row for each parameter."""
        if self.places is None:
            return self.values @ table
        pairs = zip(self.values.T, self.places.T, strict=True)
        return np.asarray(sum(values[:, None] * table[places] for values, places in pairs))

    def over(self, lengths: np.ndarray) -> Self:
        divisors = lengths if self.places is None else lengths[self.places]
        return self._replace(values=self.values / divisors)

    def weighted(self, roots: np.ndarray) -> Self:
        return self._replace(values=self.values * roots[:, None])

    def of_fitted(self, form: Form) -> "Jacobian":
        """Finite, and without the typical values, which a row without a label reads."""
        values = np.where(np.isfinite(self.values), self.values, 0.0)
        if self.places is None:
            return Jacobian(values)
        is_seen = self.places < len(form.names)
        firsts = [span.start for span in form.spans]
        return Jacobian(values * is_seen, np.where(is_seen, self.places, firsts))


def jacobian_of(form: Form, X: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, Jacobian]:
    """With the outputs first."""
    symbols = range(len(form.symbols))
    (outputs,), (derivatives,) = form.linearised(X, values[None], symbols)
    places = np.column_stack([form.places(X, s) for s in symbols]) if form.by_label else None
    return outputs, Jacobian(derivatives.T, places)


class ColumnSpace(NamedTuple):
    """The column space of a weighted Jacobian J."""

    # Orthonormal columns, which are ``J @ to_basis``. So ``to_basis @ to_basis.T`` inverts J'J.
    basis: np.ndarray
    to_basis: np.ndarray
    # The length of each column, and the directions in those units that change no training row.
    lengths: np.ndarray
    null_space: np.ndarray
    # How many columns the blocks share, and the block of each row and of each parameter, or -1.
    n_local: int = 0
    row_blocks: np.ndarray = np.empty(0, np.intp)
    blocks: np.ndarray = np.empty(0, np.intp)

    @property
    def undetermined(self) -> np.ndarray:
        return norms(self.null_space) > OVERLAP

    @property
    def n_shared(self) -> int:
        return self.to_basis.shape[1] - self.n_local

    @property
    def leverages(self) -> np.ndarray:
        """The diagonal of the hat matrix."""
        return np.einsum("ij,ij->i", self.basis, self.basis)

    def projected_out(self, table: np.ndarray) -> np.ndarray:
        """What is left of each column once the parameters have done what they can."""
        shared = self.basis[:, : self.n_shared]
        left = table - shared @ (shared.T @ table)
        if self.n_local:
            local = by_block(self.basis[:, self.n_shared :], self.row_blocks)
            left -= local @ (local.T @ table)
        return left

    def overlaps(self, columns: sparse.csr_matrix) -> np.ndarray:
        """The squared length of each column's projection on this space."""
        squares = np.square(columns.T @ self.basis[:, : self.n_shared]).sum(axis=1)
        if self.n_local:
            local = by_block(self.basis[:, self.n_shared :], self.row_blocks)
            squares += np.asarray((columns.T @ local).power(2).sum(axis=1)).ravel()
        return squares

    def step(self, residuals: np.ndarray) -> np.ndarray:
        """The Gauss-Newton step."""
        n = self.n_shared
        change = self.to_basis[:, :n] @ (residuals @ self.basis[:, :n])
        if self.n_local:
            sums = self.block_sums(self.basis[:, n:] * residuals[:, None])
            change += (self.to_basis[:, n:] * sums[self.blocks]).sum(axis=1)
        return change

    def block_sums(self, table: np.ndarray) -> np.ndarray:
        n_blocks = self.blocks.max() + 1
        return np.column_stack([np.bincount(self.row_blocks, c, n_blocks) for c in table.T])


def span_of_matrix(matrix: np.ndarray, lengths: np.ndarray | None = None) -> ColumnSpace:
    """By the singular value decomposition, with columns of unit length."""
    matrix = np.where(np.isfinite(matrix), matrix, 0.0)
    lengths = _lengths(matrix) if lengths is None else lengths
    is_wide = matrix.shape[0] < matrix.shape[1]
    basis, singular, axes = np.linalg.svd(matrix / lengths, full_matrices=is_wide)
    rank = int((singular > _RANK_TOLERANCE * singular.max(initial=1.0)).sum())
    to_basis = axes[:rank].T / singular[:rank] / lengths[:, None]
    return ColumnSpace(basis[:, :rank], to_basis, lengths, axes[rank:].T)


def span_of_information(information: np.ndarray, is_free: np.ndarray) -> ColumnSpace:
    """From J'J alone, where J came from finite differences. It has no basis."""
    lengths = np.sqrt(np.nan_to_num(information.diagonal(), posinf=0.0))
    lengths = np.where(lengths > 0, lengths, 1.0)
    scaled = (information / lengths / lengths[:, None])[np.ix_(is_free, is_free)]
    curvatures, free_axes = np.linalg.eigh(np.nan_to_num(scaled, posinf=0.0, neginf=0.0))
    axes = np.zeros((len(is_free), len(curvatures)))
    axes[is_free] = free_axes
    is_flat = curvatures <= _INFORMATION_TOLERANCE
    to_basis = (axes / lengths[:, None])[:, ~is_flat] / np.sqrt(curvatures[~is_flat])
    null_space = axes[:, is_flat] * (norms(axes[:, is_flat]) > _ROUGH_OVERLAP)[:, None]
    return ColumnSpace(to_basis[:0], to_basis, lengths, null_space)


def span_of(jacobian: Jacobian, form: Form, n_more: int = 0) -> ColumnSpace:
    """The column with the most parameters by label gets blocks, if they are many.

    ``n_more`` shared parameters follow the form's own.
    """
    values, places = jacobian
    if places is None:
        return span_of_matrix(values)
    local = _local_parameters(form)
    blocks = np.full(len(form.names) + n_more, -1)
    blocks[local] = np.arange(len(local))[:, None]
    shared = np.flatnonzero(blocks < 0)
    is_local = blocks[places[0]] >= 0
    table = np.zeros((len(values), len(shared)))
    np.put_along_axis(table, shared.searchsorted(places[:, ~is_local]), values[:, ~is_local], 1)
    if not local.size:
        return span_of_matrix(table)

    row_blocks = blocks[places[:, is_local.argmax()]]
    within = _within_blocks(values[:, is_local], row_blocks, len(local))
    spanned = by_block(within.basis, row_blocks, len(local))
    overlap = spanned.T @ table
    rest = span_of_matrix(table - spanned @ overlap, _lengths(table))
    # How the blocks' parameters answer a change of the shared ones.
    answers = -within.to_basis @ overlap.reshape(*local.shape, len(shared))
    lengths = np.empty(len(blocks))
    lengths[shared] = rest.lengths
    lengths[local] = within.lengths

    def joined(of_shared: np.ndarray, answered: np.ndarray, of_blocks: np.ndarray) -> np.ndarray:
        whole = np.zeros((len(blocks), of_shared.shape[1] + of_blocks.shape[2]))
        whole[shared, : of_shared.shape[1]] = of_shared
        whole[local] = np.concatenate([answered, of_blocks], axis=2)
        return whole

    units = within.lengths[:, :, None]
    return ColumnSpace(
        np.column_stack([rest.basis, within.basis]),
        joined(rest.to_basis, answers @ rest.to_basis / units, within.to_basis / units),
        lengths,
        joined(rest.null_space, answers / rest.lengths @ rest.null_space, within.null_space),
        local.shape[1],
        row_blocks,
        blocks,
    )


def _local_parameters(form: Form) -> np.ndarray:
    """A row for each block, if there are any."""
    by_column: dict[int, list[np.ndarray]] = {}
    for symbol, lookup in form.by_label.items():
        places = form.spans[symbol]
        by_column.setdefault(lookup.column, []).append(np.arange(places.start, places.stop))
    local = max(map(np.transpose, by_column.values()), key=np.size)
    return local if local.size > _DENSE_LABELS else local[:0]


def _within_blocks(columns: np.ndarray, blocks: np.ndarray, n: int) -> ColumnSpace:
    """Gram-Schmidt in every block at once, twice over for the sake of rounding.

    All but the basis have a first axis of blocks.
    """
    width = columns.shape[1]
    tops = _lengths(columns)
    lengths = np.sqrt([np.bincount(blocks, c * c, n) for c in (columns / tops).T]).T * tops
    lengths = np.where(lengths > 1e-300, lengths, 1.0)
    basis = columns / lengths[blocks]
    to_basis = np.tile(np.eye(width), (n, 1, 1))
    null_space = np.zeros_like(to_basis)
    for k in range(width):
        for j in [*range(k)] * 2:
            overlap = np.bincount(blocks, basis[:, j] * basis[:, k], n)
            basis[:, k] -= overlap[blocks] * basis[:, j]
            to_basis[:, :, k] -= overlap[:, None] * to_basis[:, :, j]
        sizes = np.sqrt(np.bincount(blocks, basis[:, k] ** 2, n))
        is_lost = sizes <= _RANK_TOLERANCE * norms(to_basis[:, :, k])
        null_space[is_lost, :, k] = to_basis[is_lost, :, k]
        sizes[is_lost] = np.inf
        basis[:, k] /= sizes[blocks]
        to_basis[:, :, k] /= sizes[:, None]
    return ColumnSpace(basis, to_basis, lengths, null_space)


def by_block(columns: np.ndarray, blocks: np.ndarray, n_blocks: int = 0) -> sparse.csr_matrix:
    """With columns of their own for the rows of each block."""
    n, width = columns.shape
    places = blocks[:, None] * width + np.arange(width)
    shape = n, max(n_blocks, blocks.max() + 1) * width
    return sparse.csr_matrix((columns.ravel(), places.ravel(), width * np.arange(n + 1)), shape)


def _lengths(matrix: np.ndarray) -> np.ndarray:
    lengths = norms(matrix.T)
    return np.where(lengths > 1e-300, lengths, 1.0)


def norms(vectors: np.ndarray) -> np.ndarray:
    """Along the last axis, with no square that could overflow."""
    sizes = np.abs(vectors, dtype=float)
    largest = sizes.max(axis=-1, initial=0.0)
    sizes /= np.where(largest > 0, largest, 1.0)[..., None]
    return largest * np.sqrt(np.square(sizes, out=sizes).sum(axis=-1))
