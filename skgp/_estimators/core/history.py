"""The table of a run, a row per generation."""

from collections.abc import Mapping

import numpy as np


class History:
    def __init__(self, columns: Mapping[str, np.ndarray] | None = None) -> None:
        self.columns = {name: list(values) for name, values in (columns or {}).items()}
        self.n_rows = len(self.columns.get("generation", ()))
        self._claimed: set[str] = set()

    def claim(self, name: str) -> None:
        """Reserve a column for one measure."""
        if name in self._claimed:
            raise ValueError(f"Two measures write the column {name!r}. Give one another name.")
        self._claimed.add(name)

    def add_row(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            if name in self._claimed:
                raise ValueError(f"A measure cannot take the name of the run's column {name!r}.")
            self._put(name, self.n_rows, value)
        self.n_rows += 1

    def write(self, name: str, value: float) -> None:
        """Set a column's entry in the last row."""
        self._put(name, self.n_rows - 1, value)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Entries that nobody wrote are NaN."""
        return {
            name: np.array(values[: self.n_rows] + [np.nan] * (self.n_rows - len(values)))
            for name, values in self.columns.items()
        }

    def _put(self, name: str, row: int, value: float) -> None:
        column = self.columns.setdefault(name, [])
        column += [np.nan] * (row + 1 - len(column))
        column[row] = value
