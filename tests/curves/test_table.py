"""The table of known curves, and its public functions."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from skgp import Expression, FormulaRegressor, curves
from skgp._curves import CURVES, FIELDS

PAGE = Path(__file__).parents[2] / "docs" / "curve_table.md"


def manual_table():
    """Print this to bring the manual up to date."""
    lines = []
    for field, rows in FIELDS.items():
        lines += [
            "",
            f"### {field.capitalize()}",
            "",
            "| name | formula | nests |",
            "|---|---|---|",
        ]
        for curve in rows:
            nests = ", ".join(f"`{name}`" for name in curve.nests.split())
            note = f"the same as `{curve.same_as}`" if curve.same_as else nests
            lines.append(f"| `{curve.name}` | `{curve.formula}` | {note} |")
    return "\n".join(lines) + "\n"


def test_the_manual_has_the_table():
    assert PAGE.read_text("utf-8").endswith(manual_table())


def test_names_are_distinct_and_every_reference_is_to_a_searched_curve():
    assert curves.names() == [name for field in FIELDS for name in curves.names(field)]
    for curve in CURVES.values():
        for other in [*curve.nests.split(), *curve.same_as.split()]:
            assert other != curve.name and not CURVES[other].same_as


def test_every_formula_parses_in_any_features():
    for name, curve in CURVES.items():
        features = ["dose (mg)", "z"][: len(curve.features)]
        text = curves.formula(name, *features)
        parsed = Expression.parse(text, [*features, *curve.constants])
        assert len(parsed._formula.columns()) == len(features) + len(curve.constants)


def test_no_constant_looks_like_the_column_of_an_array():
    assert not any(
        re.fullmatch(r"[xX]\d*", c) for curve in CURVES.values() for c in curve.constants
    )


def test_another_column_is_not_taken_for_a_constant():
    X = pd.DataFrame({"dose": np.geomspace(0.1, 100, 15), "n": 20})
    y = 80 / (1 + (4 / X["dose"]) ** 1.7)
    model = FormulaRegressor(curves.formula("hill", "dose"), random_state=0)
    stored = pickle.dumps(clone(model))
    assert b"_curves" not in stored
    constants = pickle.loads(stored).fit(X, y).constants_
    assert constants == pytest.approx({"top": 80, "ec50": 4, "n_": 1.7})


def test_a_formula_fits_with_the_usual_constants():
    dose = np.geomspace(0.1, 100, 15)
    model = FormulaRegressor(formula=curves.formula("hill", "dose"), random_state=0)
    model.fit(pd.DataFrame({"dose": dose}), 80 * dose**1.7 / (4**1.7 + dose**1.7))
    assert model.constants_ == pytest.approx({"top": 80, "ec50": 4, "n": 1.7})


def test_a_constant_gives_way_to_a_feature_of_its_name():
    assert curves.formula("exponential_decay", "k") == "A*exp(-k_*k)"
    assert curves.formula("plane", "z", "x") == "b0 + b1*z + b2*x"
    assert curves.formula("logistic") == "K/(1 + exp(r*(xmid - x0)))"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Gompertz"], "closest are .'gompertz'"),
        ([None], "No known curve"),
        (["hill", "a", "b"], "a different name for each"),
        (["plane", "a", "a"], "a different name for each"),
        (["hill", ["dose"]], "a different name for each"),
    ],
)
def test_a_bad_request_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        curves.formula(*arguments)


def test_an_unknown_field_is_refused():
    with pytest.raises(ValueError, match="growth"):
        curves.names("botany")
