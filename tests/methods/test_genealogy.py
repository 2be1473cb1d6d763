import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

from skgp import StandardGPRegressor
from skgp.callbacks import Measure
from skgp.plotting import GenealogyDisplay
from tests.methods.watching import POPULATION_METHODS, make_data, small

X, y = make_data()
every_method = pytest.mark.parametrize("method", POPULATION_METHODS)


def populations_of(model):
    seen = []

    class Keeper(Measure):
        name = "kept"

        def measure(self, generation):
            seen.append(generation.population)
            return 0

    model.set_params(callbacks=[Keeper()]).fit(X, y)
    return seen


@every_method
@pytest.mark.parametrize("clip", [False, True])
def test_it_changes_no_result_and_describes_every_member(method, clip):
    settings = {"refresh_rate": 3, "generations": 7, "clip": clip}
    plain = small(method, **settings).fit(X, y)
    model = small(method, genealogy=True, **settings)
    populations = populations_of(model)
    assert list(model.population_) == list(plain.population_)
    assert plain.population_.ids is None
    assert not hasattr(plain, "genealogy_")
    table = model.genealogy_
    for number, population in enumerate(populations):
        assert (table["loss"][population.ids] == population.losses).all()
        assert (table["size"][population.ids] == population.sizes).all()
        assert table["generation"][population.ids].max() <= number
    rows = np.arange(len(table["loss"]))
    assert len(rows) <= 40 * 8 + 20 * 2
    assert (np.maximum(table["parent"], table["donor"]) < rows).all()
    assert ((table["parent"] < 0) == (table["operator"] == "initial")).all()
    assert ((table["donor"] >= 0) == (table["operator"] == "subtree_crossover")).all()
    revived = table["operator"] == "second_chance"
    assert table["generation"][revived].tolist() == [3] * 20 + [6] * 20
    assert (table["loss"][revived] == table["loss"][table["parent"][revived]]).all()


def test_parents_and_donors_are_those_that_the_operator_got():
    mates = {}

    def graft(parent, donor, rng):
        child = parent.replace(rng.integers(parent.size), donor)
        mates.setdefault(child, []).append((parent, donor))
        return child

    model = small(StandardGPRegressor, crossover=graft, linear_scaling=False, genealogy=True)
    populations = populations_of(model.set_params(generations=3))
    formulas = {row: p[i] for p in populations for i, row in enumerate(p.ids)}
    table = model.genealogy_
    assert len(formulas) == len(table["loss"])
    grafted = np.flatnonzero(table["operator"] == "graft")
    assert len(grafted) > 30
    for row in grafted:
        assert (formulas[table["parent"][row]], formulas[table["donor"][row]]) in mates[
            formulas[row]
        ]


@every_method
def test_it_lasts_through_a_pickle_and_a_warm_start(method):
    settings = {"genealogy": True, "refresh_rate": 3, "mutation": {"hoist": 1, "point": 1}}
    whole = small(method, generations=7, **settings).fit(X, y)
    part = small(method, generations=4, warm_start=True, **settings).fit(X, y)
    loaded = pickle.loads(pickle.dumps(part))
    assert (loaded.population_.ids == part.population_.ids).all()
    loaded.set_params(generations=7).fit(X, y)
    np.testing.assert_equal(loaded.genealogy_, whole.genealogy_)
    assert (loaded.population_.ids == whole.population_.ids).all()


def test_a_warm_start_may_turn_it_on_and_off():
    model = small(StandardGPRegressor, generations=2, warm_start=True).fit(X, y)
    table = model.set_params(genealogy=True, generations=4).fit(X, y).genealogy_
    assert set(table["generation"]) == {2, 3, 4}
    assert table["operator"][table["generation"] == 2].tolist() == ["initial"] * 40
    assert not hasattr(model.set_params(genealogy=False, generations=5).fit(X, y), "genealogy_")


def test_the_display_follows_the_parents_and_counts_the_improvements():
    table = {
        "generation": np.array([0, 0, 0, 1, 1, 1, 2]),
        "parent": np.array([-1, -1, -1, 0, 0, 2, 3]),
        "donor": np.array([-1, -1, -1, 1, 1, -1, -1]),
        "operator": np.array([*["initial"] * 3, "cross", "cross", "mutate", "mutate"]),
        "loss": np.array([9.0, 5.0, np.inf, 4.0, 6.0, 8.0, 1.0]),
    }
    display = GenealogyDisplay(table).plot(Figure().subplots(1, 2))
    assert display.lineage_.tolist() == [0, 3, 6]
    assert display.ancestors_.tolist() == [0, 1, 3, 6]
    assert display.shares_ == pytest.approx({"cross": 1 / 3, "mutate": 2 / 3})


def test_the_display_needs_a_genealogy_but_no_children():
    model = small(StandardGPRegressor, generations=0)
    with pytest.raises(ValueError, match="genealogy=True"):
        GenealogyDisplay.from_estimator(model.fit(X, y))
    model.set_params(genealogy=True).fit(X, y)
    assert GenealogyDisplay.from_estimator(model, ax=Figure().subplots(2)).shares_ == {}
