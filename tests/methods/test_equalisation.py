"""DynOpEq and prototype niching, generation by generation, against the rule written out."""

import pickle
from collections import Counter
from math import floor, inf

import numpy as np
import pytest

from skgp import DynOpEqRegressor, PrototypeNichingRegressor, measures
from skgp._engine.population import Scored
from skgp._engine.rows import Rows
from skgp._kernels.binning import WORD_ROWS, admit, find_nearest, scale_outputs
from skgp._search.gp.equalisation import capacities
from skgp._search.gp.niching import MAX_ROWS
from skgp.callbacks import Measure
from tests.engine.reference import evaluate
from tests.methods.watching import keys, make_data, record, small, started, watch

BOTH = [DynOpEqRegressor, PrototypeNichingRegressor]


@pytest.mark.parametrize(
    ("bins", "losses", "places", "expected"),
    [
        ([0, 1, 2], [10, 20, 40], 70, [35, 26, 9]),
        ([0, 0, 1, 2], [5, 15, 20, 40], 70, [35, 26, 9]),
        ([1, 3, 4], [10, 20, 40], 70, [1, 35, 1, 26, 9]),
        ([0, 1, 2, 2], [10, 20, 40, inf], 70, [35, 26, 9]),
        ([0, 1], [1, 1e9], 10, [10, 1]),
        ([0, 1], [1, 3], 10, [8, 3]),
        ([0, 1], [inf, inf], 10, [5, 5]),
        ([0, 1], [0, 0], 10, [5, 5]),
        ([0, 0, 1], [1.5e308, 1.5e308, 0.5e308], 8, [2, 6]),
    ],
)
def test_capacities(bins, losses, places, expected):
    assert (
        list(capacities(np.array(bins), np.array(losses, float), len(expected), places)) == expected
    )


def slow_capacities(bins, losses, n_bins, places):
    losses = np.minimum(losses, losses[np.isfinite(losses)].max())
    means = {b: losses[np.array(bins) == b].mean() for b in set(bins)}
    weights = {b: max(means.values()) - m + min(means.values()) for b, m in means.items()}
    shares = [places * weights.get(b, 0) / sum(weights.values()) for b in range(n_bins)]
    return [max(1, floor(round(share, 9) + 0.5)) for share in shares]


def slow_admission(losses, room, bin_of, found, places, branches, may_open=lambda: True):
    """The positions of the children that enter. ``found`` opens a bin, and returns its number."""
    room, members, entered, rejected = dict(enumerate(room)), {}, [], []
    for child, loss in enumerate(losses):
        if len(entered) == places:
            break
        own = bin_of(child)
        if own is None:
            branch = "founds" if loss < min(losses[entered], default=inf) else "has no bin"
            if branch == "founds" and not may_open():
                branch = "comes too late"
            own = found(child) if branch == "founds" else None
        elif len(members.get(own, [])) < room.get(own, 1):
            branch = "has room"
        else:
            branch = "beats its bin" if loss < min(members[own]) else "bin is full"
        branches[branch] += 1
        if branch in ("has no bin", "comes too late", "bin is full"):
            rejected.append(child)
        else:
            entered.append(child)
            members.setdefault(own, []).append(loss)
    fillers = sorted(rejected, key=lambda child: losses[child])[: places - len(entered)]
    branches["fills up"] += len(fillers)
    return entered, fillers, len(rejected)


def generations(strategy, n):
    """Advance, and yield the old population, the candidates in order, and the report."""
    broods = record(strategy, "offspring")
    for generation in range(1, n + 1):
        before, elite = strategy.population, strategy.best
        bins = strategy.bins_of
        if strategy.openings_left <= 0 and bins(elite)[0] > bins(before).max():
            elite = before.fittest()
        broods.clear()
        report = strategy.advance(generation)
        assert keys(broods[0])[:1] == keys(elite)
        yield before, Scored.concatenate(broods), report


