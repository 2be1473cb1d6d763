"""From a data frame or an array to the float64 matrix that a tree takes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from skgp.expression._categories import UNSEEN, Label, is_label, plain
from skgp.expression._formula import Formula
from skgp.expression._names import brief


def readable(data: Any, name: str = "X") -> Any:
    """Refuse a lazy frame, and turn NumPy's ``StringDType`` into objects."""
    if isinstance(data, np.ndarray):
        return data.astype(object) if data.dtype.kind == "T" else data
    frame = nw.from_native(data, pass_through=True)
    # NumPy can compute a frame of Dask.
    if isinstance(frame, nw.LazyFrame) and not hasattr(data, "__array__"):
        raise TypeError(
            f"{name} is a lazy frame, which holds no rows yet. Collect it first, as with "
            f"{name}.collect() in polars."
        )
    return data


def as_frame(data: Any) -> nw.DataFrame[Any] | None:
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def column_names(frame: nw.DataFrame[Any]) -> tuple[str, ...] | None:
    """Return them if all are text."""
    return text_names(frame.columns)


def text_names(columns: Sequence[Any]) -> tuple[str, ...] | None:
    names = tuple(map(plain_text, columns))
    return names if all(isinstance(name, str) for name in names) else None


def plain_text(value: Any) -> Any:
    """Return a subclass of ``str`` as its text, which ``str()`` does not for every enum."""
    return str.__str__(value) if isinstance(value, str) else value


class _Factor(NamedTuple):
    """A column's distinct values as plain Python, with None for a gap; and each row's place."""

    values: list[Any]
    places: np.ndarray

    def mapped(self, convert: Callable[[Any], float]) -> np.ndarray:
        numbers = [math.nan if value is None else convert(value) for value in self.values]
        return np.array(numbers, float)[self.places]


