"""The public class of a fitted model."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from skgp import _operators as op
from skgp.expression import _json
from skgp.expression._c import to_c
from skgp.expression._categories import Label
from skgp.expression._diff import diff
from skgp.expression._digits import inherited_digits, needed_digits
from skgp.expression._editing import random_formula, replaced, subtree
from skgp.expression._evaluate import evaluate
from skgp.expression._excel import to_excel
from skgp.expression._formula import GUARDS, MAX_CHARACTERS, MAX_NODES, Formula
from skgp.expression._latex import Latex
from skgp.expression._names import brief
from skgp.expression._outline import outline
from skgp.expression._parse import parse
from skgp.expression._primitive import Primitive, by_name
from skgp.expression._python import to_python
from skgp.expression._recode import recoded
from skgp.expression._simplify import simplify
from skgp.expression._sql import to_sql
from skgp.expression._sympy import to_sympy
from skgp.expression._table import Table, plain_text
from skgp.expression._text import Text

_MAX_SHOWN_NODES = 500


class Expression:
    """A formula that predicts: the fitted model of every skgp estimator.

    It is immutable, and needs neither the search nor compiled code. Take one from an estimator's
    ``expression_``, or make one with :meth:`parse` or :meth:`from_json`. ``str`` rounds constants
    to six digits, or to more where the predictions need them, and ``format(expression, ".17g")``
    does not round. Two expressions are equal if they have the same nodes, feature names, training
    mean, stand-ins for gaps and :attr:`limits`.

    Examples
    --------
    >>> from skgp import Expression
    >>> expression = Expression.parse("3*x^2 + (-2)*x + 1", ["x"])
    >>> print(expression)
    3*x**2 - 2*x + 1
    >>> expression.predict([[0], [1], [2]])
    array([1., 2., 9.])
    >>> expression.size, expression.depth
    (10, 4)
    """

    __slots__ = ("_formula",)
    _formula: Formula

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("Make an Expression with Expression.parse or Expression.from_json.")

    @property
    def size(self) -> int:
        """The number of nodes: features, constants, labels and operators. ``2*x`` has three.

        So has a lookup, however many labels it lists.
        """
        return self._formula.size

    @property
    def depth(self) -> int:
        """The number of operators on the longest path to a leaf. A lone leaf has depth 0."""
        counts = [code not in (op.LABEL, op.ENTRY) for code in self._formula.codes]
        return self._formula.walk(lambda node, below: max(below, default=-1) + counts[node])

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of all the columns, used or not, in the order that an array must have."""
        return self._formula.feature_names

    @property
    def limits(self) -> tuple[float, float] | None:
        """The lowest and the highest prediction, if ``clip="auto"`` holds this formula.

        They are in :meth:`predict`, in every export and in ``repr``. They add nothing to
        :attr:`size`, and ``str`` and :meth:`to_latex` leave them out.
        """
        return self._formula.limits

    def without_limits(self) -> Self:
        """Return the same formula, free to predict any value.

        Returns
        -------
        Expression

        Examples
        --------
        >>> print(Expression.parse("2*x", ["x"]).without_limits().limits)
        None
        """
        return self if self.limits is None else self._with_limits(None)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Evaluate the formula on each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            A frame needs only the columns that the formula uses, in any order. An array has
            all of :attr:`feature_names`, in that order. A gap is an error, unless the formula
            fills it or the model has a stand-in for it.

        Returns
        -------
        ndarray of shape (n_samples,)
            Where the formula overflows this holds the training mean, or NaN for a parsed
            formula, and one ``RuntimeWarning`` counts those rows. Another counts the rows that
            are held at the :attr:`limits`.

        Examples
        --------
        >>> Expression.parse("a/b", ["a", "b"]).predict([[6, 3], [6, 0]])
        array([2., 1.])
        """
        return self._predict(Table(X).matrix_for(self._formula))

    @classmethod
    def parse(
        cls, text: str, feature_names: Iterable[str], *, primitives: Iterable[Primitive] = ()
    ) -> Self:
        """Read a formula. Nothing in the text is run as code.

        Parameters
        ----------
        text : str
            Numbers, ``pi``, ``e``, features, ``+ - * /``, ``**`` or ``^``, ``|x|``, and calls
            such as ``sin(x)`` or ``add(x, y)``. Quote a feature that is not an identifier.
            ``(x < 2)``, ``(x > y)``, ``(kind == "a")``, ``(kind in ("a", "b"))`` and
            ``is_missing(x)`` are 1 or 0, and ``fill(x, 2)`` is 2 where ``x`` is missing.
            ``lookup(kind, {"a": 1.5, "b": 4}, 2)`` is the number of the row's label, and 2 for a
            gap or any other label.
            A whole power such as ``x**3`` becomes products, and so keeps the sign of ``x``.
            At most 100,000,000 characters and 2,000,000 nodes.
        feature_names : iterable of str
            The names of the columns that :meth:`predict` will take, in order.
        primitives : iterable of Primitive, default=()
            Further functions that the text may call.

        Returns
        -------
        Expression

        Raises
        ------
        ValueError
            If the text is malformed or too large. The message has the position, counted from 0.

        Examples
        --------
        >>> Expression.parse('mass / "height (m)"^2', ["mass", "height (m)"])
        <Expression mass/"height (m)"**2>
        """
        if not isinstance(text, str):
            raise TypeError(f"`text` must be a string, not {type(text).__name__}.")
        _check_length(text)
        names = _check_names(feature_names)
        return cls._of(parse(text, names, by_name(primitives))._replace(named=_are_given(names)))

    @classmethod
    def random(
        cls,
        feature_names: Iterable[str],
        *,
        function_set: Iterable[str | Primitive] = ("add", "sub", "mul", "div"),
        max_depth: int = 3,
        const_range: tuple[float, float] | None = (-1.0, 1.0),
        random_state: int | np.random.Generator | None = None,
    ) -> Self:
        """Grow a random formula, as subtree mutation does.

        Parameters
        ----------
        feature_names : iterable of str
            The names of the columns.
        function_set : iterable of str or Primitive, default=("add", "sub", "mul", "div")
            The operators. Above ``max_depth``, a node is one of them or a leaf with equal chance.
        max_depth : int, default=3
            The limit on :attr:`depth`.
        const_range : (float, float) or None, default=(-1.0, 1.0)
            A quarter of the leaves are constants, uniform in this range. None leaves them out.
        random_state : int, Generator or None, default=None
            In a mutation, pass its ``rng``.

        Returns
        -------
        Expression

        Examples
        --------
        >>> Expression.random(["a", "b"], max_depth=2, random_state=0).depth <= 2
        True
        """
        names = _check_names(feature_names)
        rng = np.random.default_rng(random_state)
        formula = random_formula(names, function_set, max_depth, const_range, rng)
        return cls._of(formula._replace(named=_are_given(names)))

    def subtree(self, index: int) -> Self:
        """Return the part of the formula at and below a node.

        Parameters
        ----------
        index : int
            From 0 to ``size - 1``, in postfix order: a node comes after its arguments, so the
            root is -1.

        Returns
        -------
        Expression
            Without :attr:`limits`.

        Raises
        ------
        ValueError
            If the formula has categories or gaps.

        Examples
        --------
        >>> formula = Expression.parse("a*b + 1", ["a", "b"])
        >>> [str(formula.subtree(index)) for index in range(formula.size)]
        ['a', 'b', 'a*b', '1', 'a*b + 1']
        """
        return self._of(subtree(self._formula, index))

    def replace(self, index: int, subtree: "Expression") -> Self:
        """Return the formula with another in the place of a subtree.

        Parameters
        ----------
        index : int
            The root of the part to replace, as in :meth:`subtree`.
        subtree : Expression
            What takes its place. Its features are matched by name.

        Returns
        -------
        Expression
            Without :attr:`limits`.

        Raises
        ------
        ValueError
            If either has categories or gaps, or ``subtree`` uses a feature that this one lacks.

        Examples
        --------
        >>> formula = Expression.parse("a*b + 1", ["a", "b"])
        >>> print(formula.replace(1, Expression.parse("sin(a)", ["a"])))
        a*sin(a) + 1
        """
        if not isinstance(subtree, Expression):
            raise TypeError(f"`subtree` must be an Expression, not {type(subtree).__name__}.")
        return self._of(replaced(self._formula, index, subtree._formula))

    def simplify(self) -> Self:
        """Fold constants, and collect like terms and like factors. This needs no SymPy.

        Returns
        -------
        Expression
            No larger, and with the same values on the training rows, up to rounding. A factor
            cancels only against a divisor that is known never to be 0 on those rows.

        Examples
        --------
        >>> print(Expression.parse("x*x + 2*(x*x - x) + 3/3", ["x"]).simplify())
        3*x**2 - 2*x + 1
        """
        formula = simplify(self._formula, self._formula.with_guards("auto").guards)
        return self._of(formula._replace(digits=inherited_digits(formula, self._formula)))

    def diff(self, feature: str) -> Self:
        """Differentiate by a feature. This needs no SymPy.

        Parameters
        ----------
        feature : str
            The name of a numeric feature.

        Returns
        -------
        Expression
            The simplified slope of :meth:`predict`, guards included, and so 0 where the
            :attr:`limits` bind. At a kink, a jump or a pole its value has no meaning.

        Raises
        ------
        ValueError
            If the feature is unknown or a category, or is passed to a primitive.

        Examples
        --------
        >>> print(Expression.parse("x**3 + sin(2*y)*x", ["x", "y"]).diff("y"))
        2*x*cos(2*y)
        """
        formula = diff(self._formula, feature)
        return self._of(formula._replace(digits=inherited_digits(formula, self._formula)))

    def to_sympy(
        self, *, guards: Literal["auto", "all", "none"] = "auto", real: bool = False
    ) -> Any:
        """Convert to SymPy, with a ``Symbol(name)`` for each feature.

        Parameters
        ----------
        guards : {"auto", "all", "none"}, default="auto"
            Which guards of the protected operators to write out. ``"auto"`` leaves out those that
            are known not to have fired in training. A parsed formula keeps them all.
            ``"all"`` adds the stand-ins for gaps, and what :meth:`predict` gives where ``exp``,
            ``pow``, ``sinh`` or ``cosh`` overflows.
        real : bool, default=False
            Make each numeric feature ``Symbol(name, real=True)``, which SymPy needs to
            differentiate or simplify ``Abs``. That symbol is not equal to the plain one.

        Returns
        -------
        sympy.Expr

        Raises
        ------
        ValueError
            If the formula has over 200,000 nodes or 100 levels. A flat sum is one level.

        Examples
        --------
        >>> root = Expression.parse("sqrt(x)", ["x"])
        >>> root.to_sympy(), root.to_sympy(guards="none")
        (sqrt(Abs(x)), sqrt(x))
        """
        formula = self._formula.with_guards(guards)
        if guards != "all":
            formula = formula._replace(stand_ins={})
        return to_sympy(formula, catches_overflow=guards == "all", real=real)

    def to_latex(self) -> str:
        r"""Return LaTeX maths, without ``$`` signs. It rounds and shows guards as ``str`` does.

        Returns
        -------
        str

        Examples
        --------
        >>> print(Expression.parse("x1^2/2", ["x1"]).to_latex())
        \frac{x_{1}^{2}}{2}
        """
        return str(Latex(self._formula))

    def to_python(self, *, guards: Literal["auto", "all", "none"] = "auto") -> str:
        """Return the source of a module that defines ``predict(X)`` and needs NumPy alone.

        If the formula uses primitives, the function is ``predict(X, primitives)``, and takes a
        dict from their names to their functions.

        Parameters
        ----------
        guards : {"auto", "all", "none"}, default="auto"
            As in :meth:`to_sympy`. With ``"all"`` the function equals :meth:`predict` on every row,
            even where the formula overflows. Only ``"none"`` leaves out the stand-ins for gaps.

        Returns
        -------
        str

        Examples
        --------
        >>> module = {}
        >>> exec(Expression.parse("2*x + 1", ["x"]).to_python(), module)
        >>> module["predict"]([[1], [2]])
        array([3., 5.])
        """
        return to_python(self._formula.with_guards(guards), catches_overflow=guards == "all")

    def to_sql(self, dialect: Literal["sqlite", "duckdb", "postgresql"]) -> str:
        """Return a scalar SQL expression, with every guard, over columns named as the features.

        Parameters
        ----------
        dialect : {"sqlite", "duckdb", "postgresql"}
            The database.

        Returns
        -------
        str
            NULL is a gap. The value is NULL where :meth:`predict` gives NaN, or refuses a gap.

        Raises
        ------
        ValueError
            If the formula uses a primitive or is too deep, or SQL cannot hold one of its names.

        Examples
        --------
        >>> import sqlite3
        >>> sql = Expression.parse("a/b", ["a", "b"]).to_sql("sqlite")
        >>> query = f"SELECT {sql} FROM (SELECT 1 AS a, 4 AS b)"
        >>> sqlite3.connect(":memory:").execute(query).fetchone()
        (0.25,)
        """
        return to_sql(self._formula.with_guards("all"), dialect)

    def to_excel(self, cells: Mapping[str, str] | None = None, *, row: int = 2) -> str:
        """Return the formula of one cell of a spreadsheet, with every guard.

        Parameters
        ----------
        cells : dict of str to str, default=None
            The cell of each feature in use, such as ``{"age": "Data!C7"}``. By default
            :attr:`feature_names` are the columns A, B, and so on.
        row : int, default=2
            The row of those columns, if there are no ``cells``.

        Returns
        -------
        str
            In English, with commas. An empty cell is a gap. The value is an error where
            :meth:`predict` gives NaN, or refuses the row.

        Raises
        ------
        ValueError
            If the formula uses a primitive, or passes 8,192 characters or 64 nested functions.

        Examples
        --------
        >>> print(Expression.parse("-fill(b, 3)**2", ["a", "b"]).to_excel())
        =IF(ISTEXT(B2) + ISERROR(B2 + 0), NA(), -POWER(IF(ISBLANK(B2), 3, B2), 2))
        """
        return to_excel(self._formula.with_guards("all"), cells, row)

    def to_c(self) -> str:
        """Return C99 source that defines ``double predict(const double *x)``, with every guard.

        ``x`` holds a row in the order of :attr:`feature_names`, with NaN for a gap. For a feature
        ``j`` with labels of text, ``encode_xj("label")`` gives the number to put there.

        Returns
        -------
        str
            It needs only the standard library. The value is NaN where :meth:`predict` gives NaN,
            or refuses a gap.

        Raises
        ------
        ValueError
            If the formula uses a primitive.

        Examples
        --------
        >>> print(Expression.parse("2*age + 1", ["age"]).to_c())
        #include <math.h>
        <BLANKLINE>
        double predict(const double *x)
        {
            const double x0 = x[0]; /* "age" */
            double y;
            if (isnan(x0)) return NAN;
            y = 2.0 * x0 + 1.0;
            return isfinite(y) ? y : NAN;
        }
        <BLANKLINE>
        """
        return to_c(self._formula.with_guards("all"))

    def to_json(self) -> str:
        """Return the stored form, which :meth:`from_json` loads without loss.

        Returns
        -------
        str
            A JSON object with a format number. It names primitives, and holds no code.

        Examples
        --------
        >>> Expression.parse("2*x", ["x"]).to_json()[:33]
        '{"format":4,"feature_names":["x"]'
        """
        if (n_nodes := len(self._formula.codes)) > MAX_NODES:
            raise ValueError(
                f"The JSON form holds up to {MAX_NODES:,} nodes, and this expression has "
                f"{n_nodes:,}. Pickle it instead."
            )
        return _json.dump(self._formula)

    @classmethod
    def from_json(cls, text: str | bytes, *, primitives: Iterable[Primitive] = ()) -> Self:
        """Load what :meth:`to_json` wrote. Nothing in the text is run as code.

        Parameters
        ----------
        text : str or bytes
            At most 100,000,000 characters and 2,000,000 nodes.
        primitives : iterable of Primitive, default=()
            The primitives that the formula uses.

        Returns
        -------
        Expression

        Raises
        ------
        ValueError
            If the text is malformed, too large or of a newer format, or a primitive is missing.

        Examples
        --------
        >>> Expression.from_json(Expression.parse("2*x", ["x"]).to_json())
        <Expression 2*x>
        """
        if not isinstance(text, str | bytes):
            raise TypeError(f"`text` must be a string of JSON, not {type(text).__name__}.")
        _check_length(text)
        return cls._of(_json.load(text, by_name(primitives), MAX_NODES))

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        if not re.fullmatch(r"(\.[0-9]{1,3})?[efgEFG]?", spec):
            raise ValueError(
                f"An Expression takes a format for its constants, such as '.3g', not {spec!r}."
            )
        return str(Text(self._formula, spec))

    def __repr__(self) -> str:
        shown = str(self) if self._is_short else f"of {self.size:,} nodes"
        if not self._is_short and (n_entries := self._formula.codes.count(op.ENTRY)):
            shown += f" and {n_entries:,} values by label"
        if self.limits:
            shown += ", held within [{:g}, {:g}]".format(*self.limits)
        return f"<Expression {shown}>"

    def _repr_latex_(self) -> str | None:
        if not self._is_short:
            return None
        shown = self.to_latex()
        if self.limits:
            low, high = map(Latex(self._formula).number_text, self.limits)
            shown += rf", \quad \text{{held within }} [{low}, {high}]"
        return rf"$\displaystyle {shown}$"

    @property
    def _is_short(self) -> bool:
        return len(self._formula.codes) <= _MAX_SHOWN_NODES

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Expression):
            return NotImplemented
        return self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("An Expression is immutable.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("An Expression is immutable.")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"json": _json.dump(self._formula), "primitives": self._formula.primitives}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # No size limit here: whatever was fitted must load again.
        formula = _json.load(state["json"], by_name(state["primitives"]), math.inf)
        object.__setattr__(self, "_formula", formula)

    @classmethod
    def _from_postfix(
        cls,
        codes: ArrayLike,
        consts: ArrayLike,
        feature_names: Sequence[str],
        *,
        primitives: Sequence[Primitive] = (),
        fallback: float = math.nan,
        X: np.ndarray | None = None,
        named: bool = False,
        categories: Mapping[int, Sequence[Label]] | None = None,
        stand_ins: Mapping[int, float] | None = None,
    ) -> Self:
        """Copy a trusted tree.

        The training matrix ``X`` shows which guards fire, and how many digits the constants need.
        ``categories`` has the labels of every categorical column, as `Table.matrix` took them, and
        ``stand_ins`` what a gap in a numeric column counts as.
        """
        codes = np.asarray(codes)
        has_number = (codes == op.CONST) | (codes == op.LABEL) | (codes == op.ENTRY)
        consts = np.where(has_number, np.asarray(consts, float), 0.0)
        guards = np.zeros(len(codes), dtype=np.uint8)
        if X is not None and np.isin(codes, list(GUARDS)).any():
            evaluate(codes, consts, X, primitives, fired=guards, stand_ins=stand_ins)
        formula = Formula(
            codes.tolist(),
            # The other nodes share one zero, which halves the memory of a long formula.
            np.where(has_number, consts.astype(object), np.array(0.0, object)).tolist(),
            guards.tolist(),
            tuple(feature_names),
            tuple(primitives),
            float(fallback),
            bool(named),
            guards_known=X is not None,
            stand_ins={int(column): float(value) for column, value in (stand_ins or {}).items()},
        ).with_categories(categories or {})
        return cls._of(formula if X is None else formula._replace(digits=needed_digits(formula, X)))

    @classmethod
    def _of(cls, formula: Formula) -> Self:
        self = cls.__new__(cls)
        object.__setattr__(self, "_formula", formula.pruned())
        return self

    def _with_limits(self, limits: tuple[float, float] | None) -> Self:
        """The limits must be finite, and include the training mean."""
        return self._of(self._formula._replace(limits=limits))

    @property
    def _codes(self) -> np.ndarray:
        return np.array(self._formula.codes, dtype=np.int32)

    @property
    def _consts(self) -> np.ndarray:
        return np.array(self._formula.consts)

    def _content(self) -> tuple[object, ...]:
        formula = self._formula
        numbers = np.append(formula.constants(), formula.fallback)
        numbers[np.isnan(numbers)] = np.nan  # one bit pattern for every NaN
        parts = formula.codes, formula.labels().values(), formula.stand_ins.items()
        rest = formula.feature_names, formula.primitives, formula.limits
        return *map(tuple, parts), numbers.tobytes(), *rest

    def _predict(self, X: np.ndarray) -> np.ndarray:
        """Predict on a validated float64 matrix, such as `Table.matrix` gives."""
        codes, consts, _, _, primitives, *_ = formula = self._formula
        values = evaluate(codes, consts, X, primitives, stand_ins=formula.stand_ins)
        overflows = ~np.isfinite(values)
        if overflows.any():
            values[overflows] = self._formula.fallback
            result = "NaN" if math.isnan(self._formula.fallback) else "the training mean"
            warnings.warn(
                f"The formula is not finite on {overflows.sum()} of {len(values)} rows, "
                f"and predicts {result} there.",
                RuntimeWarning,
                stacklevel=3,
            )
        if formula.limits is None:
            return values
        low, high = formula.limits
        if n_held := np.count_nonzero((values < low) | (values > high)):
            warnings.warn(
                f"The formula leaves its limits, {low:g} to {high:g}, on {n_held} of {len(values)} "
                "rows, and predicts the nearer limit there. To extrapolate, fit with clip=False or "
                "use expression_.without_limits().",
                RuntimeWarning,
                stacklevel=3,
            )
        return values.clip(low, high)

    def _postfix(
        self,
        feature_names: Sequence[str],
        primitives: Sequence[Primitive],
        categories: Mapping[int, Sequence[Label]] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return new codes and constants for other features, primitives and labels, by name.

        Without ``categories`` the tree is for the kernels, which know neither labels nor gaps.
        """
        return recoded(self._formula, feature_names, primitives, categories)

    def _nodes(self) -> list[tuple[str, tuple[int, ...]]]:
        """Return each node's text and the positions of its children, children first."""
        return outline(self._formula)


def _check_names(feature_names: Iterable[str]) -> tuple[str, ...]:
    is_list = isinstance(feature_names, Iterable) and not isinstance(feature_names, str)
    names = tuple(feature_names) if is_list else ()
    if not is_list or not all(isinstance(name, str) for name in names):
        raise TypeError(f"`feature_names` must be a list of strings, not {brief(feature_names)}.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"`feature_names` must be distinct, but repeats {brief(repeated)}.")
    return tuple(map(plain_text, names))


def _are_given(names: tuple[str, ...]) -> bool:
    return any(name != f"x{column}" for column, name in enumerate(names))


def _check_length(text: str | bytes) -> None:
    if len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"The text has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}."
        )


# Pickles name the public class. doctest then takes it for an import, unless it is listed here.
Expression.__module__ = "skgp"
__test__ = {"Expression": Expression}
