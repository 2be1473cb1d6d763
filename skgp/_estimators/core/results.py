"""Turn the search's trees into the models that users see."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import index as as_index
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ... import _operators as op
from ..._engine.trees import CLIPPING_NODES, Tree, Trees
from ...expression import Expression, Primitive
from ...expression._evaluate import evaluate
from ..inputs.data import checked_target
from ..inputs.encoding import Encoding
from .formats import FORMAT, renumbered

# A longer formula is not printed only to be cut short.
MAX_SHOWN_NODES = 2_000


@dataclass(frozen=True)
class Vocabulary:
    """What a bare tree lacks to be a model.

    A model of several formulas, one for each class, is their trees end to end. Its expression is
    a tuple, and its outputs have a column for each.
    """

    feature_names: tuple[str, ...]
    named: bool
    primitives: tuple[Primitive, ...]
    fallback: float
    limits: tuple[float, float] | None
    encoding: Encoding | None = None
    # Whether a formula is the exponential of its sum.
    is_logarithmic: bool = False
    n_formulas: int = 1
    # Under clip="auto", finished models may get limits outside their trees. See ``limits.py``.
    has_auto_limits: bool = False

    @classmethod
    def from_plain(cls, state: dict[str, Any]) -> "Vocabulary":
        if state.get("encoding"):
            state = state | {"encoding": Encoding.from_plain(state["encoding"])}
        return cls(**state)

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"encoding": self.encoding and self.encoding.to_plain()}

    def expression(self, tree: Tree, X: np.ndarray | None = None) -> Any:
        """With the training rows ``X``, the expression knows which of its guards fired."""
        formulas = [self.written(part.clipped(self.limits), X) for part in self.formulas(tree)]
        return tuple(formulas) if self.n_formulas > 1 else formulas[0]

    def written(self, tree: Tree, X: np.ndarray | None = None) -> Expression:
        """Of one tree over the table's own columns, as it is."""
        return Expression._from_postfix(
            *tree,
            self.feature_names,
            primitives=self.primitives,
            fallback=self.fallback,
            X=X,
            named=self.named,
            categories=self.encoding.categories if self.encoding else None,
            stand_ins=self.encoding.stand_ins if self.encoding else None,
        )

    def outputs(self, tree: Tree, X: np.ndarray) -> np.ndarray:
        """Before clipping and the fallback."""
        stand_ins = self.encoding.stand_ins if self.encoding else None
        outputs = [
            evaluate(*part, X, self.primitives, stand_ins=stand_ins) for part in self.formulas(tree)
        ]
        return np.column_stack(outputs) if self.n_formulas > 1 else outputs[0]

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        clipped = outputs if self.limits is None else np.clip(outputs, *self.limits)
        return np.where(np.isfinite(clipped), clipped, self.fallback)

    def sizes(self, sizes: Any, constant: Any) -> Any:
        """Add clipping to the sizes of formulas, other than constants."""
        return sizes if self.limits is None else sizes + CLIPPING_NODES * ~np.asarray(constant)

    def formulas(self, tree: Tree) -> list[Tree]:
        """A model's trees over the table's own columns, before clipping."""
        tree = self.encoding.expanded(tree) if self.encoding else tree
        if self.n_formulas == 1 or tree.size == 1:
            return [tree] * self.n_formulas
        return list(Trees.of_forest(tree))


def formulas_in(model: Expression | tuple[Expression, ...]) -> tuple[Expression, ...]:
    return model if isinstance(model, tuple) else (model,)


def size_of(model: Expression | tuple[Expression, ...]) -> int:
    return sum(formula.size for formula in formulas_in(model))


def brief_text(model: Expression | tuple[Expression, ...], width: int) -> str:
    """For a label or a progress bar."""
    if (size := size_of(model)) > MAX_SHOWN_NODES:
        return f"a formula of {size:,} nodes"
    text = "; ".join(map(str, formulas_in(model)))
    return text if len(text) <= width else text[: width - 3] + "..."


def predictions_of(model: Expression | tuple[Expression, ...], X: np.ndarray) -> np.ndarray:
    if isinstance(model, tuple):
        return np.column_stack([formula._predict(X) for formula in model])
    return model._predict(X)


def as_attribute(model: Expression | tuple[Expression, ...]) -> dict[str, Any]:
    return {"expressions_" if isinstance(model, tuple) else "expression_": model}


def model_in(attributes: Mapping[str, Any]) -> Any:
    return attributes.get("expressions_") or attributes["expression_"]


class Stages:
    """The best model of each generation, stored only when it changes."""

    def __init__(self, arrays: dict[str, Any] | None = None) -> None:
        self._changes: list[tuple[int, float, Tree]] = []
        if arrays is not None:
            trees = Trees.from_arrays(arrays)
            self._changes += zip(arrays["generations"], arrays["carries"], trees, strict=True)

    def __len__(self) -> int:
        return len(self._changes)

    def __iter__(self) -> Iterator[tuple[int, float, Tree]]:
        return iter(self._changes)

    def add(self, generation: int, carry: float, update: Tree) -> None:
        self._changes.append((generation, carry, update))

    def to_arrays(self) -> dict[str, Any]:
        return Trees.pack([change[2] for change in self._changes]).to_arrays() | {
            "generations": np.array([change[0] for change in self._changes]),
            "carries": np.array([change[1] for change in self._changes]),
        }

    def replay(self, X: np.ndarray, vocabulary: Vocabulary, n: int) -> Iterator[np.ndarray]:
        """The predictions of the first ``n`` generations."""
        outputs = np.full(len(X), vocabulary.fallback)
        position = 0
        for generation in range(n):
            while position < len(self._changes) and self._changes[position][0] <= generation:
                _, carry, update = self._changes[position]
                outputs = updated(outputs, carry, vocabulary.outputs(update, X))
                position += 1
            yield vocabulary.predictions(outputs)