class Table:
    """A pandas, polars or pyarrow frame, an array or a list of rows. Columns go by position."""

    def __init__(self, X: Any) -> None:
        X = readable(X)
        self._data = nw.from_native(X, eager_only=True, pass_through=True)
        self._is_frame = isinstance(self._data, nw.DataFrame)
        if not self._is_frame:
            if np.ma.is_masked(X):
                X = np.where(X.mask, None, X.data)
            # NumPy would turn the numbers of a list that also holds text into text.
            dtype = object if isinstance(X, list | tuple) else None
            self._data = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
        self.frame: Any = self._data if self._is_frame else None
        self._keys = self._data.columns if self._is_frame else []
        self.names = text_names(self._keys) if self._is_frame else None
        self.n_rows, self.n_columns = self._data.shape
        self._dtypes: dict[int, Any] = {}
        self._factors: dict[int, _Factor] = {}

    @cached_property
    def schema(self) -> dict[Any, Any]:
        """The type of each column of a frame. For all of them, this is the quicker way."""
        schema = dict(self._data.schema)
        self._dtypes = dict(enumerate(schema.values()))
        return schema

    def is_numeric(self, column: int) -> bool:
        dtype = self._dtype(column)
        if self._is_frame:
            return bool(dtype.is_numeric() or dtype == nw.Boolean)
        return dtype.kind in "biuf"

    def is_categorical(self, column: int) -> bool:
        """Tell whether a column has a categorical type, or holds text."""
        if self.is_numeric(column):
            return False
        if self._is_frame and self._dtype(column) in (nw.Categorical, nw.Enum, nw.String):
            return True
        return any(isinstance(value, str) for value in self._column(column))

    def has_categorical_type(self, column: int) -> bool:
        return self._is_frame and self._dtype(column) in (nw.Categorical, nw.Enum)

    def order(self, column: int) -> list[Label] | None:
        """Return the labels of an ordered category, from the lowest."""
        values = self._column(column)
        if not (self.has_categorical_type(column) and nw.is_ordered_categorical(values)):
            return None
        return list(map(_as_label, values.cat.get_categories().to_list()))

    def labels(self, column: int) -> tuple[Label, ...]:
        """Return the distinct labels that occur in a column, sorted."""
        found = self.counts(column)
        for value in found:
            if not is_label(value):
                raise self.error(column, f"holds {brief(value)}, which is no text or number")
        return tuple(sorted(found, key=lambda label: (isinstance(label, str), label)))

    def counts(self, column: int) -> dict[Any, int]:
        """Return the rows of each distinct value of a column, other than gaps."""
        values, places = self._factor(column)
        counts: Counter[Any] = Counter()
        for value, n_rows in zip(values, np.bincount(places).tolist(), strict=True):
            counts[value] += n_rows
        counts.pop(None, None)
        return counts

    def numbers(self, column: int) -> np.ndarray:
        """Return a column as floats, with NaN for a gap."""
        # Arrow's cast of a decimal can miss the nearest float, and so cross a threshold.
        if self.is_numeric(column) and not isinstance(self._dtype(column), nw.Decimal):
            values = self._column(column)
            return _floats(values) if self._is_frame else np.asarray(values, float)
        factor = self._factor(column)
        try:
            return factor.mapped(float)
        except (TypeError, ValueError, OverflowError) as error:
            raise self.error(
                column,
                f"must hold numbers ({error}). Replace such cells by a number, or make them gaps "
                "with na_values= in pandas.read_csv or null_values= in polars.read_csv",
            ) from error

    def indices(self, column: int, labels: Mapping[int, Label]) -> np.ndarray:
        """Return the index of each row's label, ``UNSEEN`` for another, and NaN for a gap."""
        known = {label: index for index, label in labels.items()}
        factor = self._factor(column)
        unseen = [label for label in factor.values if label not in known]
        if twins := find_twins(unseen, known):
            raise self.error(
                column,
                f"has the label {brief(twins[0])} where the model has {brief(twins[1])}. Text "
                "never equals a number, so give the column the type that it had in fit, as "
                "with dtype= in pandas.read_csv or schema_overrides= in polars.read_csv",
            )
        return factor.mapped(lambda label: known.get(label, UNSEEN))

    def matrix(self, categories: Mapping[int, Sequence[Label]]) -> np.ndarray:
        """Return every column: as indices if ``categories`` has its labels, else as numbers."""
        matrix = np.empty((self.n_rows, self.n_columns), order="F")
        if ready := [column for column in self.ready_columns() if column not in categories]:
            matrix[:, ready] = self._data[:, ready].to_numpy()
        for column in sorted({*range(self.n_columns)} - {*ready}):
            if column in categories:
                matrix[:, column] = self.indices(column, dict(enumerate(categories[column])))
            else:
                matrix[:, column] = self.numbers(column)
        return matrix

    def matrix_for(self, formula: Formula) -> np.ndarray:
        """Return the checked columns that a formula uses, with zeros in the others."""
        matrix = np.zeros((self.n_rows, len(formula.feature_names)), order="F")
        numeric, required = formula.numeric_columns(), formula.required_columns()
        for feature, column in self._positions(formula).items():
            if feature not in numeric:
                matrix[:, feature] = self.indices(column, formula.categories.get(feature, {}))
                continue
            values = matrix[:, feature] = self.numbers(column)
            if np.isinf(values).any():
                raise self.error(column, "contains infinity. Drop those rows")
            if feature in required and np.isnan(values).any():
                raise self.error(
                    column,
                    "contains NaN, for which the formula has no value. Drop those rows, or fill "
                    "the gaps, for example with sklearn.impute.SimpleImputer",
                )
        return matrix

    def ready_columns(self) -> list[int]:
        """Return those of a frame that every library turns into floats alike, many at a time."""
        dtypes = enumerate(self.schema.values() if self._is_frame else ())
        return [column for column, dtype in dtypes if isinstance(dtype, nw.Float64 | nw.Int64)]

    def name(self, column: int) -> Any:
        return self.names[column] if self.names else column

    def error(self, column: int, problem: str) -> ValueError:
        return ValueError(f"The column {self.name(column)!r} of X {problem}.")

    def _positions(self, formula: Formula) -> dict[int, int]:
        features, used = formula.feature_names, formula.columns()
        is_whole = self.n_columns == len(features)
        # Default names such as x0 do not bind a whole frame that has other names.
        if self.names is None or (is_whole and not formula.named and {*self.names} != {*features}):
            if not is_whole:
                raise ValueError(
                    f"X has {self.n_columns} features, but the expression takes "
                    f"{len(features)}: {brief(features)}."
                )
            return {feature: feature for feature in used}
        positions = {name: column for column, name in enumerate(self.names)}
        if absent := [features[feature] for feature in used if features[feature] not in positions]:
            raise ValueError(f"X lacks the columns {brief(absent)}, which the formula uses.")
        return {feature: positions[features[feature]] for feature in used}

    def _dtype(self, column: int) -> Any:
        if column not in self._dtypes:
            self._dtypes[column] = self._column(column).dtype
        return self._dtypes[column]

    def _column(self, column: int) -> Any:
        if self._is_frame:
            return self._data.get_column(self._keys[column])
        return self._data[:, column]

    def _factor(self, column: int) -> _Factor:
        if column not in self._factors:
            dtype = self._dtype(column)
            if dtype.is_temporal() if self._is_frame else dtype.kind in "mM":
                raise self.error(column, "holds dates or times. Turn it into numbers, such as days")
            try:
                values, places = _factorised(self._column(column))
                self._factors[column] = _Factor(list(map(_as_label, values)), places)
            except TypeError as error:
                raise self.error(column, f"holds neither text nor numbers ({error})") from error
        return self._factors[column]


