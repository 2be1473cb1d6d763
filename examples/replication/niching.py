"""Thesis 7.5: prototype niching against standard GP and parsimony pressure."""

import numpy as np
from _common import Study, draw, median, p_value, panels, print_table

from skgp import ParsimonyGPRegressor, PrototypeNichingRegressor, StandardGPRegressor
from skgp.callbacks import Entropy, FitnessHistogram

PROBLEMS = ["C1", "C2", "C3", "C4", "C5", "NC1", "NC2", "NC3", "NC4", "NC5"]
PLOTTED = ["C1", "NC1"]
METHODS = {
    "standard": StandardGPRegressor,
    "parsimony": ParsimonyGPRegressor,
    "niching": PrototypeNichingRegressor,
}
READINGS = {
    "threshold 0.03": {"acceptance_threshold": 0.03},
    "0.03, 10 attempts": {"acceptance_threshold": 0.03, "max_attempts": 10},
}


def loss_shares(runs):
    """The share of all evaluated individuals in each tenth of the Canberra loss."""
    intervals = [column for column in runs[0].history if column.startswith("loss[")]
    counts = np.array([sum(run.history[column].sum() for run in runs) for column in intervals])
    return counts[:10] / counts.sum()


def entropy_between(runs, start, stop):
    """The median over runs of the mean entropy between two shares of the run's evaluations."""
    means = []
    for run in runs:
        spent = run.history["evaluations"]
        moments = np.linspace(start, stop) * spent[-1]
        means.append(np.interp(moments, spent, run.history["entropy"]).mean())
    return np.median(means)


study = Study(__doc__, runs=30)
models = {name: method.from_paper("niching") for name, method in METHODS.items()}
if study.readings:
    for name, changes in READINGS.items():
        models[name] = PrototypeNichingRegressor.from_paper("niching", **changes)
for model in models.values():
    model.set_params(callbacks=[Entropy(), FitnessHistogram(bins=10)])

figure, axes = panels(2, 3)
for problem in filter(study.includes, PROBLEMS):
    # Parsimony pressure would choose its model on any test rows that it was shown.
    results = study.run(problem, models, watch_test=False)
    rows = {}
    for name, runs in results.items():
        shares = loss_shares(runs)
        rows[name] = {field: median(runs, field) for field in ("train", "test", "size")} | {
            "entropy, first tenth": entropy_between(runs, 0, 0.1),
            "last tenth": entropy_between(runs, 0.9, 1),
            "share under 0.1": shares[0],
            "0.1 to 0.2": shares[1],
            "generations": median(runs, "generation"),
        }
        if "prototypes" in runs[0].history:
            rows[name]["prototypes"] = median(runs, "prototypes")
            for rival in ("standard", "parsimony"):
                rows[name][f"p of test vs {rival}"] = p_value(runs, results[rival])
    print_table(problem, rows)
    if problem in PLOTTED:
        results = {name: results[name] for name in METHODS}
        loss, entropy, histogram = axes[PLOTTED.index(problem)]
        draw(loss, problem, results, "best_loss", x="evaluations", legend=problem == PLOTTED[0])
        draw(entropy, problem, results, "entropy", x="evaluations")
        for position, runs in enumerate(results.values()):
            histogram.bar(np.arange(10) / 10 + 0.02 + 0.03 * position, loss_shares(runs), 0.03)
        histogram.set(title=problem, xlabel="Canberra loss", ylabel="share of all evaluated")
study.save(figure, "niching.png")