def updated(outputs: np.ndarray, carry: float, update: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return carry * outputs + update if carry else update


class Population(Sequence[Expression]):
    """A generation: a read-only sequence of :class:`~skgp.Expression`.

    Fitted estimators hold the last one as ``population_``. A ``selection`` function gets one, and
    a callback finds one in :attr:`skgp.callbacks.Generation.population`.

    Attributes
    ----------
    sizes : ndarray of int
        The size of each expression.
    losses : ndarray of float
        The training loss of each; ``inf`` where it is not finite or the interval guard failed.
    fitness : ndarray of float
        What the method selects by, lower being better: the loss, unless ``weighted_fitness`` or
        ``crowded_selection`` replaces it.
    ids : ndarray of int, or None
        The row of each in ``genealogy_``, if the run keeps one. None in a selection or an
        objective.
    expressions : sequence of Expression
        The members, each built when it is asked for.

    Examples
    --------
    >>> from skgp import StandardGPRegressor
    >>> model = StandardGPRegressor(population_size=20, generations=1, random_state=0)
    >>> population = model.fit([[1.0], [2.0], [3.0]], [1.0, 4.0, 8.0]).population_
    >>> len(population), bool(population[0].size == population.sizes[0])
    (20, True)
    """

    def __init__(
        self,
        formulas: Trees,
        losses: np.ndarray,
        vocabulary: Vocabulary,
        fitness: np.ndarray | None = None,
        training_errors: Callable[[], np.ndarray] | None = None,
        ids: np.ndarray | None = None,
    ) -> None:
        self._ids = ids
        self._formulas = formulas
        self._losses = np.array(losses)
        self._vocabulary = vocabulary
        self._fitness = self._losses if fitness is None else np.array(fitness)
        self._training_errors = training_errors and cache(training_errors)

    @property
    def sizes(self) -> np.ndarray:
        formulas = self._formulas
        constant = formulas.codes[formulas.offsets[1:] - 1] == op.CONST
        encoding = self._vocabulary.encoding
        sizes = encoding.sizes(formulas) if encoding else formulas.sizes
        return read_only(self._vocabulary.sizes(sizes, constant))

    @property
    def losses(self) -> np.ndarray:
        return read_only(self._losses)

    @property
    def fitness(self) -> np.ndarray:
        return read_only(self._fitness)

    @property
    def ids(self) -> np.ndarray | None:
        return None if self._ids is None else read_only(self._ids)

    @property
    def expressions(self) -> Sequence[Expression]:
        return self

    def errors(self, X: ArrayLike | None = None, y: ArrayLike | None = None) -> np.ndarray:
        """Compute each member's predictions less the target.

        Parameters
        ----------
        X, y : array-like, default=None
            The rows. During a fit they default to the training rows. A fitted estimator keeps no
            rows, so its ``population_`` needs them.

        Returns
        -------
        ndarray of shape (n_individuals, n_rows)
            Read-only, and ``inf`` for a member whose loss is not finite.

        Examples
        --------
        >>> from skgp import StandardGPRegressor
        >>> X, y = [[1.0], [2.0], [3.0]], [1.0, 4.0, 8.0]
        >>> model = StandardGPRegressor(population_size=20, generations=1, random_state=0)
        >>> model.fit(X, y).population_.errors(X, y).shape
        (20, 3)
        """
        if X is None and y is None and self._training_errors is not None:
            return read_only(self._training_errors())
        if X is None or y is None:
            raise ValueError(
                "Pass both X and y to errors. Only during a fit does a population know its rows."
            )
        target = checked_target(self, y, np.shape(X)[0])
        errors = np.full((len(self), len(target)), np.inf)
        for member in np.flatnonzero(np.isfinite(self._losses)):
            errors[member] = self[int(member)].predict(X) - target
        return read_only(errors)

    def __len__(self) -> int:
        return len(self._formulas)

    @overload
    def __getitem__(self, index: int) -> Expression: ...
    @overload
    def __getitem__(self, index: slice) -> list[Expression]: ...
    def __getitem__(self, index: int | slice) -> Expression | list[Expression]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        return self._vocabulary.expression(self._formulas[range(len(self))[as_index(index)]])

    def __repr__(self) -> str:
        return f"<Population of {len(self)} expressions>"

    def __getstate__(self) -> dict[str, Any]:
        scores = {"losses": self._losses, "fitness": self._fitness, "ids": self._ids}
        rest = {"vocabulary": self._vocabulary.to_plain(), "format": FORMAT}
        return self._formulas.to_arrays() | scores | rest

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = state if "format" in state else renumbered(state)
        self._formulas = Trees.from_arrays(state)
        self._losses = state["losses"]
        self._ids = state.get("ids")
        self._vocabulary = Vocabulary.from_plain(state["vocabulary"])
        self._fitness = state.get("fitness", self._losses)
        self._training_errors = None


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
