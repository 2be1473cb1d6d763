"""SymbolicTransformer."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ... import _operators as op
from ..._engine.trees import Tree
from ...expression import Expression
from ...expression._evaluate import evaluate
from ..core.docstrings import estimator
from ..core.parameters import Rule, one_of, whole
from ..core.results import predictions_of
from ..core.run import Run
from ..explaining.terms import weighted_terms
from ..inputs.data import checked_features
from .classification import BaseClassSums
from .components import Chooser, Component, tree_of

# Terms are compared on at most this many rows, or on fewer if the table is very wide.
_MAX_ROWS = 20_000
_MAX_VALUES = 5_000_000
# Integers that count from 0 or 1 are taken for classes, if there are no more than this.
_MAX_CODES = 10


@estimator(
    n_components=(
        "int",
        "The columns to make. There are fewer if the search found no more that are distinct.",
    ),
    target_type=(
        '{"auto", "number", "class"}',
        'What ``y`` holds. "auto" takes for classes: text, a categorical type, two whole values, '
        "and integers that count from 0 or 1 through at most ten values.",
    ),
    max_size=(
        '"auto" or int',
        'The most nodes in the formula whose terms become the columns. "auto" is 64, and up to '
        "1,000 where a ridge term in many features earns them.",
    ),
)
class SymbolicTransformer(TransformerMixin, BaseClassSums):
    """Make features for a linear model from the terms of a symbolic search.

    It fits a formula as :class:`SymbolicRegressor` or :class:`SymbolicClassifier` would. The
    formula's terms are the first columns, and other terms of the search and plain features fill
    the places that are left. No two correlate by more than 0.95 on the training rows.
    ``components_`` has an :class:`Expression` for each column.

    Examples
    --------
    >>> import numpy as np
    >>> from skgp import SymbolicTransformer
    >>> X = np.random.default_rng(0).uniform(-2, 2, (100, 3))
    >>> y = 5 * X[:, 0] * X[:, 1] + X[:, 2] ** 2
    >>> SymbolicTransformer(n_components=2, random_state=0).fit(X, y).get_feature_names_out()
    array(['x0*x1', 'x2**2'], dtype=object)
    """

    n_components: int = 10
    target_type: str = "auto"

    _rules: ClassVar[dict[str, Rule]] = BaseClassSums._rules | {
        "n_components": whole(1),
        "target_type": one_of(["auto", "number", "class"]),
    }

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Evaluate each of ``components_``.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Finite values: where a term overflows, its training mean, with a warning.
        """
        check_is_fitted(self, "components_")
        return predictions_of(self.components_, checked_features(self, X, reset=False))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Give the formula of each column.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The features' names. If ``fit`` saw names, they must be those.

        Returns
        -------
        ndarray of str objects
        """
        check_is_fitted(self, "components_")
        names = tuple(map(str, OneToOneFeatureMixin.get_feature_names_out(self, input_features)))
        formulas = (part._formula._replace(feature_names=names) for part in self.components_)
        return np.array([str(Expression._of(formula)) for formula in formulas], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def _predicts_by_formula_alone(self) -> bool:
        return False

    def _target(self, y: Any, weights: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
        if "_target_type_in_" not in vars(self):
            is_auto = self.target_type == "auto"
            self._target_type_in_ = _type_of(y) if is_auto else self.target_type
        if self._target_type_in_ == "class":
            return self._class_numbers(y, len(weights), name), weights
        return super()._target(y, weights, name)

    def _describe(self, model: Any, expression: Any, run: Run) -> dict[str, Any]:
        if "components" not in run.memory:
            run.memory["components"] = self._candidates(run)
        chooser, pool, X = run.memory["components"]
        vocabulary = run.vocabulary
        of_model = chooser.components(_terms([model.tree], run))
        most = int(self.n_components)
        if vocabulary.n_formulas > 1:
            chosen = chooser.extended([], of_model + pool, len(of_model), most)
        else:
            chosen = chooser.extended(chooser.merged(of_model, most), pool, 0, most)
        components = []
        for tree in [*map(tree_of, chosen)] or [Tree.node(op.CONST, 1.0)]:
            mean = float(vocabulary.written(tree)._predict(X).mean())
            components.append(replace(vocabulary, fallback=mean).written(tree, run.training.X))
        return super()._describe(model, expression, run) | {"components_": tuple(components)}

    def _candidates(self, run: Run) -> tuple[Chooser, list[Component], np.ndarray]:
        """The search's columns and the terms of its front, on the rows that judge them."""
        rows = run.training
        encoding = run.vocabulary.encoding
        primitives = run.vocabulary.primitives
        assert encoding is not None
        n_rows = min(_MAX_ROWS, max(1_000, _MAX_VALUES // len(encoding.columns)))
        if len(rows) > n_rows:
            rows = rows.take(np.random.default_rng(0).choice(len(rows), n_rows, replace=False))
        targets = rows.y == np.arange(self._n_classes)[:, None] if self._n_classes else [rows.y]
        chooser = Chooser(
            lambda term: evaluate(*term, rows.X, primitives, stand_ins=encoding.stand_ins),
            np.array(targets, float),
            rows.weights,
        )
        found = (term for _, term in _terms((entry.model.tree for entry in run.front), run))
        terms = {(t.codes.tobytes(), t.consts.tobytes()): t for t in (*encoding.columns, *found)}
        return chooser, chooser.components((1.0, term) for term in terms.values()), rows.X


def _terms(models: Iterable[Tree], run: Run) -> list[tuple[float, Tree]]:
    formulas = (formula for tree in models for formula in run.vocabulary.formulas(tree))
    return [term for formula in formulas for term in weighted_terms(formula)]


def _type_of(y: Any) -> str:
    series = nw.from_native(y, series_only=True, pass_through=True)
    values = np.asarray(y)
    distinct = set(values.ravel().tolist())
    if len(distinct) < 2:
        return "number"
    if isinstance(series, nw.Series) and series.dtype in (nw.Categorical, nw.Enum):
        return "class"
    if any(isinstance(value, str) for value in distinct):
        return "class"
    if values.dtype.kind not in "biuf" or (values % 1).any():
        return "number"
    low = min(distinct)
    high = max(distinct)
    are_codes = low in (0, 1) and high - low < len(distinct) <= _MAX_CODES
    return "class" if len(distinct) == 2 or (values.dtype.kind != "f" and are_codes) else "number"
