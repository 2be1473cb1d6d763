"""Models that were saved in any format so far still load."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skgp import Expression, Primitive, StandardGPRegressor, callbacks
from skgp._estimators.core import formats, storage
from tests.common.estimators import every_estimator, make_data, small
from tests.fixtures import inference
from tests.fixtures.make import answers, labelled, outputs, special_models
from tests.manual import ROOT, script_of

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture(params=range(1, storage.FORMAT + 1), ids="format {}".format)
def stored(request):
    folder = FIXTURES / f"format_{request.param}"
    expected = json.loads((folder / "expected.json").read_text("utf-8"))
    return folder, pd.DataFrame(expected["X"]), expected


@pytest.mark.parametrize("name", ["fitted", "parsed"])
def test_stored_json_predicts_as_it_did(name, stored):
    folder, X, expected = stored
    expression = Expression.from_json((folder / f"{name}.json").read_bytes())
    assert_allclose(expression.predict(labelled(X)), expected[name], rtol=1e-9)


@every_estimator
def test_a_stored_estimator_predicts_as_it_did_and_goes_on(cls, stored):
    folder, X, expected = stored
    if cls.__name__ not in expected:
        pytest.skip("The estimator is newer than this format.")
    model, own = (
        pickle.loads((folder / f"{cls.__name__}.pickle").read_bytes()),
        expected[cls.__name__],
    )
    assert type(model) is cls
    assert_allclose(model.predict(X), own["stages"][-1], rtol=1e-9)
    assert_allclose(list(model.staged_predict(X)), own["stages"], rtol=1e-9)
    assert_allclose([r.expression.predict(X) for r in model.pareto_front_], own["front"], rtol=1e-9)
    assert_allclose(model.population_[0].predict(X), own["member"], rtol=1e-9)

    assert [type(callback) for callback in clone(model).callbacks] == [callbacks.Bloat]
    assert not [name for name in vars(model) if "_skl" in name]
    assert not getattr(clone(model), "eliminate_duplicates", False) or folder.name > "format_3"

    before = model.history_
    model.set_params(warm_start=True, generations=9).fit(X, expected["y"])
    assert model.n_generations_ == 9 and np.isfinite(model.predict(X)).all()
    assert not np.isnan(model.history_["bloat"]).any()
    for name, column in before.items():
        assert_array_equal(model.history_[name][:7], column)
    assert_allclose(list(model.staged_predict(X))[:6], own["stages"][:6], rtol=1e-9)


def goes_on(model):
    expected = json.loads((FIXTURES / "format_3" / "expected.json").read_text("utf-8"))
    model.set_params(warm_start=True, generations=5)
    return model.fit(pd.DataFrame(expected["X"]), expected["y"]).history_


def test_stored_callbacks_go_on_but_for_one_in_scikit_learns_protocol():
    with pytest.warns(UserWarning, match="OfScikitLearn follows scikit-learn's protocol"):
        model = pickle.loads((FIXTURES / "format_3" / "callbacks.pickle").read_bytes())
    assert len(model.callbacks) == 9 and model.callbacks[-1].patience == 50
    columns = model.history_.keys()
    assert {"median_loss", "gbc", "loss[other]", "worst_error"} <= columns
    history = goes_on(model)
    assert history.keys() == columns
    assert not any(np.isnan(column[-1]) for column in history.values())


@pytest.mark.parametrize("reader", ["pickle", "changelog"])
def test_scikit_learns_stored_callbacks_become_ours(reader):
    if reader == "pickle" and not sklearn.__version__.startswith("1.9."):
        pytest.skip("The file names private classes of scikit-learn 1.9.")
    exec(script_of(ROOT / "docs" / "changelog.md"), recipe := {})
    with (FIXTURES / "format_3" / "sklearn_callbacks.pickle").open("rb") as file:
        model = (pickle.Unpickler if reader == "pickle" else recipe["Reader"])(file).load()
    assert model.verbose == 1
    assert b"sklearn" not in pickle.dumps(model)
    history = goes_on(model)
    for name in "bloat", "training_r2", "training_extremes_low", "training_extremes_high":
        assert np.isfinite(history[name][-2:]).all()
    assert_array_equal(-history["training_size"][-2:], history["best_size"][-2:])


def test_only_a_parameter_that_a_pickle_lacks_gets_its_earlier_value(monkeypatch):
    class Subclass(StandardGPRegressor):
        pass

    row = {"tournament_size": 2, "population_size": 3}
    monkeypatch.setitem(formats.ADDED_PARAMETERS, "StandardGPRegressor", row)
    state = Subclass(population_size=50).__getstate__()
    del state["tournament_size"]
    (model := Subclass.__new__(Subclass)).__setstate__(state)
    assert (clone(model).tournament_size, model.population_size) == (2, 50)


@pytest.mark.slow
def test_the_other_stored_models_answer_as_they_did_and_go_on(stored):
    folder, X, expected = stored
    if "special" not in expected:
        pytest.skip("They are newer than this format.")
    data = (folder / "special.pickle").read_bytes()
    assert {name for name in modules_named_in(data) if not name.startswith("numpy")} == {"skgp"}
    fresh = special_models(X, np.array(expected["y"]))
    for name, model in pickle.loads(data).items():
        assert_allclose(outputs(model, X), expected["special"][name], rtol=1e-9, err_msg=name)
        if hasattr(model, "warm_start"):
            model.set_params(warm_start=True, generations=4).fit(*fresh[name][1:])
            assert model.n_generations_ == 4, name


def test_stored_models_keep_their_verdicts_intervals_and_explanations(stored):
    if not (path := stored[0] / "inference.pickle").exists():
        pytest.skip("This format has no such file.")
    cases = inference.cases()
    for name, (model, expected) in pickle.loads(path.read_bytes()).items():
        for again in model, pickle.loads(pickle.dumps(model)):
            found = inference.answers(again, cases[name][1])
            for key in "verdict", "noise", "constants":
                assert found.pop(key) == expected[key], name
            for key, values in found.items():
                # A forecast's range is integrated, so it carries the libraries' rounding.
                assert_allclose(values, expected[key], rtol=1e-5, err_msg=f"{name}: {key}")
            assert all(constant in again.summary() for constant in again.constants_)


def test_stored_models_still_call_their_own_primitives_and_go_on(stored):
    folder, X, _ = stored
    if not (path := folder / "primitives.pickle").exists():
        pytest.skip("This format has no such file.")
    models, y = pickle.loads(path.read_bytes())
    for model, expected in models:
        assert "hypot" in str(model.expression_)
        assert_allclose(answers(model, X), expected, rtol=1e-9)
        assert_allclose(answers(pickle.loads(pickle.dumps(model)), X), expected, rtol=1e-9)
        reached = np.std(model.predict(X) - y)
        model.set_params(warm_start=True, generations=4).fit(X, y)
        assert model.pareto_front_[-1].loss <= 1.25 * reached


@every_estimator
def test_a_state_of_another_version_goes_on_from_the_stored_formulas(cls):
    X, y = make_data()
    model = small(cls, warm_start=True).fit(X, y)
    reached = model.population_.losses.min()
    model._checkpoint |= {"version": 0, "strategy": {"unknown": 1}}
    model.set_params(generations=5).fit(X, y)
    assert model.n_generations_ == 5 and model.pareto_front_[-1].loss <= 1.05 * reached


def modules_named_in(data):
    named = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    Reader(io.BytesIO(data)).load()
    return named


@every_estimator
@pytest.mark.slow
def test_pickles_name_only_numpy_and_public_modules(cls, stored):
    own = cls().get_params()
    settings = {"initial_expressions": [Expression.parse("x0", ["x0"])]}
    settings = {name: value for name, value in settings.items() if name in own}
    functions = ["add", "mul", Primitive("cbrt", np.cbrt, 1)]
    model = small(cls, function_set=functions, validation_fraction=0.2, **settings)
    attached = set(callbacks.__all__) - {"Generation", "Measure"}
    model.set_params(callbacks=[*(getattr(callbacks, name)() for name in sorted(attached))])
    fresh = pickle.dumps(model.fit(*make_data()))
    for data in (fresh, *map(Path.read_bytes, stored[0].glob(f"{cls.__name__}.pickle"))):
        named = {module for module in modules_named_in(data) if not module.startswith("numpy")}
        assert named == {"skgp", "skgp.callbacks"}


@every_estimator
def test_a_newer_format_asks_for_an_upgrade(cls, monkeypatch):
    model = small(cls, generations=0).fit(*make_data())
    with monkeypatch.context() as future:
        future.setattr(storage, "FORMAT", newer := storage.FORMAT + 1)
        data = pickle.dumps(model)
    with pytest.raises(ValueError, match=f"saved in format {newer}.*Upgrade skgp"):
        pickle.loads(data)
    text = json.dumps(json.loads(model.expression_.to_json()) | {"format": 1000})
    with pytest.raises(ValueError, match=r"(?i)upgrade"):
        Expression.from_json(text)
