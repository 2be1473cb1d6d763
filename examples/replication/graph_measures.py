"""Thesis 4.4: do GBC and GBLA follow the test error, and does the weighted fitness lower it?"""

import numpy as np
from _common import Study, draw, panels, print_results, print_table
from _readings import ScaledGraphRegressor, TargetGBC, TargetGBLA

from skgp import StandardGPRegressor
from skgp.callbacks import GBC, GBLA, MultiSlope, Overfitting
from skgp.measures import cross_correlation

MEASURES = ["gbc", "gbla", TargetGBC.name, TargetGBLA.name, "multi_slope"]
ERRORS = {
    "training RMSE": "best_loss",
    "test RMSE": "validation_loss",
    "overfitting": "overfitting",
}


def median_correlation(runs, first, second):
    """Pearson's r of two columns along each run. A run in which one never moves has none."""
    pairs = [np.array([run.history[first], run.history[second]]) for run in runs]
    defined = [pair for pair in pairs if np.isfinite(pair).all() and np.ptp(pair, axis=1).all()]
    return np.median([cross_correlation(*pair) for pair in defined] or [np.nan])


study = Study(__doc__, runs=120)
figure, axes = panels(3, 3)
for (problem, generations), column in zip(
    {"LD50": 100, "%F": 100, "PPB": 500}.items(), axes.T, strict=True
):
    if not study.includes(problem):
        continue
    settings = {"study": "graph_measures", "generations": generations}
    plain = StandardGPRegressor.from_paper(**settings)
    plain.set_params(
        callbacks=[GBC(), GBLA(), TargetGBC(), TargetGBLA(), MultiSlope(), Overfitting()]
    )
    settings["weighted_fitness"] = True
    models = {"plain": plain, "weighted": StandardGPRegressor.from_paper(**settings)}
    if study.readings:
        models["target's range"] = StandardGPRegressor.from_paper(**settings, gbc_range="target")
        models["scaled features"] = ScaledGraphRegressor.from_paper(**settings, gbc_range="target")
    results = study.run(problem, models)
    print_results(problem, results, "mean_size")
    runs = results["plain"]
    correlations = {
        measure: {name: median_correlation(runs, measure, y) for name, y in ERRORS.items()}
        for measure in MEASURES
    }
    print_table(f"{problem}: correlation with", correlations)
    draw(column[0], problem, results, "validation_loss", legend=problem == "LD50")
    for ax, measure in zip(column[1:], ["gbc", "gbla"], strict=True):
        draw(ax, problem, {"plain": runs}, measure)
study.save(figure, "graph_measures.png")