def check_dynopeq(width, branches, **parameters):
    strategy = started(small(DynOpEqRegressor, bin_width=width, init_depth=(1, 2), **parameters))
    limit = parameters.get("max_openings", inf)
    openings = []

    def check(before, children, report):
        old, new = (((group.trees.sizes - 1) // width).tolist() for group in (before, children))
        room, last = slow_capacities(old, before.fitness, max(old) + 1, 40), [max(old)]
        entered, fillers, n_rejected = slow_admission(
            children.fitness,
            room,
            bin_of=lambda child: new[child] if new[child] <= last[-1] else None,
            found=lambda child: last.append(new[child]) or new[child],
            places=40,
            branches=branches,
            may_open=lambda: len(openings) + len(last[1:]) < limit,
        )
        openings.extend(last[1:])
        past = [child for child in fillers if new[child] > last[-1]]
        parents = []
        if past and len(openings) < limit:
            openings.append(max(new[child] for child in past))
            branches["fillers open"] += 1
        elif past:
            fillers = [child for child in fillers if child not in past]
            parents = sorted(range(40), key=before.fitness.__getitem__)[: len(past)]
            branches["parents fill up"] += 1
        expected = keys(children.take(np.array(entered + fillers)))
        expected += [keys(before)[parent] for parent in parents]
        assert Counter(keys(strategy.population)) == Counter(expected)
        assert strategy.n_openings == len(openings)
        assert report.columns["rejected"] == n_rejected

    for step in generations(strategy, 15):
        check(*step)


@pytest.mark.parametrize("width", [1, 5])
def test_dynopeq_follows_each_branch_of_the_rule(width):
    branches = Counter()
    check_dynopeq(width, branches)
    assert set(+branches) >= {"has room", "beats its bin", "bin is full", "founds", "has no bin"}


def test_dynopeq_follows_the_rule_with_few_openings():
    branches = Counter()
    for max_openings, max_attempts, width in (0, 10, 1), (1, 10, 1), (3, 1, 5), (9, 1, 1):
        check_dynopeq(width, branches, max_openings=max_openings, max_attempts=max_attempts)
    assert set(+branches) >= {"founds", "comes too late", "fillers open", "parents fill up"}


@pytest.mark.parametrize("max_attempts", [1, 10])
@pytest.mark.parametrize("max_openings", [0, 1, 2])
def test_the_largest_size_grows_only_by_an_opening_and_the_fittest_stays(
    max_openings, max_attempts
):
    limits = {"max_openings": max_openings, "max_attempts": max_attempts}
    model = small(DynOpEqRegressor, init_depth=(1, 2), **limits)
    populations = watch(model, lambda strategy: strategy.population)
    largest = [population.trees.sizes.max() for population in populations]
    assert (np.diff(largest) > 0).sum() <= max_openings
    assert (np.diff([population.loss.min() for population in populations]) <= 0).all()
    assert {len(population) for population in populations} == {40}


@pytest.mark.parametrize("max_openings", [1, 3])
def test_a_warm_start_remembers_the_openings(max_openings):
    settings = {"max_openings": max_openings, "init_depth": (1, 2)}
    whole = small(DynOpEqRegressor, **settings).fit(*make_data())
    model = small(DynOpEqRegressor, warm_start=True, **settings)
    for generations in 1, 4, 8, 12:
        model.set_params(generations=generations).fit(*make_data())
        model = pickle.loads(pickle.dumps(model))
    assert list(model.population_) == list(whole.population_)


def test_a_state_without_a_count_has_all_its_openings():
    strategy = started(small(DynOpEqRegressor, max_openings=2))
    state = strategy.state()
    del state["openings"]
    strategy.resume(state)
    assert strategy.openings_left == 2


def test_after_the_last_attempt_the_best_rejected_fill_up():
    branches = Counter()
    check_dynopeq(1, branches, p_reproduction=1.0, tournament_size=200, linear_scaling=False)
    assert branches["fills up"] > 0


@pytest.mark.parametrize(("scaling", "threshold"), [(True, 0.1), (False, 0.05)])
def test_niching_follows_each_branch_founds_reassigns_and_drops(scaling, threshold):
    (X, y), branches = make_data(), Counter()
    model = small(PrototypeNichingRegressor, acceptance_threshold=threshold, linear_scaling=scaling)
    # Of small trees many are equal after scaling, and rounding decides which is nearest.
    unlike = {"function_set": ("add", "sub", "mul"), "init_method": "full", "init_depth": (3, 4)}
    strategy = started(model.set_params(**unlike))

    def semantics(individuals):
        outputs = np.array([evaluate(tree, X) for tree in individuals.formulas(scaling)])
        return (outputs - y.mean()) / y.std() if scaling else outputs

    def nearest(outputs, prototypes):
        gaps = np.abs(outputs - prototypes) / (np.abs(outputs) + np.abs(prototypes))
        distances = np.nan_to_num(gaps).mean(axis=1)
        return int(distances.argmin()) if distances.min() <= threshold else None

    def check(before, children, report, prototypes, bins):
        # The strategy's own vectors, since equal programs tie but for rounding.
        outputs = strategy.semantics(children).outputs[:, : len(X)]
        assert np.abs(outputs - semantics(children)).max() <= 1e-8
        housed = [i for i, own in enumerate(bins) if own is not None]
        room = slow_capacities(
            [bins[i] for i in housed], before.fitness[housed], len(prototypes), 40
        )
        entered, fillers, n_rejected = slow_admission(
            children.fitness,
            room,
            bin_of=lambda child: nearest(outputs[child], prototypes),
            found=lambda child: prototypes.append(outputs[child]) or len(prototypes) - 1,
            places=40,
            branches=branches,
        )
        entered = np.array(entered + fillers)
        assert keys(strategy.population) == keys(children.take(entered))
        bins = [nearest(outputs[child], prototypes) for child in entered]
        occupied = sorted(set(bins) - {None})
        branches["dropped"] += len(prototypes) - len(occupied)
        assert report.columns == {"rejected": n_rejected, "prototypes": len(occupied)}
        bins = [None if own is None else occupied.index(own) for own in bins]
        return [prototypes[own] for own in occupied], bins

    niches = list(strategy.semantics(strategy.population).outputs[:, : len(X)]), list(range(40))
    for step in generations(strategy, 12):
        niches = check(*step, *niches)
    rule = {"has room", "beats its bin", "bin is full", "founds", "has no bin"}
    assert set(+branches) >= rule | {"dropped"}


@pytest.mark.parametrize("n_rows", [50, 2 * MAX_ROWS - 1])
def test_the_threshold_is_a_canberra_distance_on_evenly_spaced_rows(n_rows):
    X, y = make_data(n_rows)
    sample = X if n_rows <= MAX_ROWS else X[::2]
    distance = measures.canberra(sample[:, 0], sample[:, 1] - 2)

    def seeded(text, threshold):
        settings = {"population_size": 1, "linear_scaling": False, "initial_expressions": [text]}
        model = small(PrototypeNichingRegressor, acceptance_threshold=threshold, **settings)
        return started(model, X, y)

    child = seeded("x1 - 2", 0.0).population
    for threshold, expected in (distance + 1e-9, 0), (distance - 1e-9, -1):
        strategy = seeded("x0", threshold)
        strategy.open_bins()
        assert list(strategy.bins_of(child)) == [expected]


@pytest.mark.parametrize("n_rows", [5, 64, 65, 300])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("threshold", [0.0, 0.2, 0.5, 1.0])
def test_pruning_by_signs_finds_the_prototype_that_a_full_search_finds(n_rows, weighted, threshold):
    rng = np.random.default_rng(n_rows)
    rows = Rows(np.ones((n_rows, 1)), np.ones(n_rows), rng.random(n_rows) if weighted else None)
    weights = rows.targets[:, 2].flatten()
    # Noisy copies of a few vectors, with zeros; some prototypes repeat, and some outputs match one.
    vectors = rng.normal(size=(4, len(weights)))[rng.integers(4, size=90)]
    vectors = (vectors + rng.random((90, 1)) * rng.normal(size=vectors.shape)).round(1)
    vectors[25:35] = vectors[:10]
    signs = np.empty((90, -(-n_rows // WORD_ROWS)), np.uint64)
    scale_outputs(vectors, np.tile([0.0, 1.0], (90, 1)), n_rows, signs)
    found, scratch = np.empty(60, np.int64), np.empty(30, np.int64)
    groups = vectors[30:], signs[30:], vectors[:30], signs[:30]
    find_nearest(*groups, weights, rows.weights.min(), threshold, scratch, found)

    a, b = vectors[30:, None], vectors[:30]
    distances = (abs(a - b) / np.maximum(abs(a) + abs(b), 1e-300) * weights).sum(axis=2)
    assert list(found) == [row.argmin() if row.min() <= threshold else -1 for row in distances]


def test_an_individual_that_the_guard_turns_down_has_no_niche():
    seeds = ["x0", "1 / (x0 - x1)"]
    settings = {"population_size": 2, "initial_expressions": seeds, "acceptance_threshold": 1.0}
    strategy = started(small(PrototypeNichingRegressor, **settings))
    strategy.open_bins()
    assert list(strategy.bins_of(strategy.population)) == [0, -1]


def test_initial_individuals_are_distinct_and_each_founds_a_prototype():
    model = small(PrototypeNichingRegressor, init_depth=(1, 2), const_range=None)
    assert len(set(keys(started(model.set_params(population_size=100)).population))) == 100
    assert model.history_["prototypes"][0] == 100


@pytest.mark.parametrize("scaling", [False, True])
@pytest.mark.parametrize("value", [0.0, 2.0])
@pytest.mark.parametrize("limits", [{}, {"max_depth": 0}, {"function_set": ("div",)}], ids=str)
@pytest.mark.parametrize("method", BOTH)
def test_one_constant_feature_cannot_make_a_run_loop_for_ever(method, limits, value, scaling):
    model = small(method, const_range=None, generations=4, linear_scaling=scaling, **limits)
    model.fit(np.full((10, 1), value), np.arange(10.0))
    assert (model.n_generations_, len(model.population_)) == (4, 40)
    assert model.history_["rejected"].max() <= (model.max_attempts + 1) * 40
    assert np.isfinite(model.predict([[value]])).all()


@pytest.mark.parametrize("method", BOTH)
def test_rejected_children_count_as_evaluations(method):
    history = small(method, p_reproduction=0.0).fit(*make_data()).history_
    assert history["rejected"][0] == 0 < history["rejected"].sum()
    assert np.diff(history["evaluations"]).max() > 40


@pytest.mark.parametrize(
    ("weights", "places"),
    [([1, 1, 1, 1], [10] * 4), ([1, 0, 2, 0], [13, 0, 27]), ([0, 1e308, 1e308], [0, 20, 20])],
)
def test_a_fixed_target_is_met_in_every_generation(weights, places):
    settings = {"target_distribution": weights, "bin_width": 6, "max_attempts": 1000}
    model = small(DynOpEqRegressor, generations=5, **settings)
    sizes = watch(model, lambda strategy: strategy.population.trees.sizes)
    assert sizes[0].max() <= 6 * len(places)
    assert [np.bincount((own - 1) // 6).tolist() for own in sizes[1:]] == [places] * 5


@pytest.mark.parametrize("weights", [[], [0, 0], [1, -1], [np.nan], "flat"])
def test_a_target_needs_weights(weights):
    with pytest.raises(ValueError, match=r"target_distribution.*not all of them 0"):
        DynOpEqRegressor(target_distribution=weights).fit(*make_data())


def test_the_floor_on_capacities_changes_nothing_while_the_fitness_is_finite():
    """The first to come to a bin is its best, and so enters with or without room."""
    rng = np.random.default_rng(0)
    bins, fitness, room = rng.integers(30, size=300), rng.random(300), rng.integers(3, size=30)
    floored, bare = np.empty((2, 300), np.int64)
    for own, verdicts in ((np.maximum(room, 1), floored), (room, bare)):
        assert admit(bins, fitness, own, np.full(30, np.inf), np.inf, 301, verdicts) == 300
    assert floored.tolist() == bare.tolist()


@pytest.mark.parametrize("method", [DynOpEqRegressor, PrototypeNichingRegressor])
def test_a_callback_reads_the_capacities_of_the_next_generation(method):
    read = []

    class Reader(Measure):
        name = "bins"

        def measure(self, generation):
            read.append(generation.capacities.tolist())
            return len(read[-1])

    model = small(method, generations=3, callbacks=[Reader()]).fit(*make_data())
    strategy = started(small(method))
    for generation in range(1, 4):
        assert strategy.open_bins().tolist() == read[generation - 1]
        strategy.advance(generation)
    assert list(model.population_) == list(
        small(method, generations=3).fit(*make_data()).population_
    )