def _factorised(column: Any) -> tuple[list[Any], np.ndarray]:
    """Return the distinct cells in the order of their first rows, and each row's place."""
    is_array = isinstance(column, np.ndarray)
    if not is_array and column.implementation.is_pandas():
        native = column.to_native().array
        # These hold no Python objects, and making one for each row would take most of the time.
        if native.dtype.name == "category" or _is_arrow_text(native.dtype):
            places, distinct = native.factorize(use_na_sentinel=False)
            return distinct.tolist(), places
    cells = column.tolist() if is_array else _cells(column)
    seen: dict[Any, int] = defaultdict(count().__next__)
    places = np.fromiter(map(seen.__getitem__, cells), np.intp, len(cells))
    return list(seen), places


def _is_arrow_text(dtype: Any) -> bool:
    return dtype.type is str and getattr(dtype, "storage", None) == "pyarrow"


def _floats(column: Any) -> np.ndarray:
    """Return a frame's column of numbers, each as the nearest float."""
    # Arrow refuses a cast that rounds an integer, and NumPy does not.
    column = column if column.dtype.is_integer() else column.cast(nw.Float64)
    return np.asarray(column.to_numpy(), float)


def plain_cell(value: Any) -> Any:
    """Return a cell as `plain` does, also if it is a long double or of a subclass of ``str``."""
    if isinstance(value, np.inexact):
        value = float(value) if isinstance(value, np.floating) else complex(value)
    return plain_text(plain(value))


def _as_label(value: Any) -> Any:
    """Return a plain cell, with a decimal as a number and a bin of ``cut`` as text."""
    value = plain_cell(value)
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    return str(value) if hasattr(value, "closed_left") else value


def find_twins(labels: Collection[Any], known: Collection[Label]) -> tuple[Label, Label] | None:
    """Return one of each that are the same code, once as text and once as a number."""
    for is_text in (True, False):
        own = [x for x in labels if is_label(x) and isinstance(x, str) == is_text]
        others = {_as_number(x): x for x in known if isinstance(x, str) != is_text} if own else {}
        for label in own if others else ():
            if (number := _as_number(label)) in others:
                return label, others[number]
    return None


def _as_number(label: Label) -> Label:
    if not isinstance(label, str):
        return label
    for read in (int, float):
        with suppress(ValueError):
            return read(label)
    return {"true": True, "false": False}.get(label.lower(), label)


def _cells(column: Any) -> list[Any]:
    cells = column.to_list()
    is_dictionary = column.implementation.is_pyarrow() and column.dtype == nw.Categorical
    # pyarrow gives a bin of pandas.cut as a dict of its ends.
    if is_dictionary and (closed := getattr(column.to_native().type.value_type, "closed", None)):
        ends = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}[closed]
        return [c and f"{ends[0]}{c['left']}, {c['right']}{ends[1]}" for c in cells]
    return cells
