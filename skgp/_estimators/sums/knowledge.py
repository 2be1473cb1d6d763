"""What a user knows of the law: a formula to start from, a template, and units."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar

import numpy as np

from ..._search.strategy import Strategy
from ..._search.sums.groups import GroupSearch
from ..._search.sums.search import SumSearch
from ..._search.sums.templates.judging import Filled
from ..._search.sums.templates.search import TemplateSearch
from ...expression import Expression
from ..core.docstrings import estimator
from ..core.parameters import BY_FEATURE, NONE, Rule, instance
from ..core.run import Run
from ..inputs.data import Split
from ..inputs.encoding import Encoding
from ..inputs.given_template import check_template, read_template
from ..inputs.given_units import FeatureUnits, NamedUnits, read_units, unit_notes
from ..inputs.seeds import read_seeds
from .sums_base import BaseSums

# The values that these must keep beside a template, which already says what they would.
_WITH_TEMPLATE = {
    "initial_expressions": None,
    "interaction_cst": None,
    "fit_intercept": "auto",
    "linear_scaling": True,
}


@estimator(
    initial_expressions=(
        "sequence of str or Expression, or None",
        "Formulas to search on from, such as a printed one that you have edited. Their numbers "
        "are fitted anew.",
    ),
    template=(
        "str or None",
        'The form of the formula, such as "a*exp(-b*t)*f(x)". An unknown name is a constant, and '
        "a call of one is a formula of those features, which ``parts_`` then has by its name.",
    ),
    X_units=(
        "dict, sequence of str, or None",
        'The unit of each feature, or by name, as Pint writes it; "" for a pure number. Formulas '
        "then agree in their units, and pay for each constant that needs a dimension.",
    ),
    y_units=(
        "str or None",
        "The unit of the target. ``constant_units_`` then has that of each of ``constants_``.",
    ),
)
class InformedSums(BaseSums):
    initial_expressions: Sequence[str | Expression] | None = None
    template: str | None = None
    X_units: FeatureUnits = None
    y_units: str | None = None

    _rules: ClassVar[dict[str, Rule]] = BaseSums._rules | {
        "template": instance(str, "a text") | NONE,
        "X_units": BY_FEATURE | NONE,
        "y_units": instance(str, "a text") | NONE,
    }

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        search, encoding = super()._strategy(split, **common), split.encoding
        assert isinstance(search, SumSearch) and encoding is not None
        self._check_combination(search)
        if named := self._units(encoding):
            self._notes_ += unit_notes(self.X_units, self.y_units, self._names())
            # The columns after the features are tests, and so pure numbers.
            n_tests = len(encoding.columns) - encoding.n_features
            units = replace(
                named.units, columns=np.pad(named.units.columns, ((0, n_tests), (0, 0)))
            )
            search = _as(GroupSearch, search, rules=replace(search.rules, units=units))
        if self.template is not None:
            has_names, primitives = hasattr(self, "feature_names_in_"), search.engine.primitives
            template = read_template(self.template, self._names(), has_names, primitives, encoding)
            check_template(template, search.rules)
            return _as(TemplateSearch, search, template=template)
        if self.initial_expressions is not None:
            search.seeds = read_seeds(self.initial_expressions, self._names(), split, search)
        return search

    def _check_combination(self, search: SumSearch) -> None:
        for name, value in _WITH_TEMPLATE.items() if self.template is not None else ():
            own = getattr(self, name)
            if own is not None if value is None else own != value:
                raise ValueError(
                    f"A template says what the formula is made of, so {name} must stay {value!r}."
                )
        for name in ("template", "X_units"):
            if getattr(self, name) is not None and search.rules.link is not None:
                raise ValueError(
                    f"{name} cannot be used with a loss that has a log link. For scatter that "
                    'grows with the target, use noise="relative" or sigma.'
                )

    def _units(self, encoding: Encoding | None) -> NamedUnits | None:
        categories = encoding.categories if encoding else {}
        return read_units(self.X_units, self.y_units, self._names(), categories)

    def _known(self, model: Any, uncertainty: dict[str, Any], run: Run) -> dict[str, Any]:
        """The fitted attributes of an entry of the front that go with these parameters."""
        found: dict[str, Any] = {}
        if isinstance(run.strategy, TemplateSearch):
            # Ctrl-C before the first generation leaves a constant, which has no parts.
            parts = model.whole.filling.parts if isinstance(model, Filled) else ()
            unclipped, names = replace(run.vocabulary, limits=None), run.strategy.template.holes
            expressions = (unclipped.expression(part, run.training.X) for part in parts)
            found["parts_"] = dict(zip(names, expressions, strict=False))
        if named := self._units(run.vocabulary.encoding):
            units = named.of_constants(uncertainty["nodes"])
            found["constant_units_"] = dict(zip(uncertainty["names"], units, strict=False))
        return found


def _as(kind: Any, search: SumSearch, **changes: Any) -> Any:
    """Another kind of search, in the same setting."""
    names = {field.name for field in fields(kind) if field.init} - changes.keys()
    return kind(**{name: getattr(search, name) for name in names}, **changes)
