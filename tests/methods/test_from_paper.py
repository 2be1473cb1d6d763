import numpy as np
import pytest

import skgp
from tests.methods.watching import CLIMBERS, POPULATION_METHODS, make_data

PLAIN = {
    "function_set": ("add", "sub", "mul", "div"),
    "const_range": None,
    "linear_scaling": False,
    "interval_guard": False,
    "clip": False,
    "mutation_depth": 6,
}
COLUMNS = ("population_size", "generations", "tournament_size", "p_reproduction", "p_mutation")
NICHING = {"max_evaluations": 40_000, "loss": "canberra", "max_depth": None}
GRAPH = {"gbc_delta": 0.06, "gbc_epsilon": 0.05, "gbc_range": "outputs"}
STUDIES = {
    "measures": ((500, 100, 10, 0.1, 0.1), {"lexicographic": True}),
    "graph_measures": ((200, 100, 10, 0.1, 0.1), GRAPH),
    "multi_objective": ((100, 100, 10, 0.1, 0.1), {}),
    "second_chance": ((200, 100, 4, 0.05, 0.05), {}),
    "niching": ((100, None, 4, 0.1, 0.1), NICHING),
}


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("method", POPULATION_METHODS)
def test_the_settings_of_the_thesis(method, study):
    row, notes = STUDIES[study]
    expected = PLAIN | dict(zip(COLUMNS, row, strict=True))
    expected |= {
        "loss": "rmse",
        "init_method": "half_and_half",
        "init_depth": (2, 6),
        "optimize_constants": False,
        "max_depth": None if method is skgp.DynOpEqRegressor else 17,
        "lexicographic": method is skgp.ParsimonyGPRegressor,
    }
    expected |= notes | ({"max_attempts": 1000} if hasattr(method, "max_attempts") else {})
    expected |= {
        skgp.NSGA2Regressor: {"eliminate_duplicates": False},
        skgp.DynOpEqRegressor: {"max_openings": None},
    }.get(method, {})
    model = method.from_paper(study)
    assert type(model) is method
    assert {name: model.get_params()[name] for name in expected} == expected


@pytest.mark.parametrize("method", CLIMBERS)
def test_the_settings_of_the_alignment_study(method):
    expected = PLAIN | {"n_neighbors": 100, "mutation": "dabm", "stopping_loss": 1.0}
    model = method.from_paper("alignment", random_state=0)
    assert {name: model.get_params()[name] for name in expected} == expected
    assert getattr(model, "k", 1.1) == 1.1
    assert model.fit(*make_data()).stop_reason_ == "stopping_loss"


@pytest.mark.parametrize("method", POPULATION_METHODS)
def test_overrides_win_and_the_formulas_have_no_constants(method):
    model = method.from_paper("niching", max_evaluations=600, random_state=0).fit(*make_data())
    assert model.n_evaluations_ == 600
    names = model.expression_.feature_names
    assert not np.concatenate([m._postfix(names, ())[1] for m in model.population_]).any()


@pytest.mark.parametrize(
    ("method", "study", "offered"),
    [
        (skgp.StandardGPRegressor, "alignment", "second_chance"),
        (skgp.SSHCRegressor, "measures", "alignment"),
        (skgp.NSGA2Regressor, "chapter 5", "multi_objective"),
    ],
)
def test_a_study_of_another_method_is_refused(method, study, offered):
    with pytest.raises(ValueError, match=offered):
        method.from_paper(study)
