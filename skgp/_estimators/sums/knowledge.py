"""What a user knows of the law: a formula to start from, a template, and units."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ..._engine.forms import Form
from ..._engine.trees import Tree
from ..._inference.last_fit import Provenance, fitted_model
from ..._inference.layout import layout_of
from ..._inference.naming import named_form
from ..._inference.noise.clusters import LabelColumns
from ..._inference.noise.families import family_of
from ..._inference.noise.model import NoiseModel
from ..._search.sums.constraints.rules import Rules
from ..._search.sums.report.finding import Finding, as_finding
from ..._search.sums.score import DescriptionLength
from ..._search.sums.search import SumSearch
from ..._search.sums.template_search import TemplateSearch
from ...expression import Expression
from ..core.alphabet import primitives_in
from ..core.docstrings import estimator
from ..core.parameters import BY_FEATURE, NONE, Rule, instance, several
from ..core.run import Run
from ..inputs.data import Split
from ..inputs.encoding import Encoding
from ..inputs.given_template import check_template, read_template
from ..inputs.given_units import FeatureUnits, NamedUnits, read_units, unit_notes
from ..inputs.seeds import SeedReader, Seeds
from .sums_base import BaseSums

# Enough to show which guards of a formula act.
_ROWS = 2_000
_SEED = instance(str | Expression, "a text or an Expression")
_BY_HOLE = Rule(
    lambda value: isinstance(value, Mapping) and all(map(_SEED.holds, value.values())),
    "a dict of those by the name of a hole",
)


@estimator(
    initial_expressions=(
        "sequence of str, Expression or dict, or None",
        "Formulas to search on from, such as a printed one that you have edited. They may name "
        "constants, as the formula of a ``FormulaRegressor`` does. Their numbers "
        "are fitted anew, and ``rivals_`` lists them. Beside a template they are starts for its "
        "holes: a dict by hole, or a formula for any hole that has its features.",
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
)
class InformedSums(BaseSums):
    initial_expressions: Seeds | None = None
    template: str | None = None
    X_units: FeatureUnits = None

    _rules: ClassVar[dict[str, Rule]] = BaseSums._rules | {
        "initial_expressions": several(_SEED | _BY_HOLE) | _BY_HOLE | NONE,
        "template": instance(str, "a text") | NONE,
        "X_units": BY_FEATURE | NONE,
    }

    @property
    def _target_units(self) -> str | None:
        """Log-odds are a pure number."""
        return None if self.X_units is None else ""

    @property
    def _seeds(self) -> SeedReader:
        return SeedReader(
            self.initial_expressions or [],
            self._names(),
            hasattr(self, "feature_names_in_"),
            primitives_in(self.function_set),
        )

    def _with_given_tests(self, encoding: Encoding) -> Encoding:
        # A template says itself which constants go by label.
        return self._seeds.with_tests(encoding.without_lookups if self.template else encoding)

    def _sum_search(self, split: Split, rules: Rules, **setting: Any) -> SumSearch:
        encoding = split.encoding
        names = self._names()
        assert encoding is not None
        if named := self._units(encoding):
            self._notes_ += unit_notes(self.X_units, self._target_units, names)
            # The columns after the features are tests, and so pure numbers.
            columns = np.pad(named.units.columns, ((0, len(encoding.columns) - len(names)), (0, 0)))
            rules = replace(rules, units=replace(named.units, columns=columns))
        if self.template is None:
            search = SumSearch(rules=rules, **setting)
            search.seeds = self._seeds.sums(encoding, search)
            return search
        has_names = hasattr(self, "feature_names_in_")
        primitives = setting["engine"].primitives
        structure = read_template(self.template, names, has_names, primitives, encoding)
        check_template(structure, rules)
        search = TemplateSearch(rules=rules, structure=structure, **setting)
        search.guesses = self._seeds.guesses(encoding, search)
        return search

    def _units(self, encoding: Encoding | None) -> NamedUnits | None:
        categories = encoding.categories if encoding else {}
        named = read_units(self.X_units, self._target_units, self._names(), categories)
        if named is None or self._loss().link.operator is None:
            return named
        # Under the log link the sum is the logarithm of the target in its unit.
        return replace(named, units=replace(named.units, target=0 * named.units.target))

    def _finding(self, model: Any, run: Run) -> Finding:
        assert isinstance(run.strategy, SumSearch)
        return as_finding(
            model, DescriptionLength(run.strategy.rules), NoiseModel(family_of(run.loss))
        )

    def _inferred(
        self,
        finding: Finding,
        run: Run,
        is_chosen: bool,
        follows_residuals: bool = False,
        clusters: LabelColumns | None = None,
    ) -> dict[str, Any]:
        """The fitted model, with the units of its constants and any template's parts."""
        structure = getattr(run.strategy, "structure", None)
        # Ctrl-C before the first generation leaves a constant, which is no filled template.
        given = structure.names if structure and finding.tree.size > 1 else ()
        tree, keys = finding.numbered
        form = unrounded = _form_of(tree, keys, given, run)
        if finding.unrounded is not None:
            unrounded = _form_of(Tree(tree.codes, finding.unrounded), keys, given, run)
        start = unrounded.values if unrounded.groups == form.groups else form.values
        fitted = fitted_model(
            form,
            run.training,
            run.loss,
            finding.noise,
            row_numbers=run.row_numbers,
            provenance=Provenance(start, finding.n_parameters, len(given), is_chosen),
            follows_residuals=follows_residuals,
            clusters=clusters,
        )
        fitted = replace(fitted, is_concise=finding.is_concise, is_confirmed=finding.is_confirmed)
        found: dict[str, Any] = {"_fitted_": fitted}
        if structure:
            unclipped = replace(run.vocabulary, limits=None)
            parts = (unclipped.expression(part, run.training.X) for part in finding.parts)
            found["parts_"] = dict(zip(structure.holes, parts, strict=False))
        if named := self._units(run.vocabulary.encoding):
            assert fitted.form is not None
            units = named.of_constants(fitted.form.nodes)
            by_symbol = dict(zip(fitted.form.symbols, units or (), strict=False))
            names = fitted.parameters.names if units else []
            found["constant_units_"] = {n: by_symbol[n.partition("[")[0]] for n in names}
        return found


def _form_of(tree: Tree, keys: np.ndarray, given: tuple[str, ...], run: Run) -> Form:
    """Over the table's own columns, where a column of the search may take several nodes."""
    vocabulary = run.vocabulary
    assert vocabulary.encoding is not None
    sizes = np.append(vocabulary.encoding.columns.sizes, 1)
    _, rows = layout_of(run.training).sample(run.training, _ROWS)
    keys = keys.repeat(sizes[np.maximum(~tree.codes, -1)])
    return named_form(vocabulary.expression(tree, rows.X)._formula, keys.tolist(), given)
