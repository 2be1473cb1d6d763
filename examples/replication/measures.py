"""Thesis 4.3: bloat, overfitting and multi-slope complexity, in standard GP and DynOpEq."""

from _common import Study, draw, panels, print_results
from _readings import InverseWeightsRegressor

from skgp import DynOpEqRegressor, StandardGPRegressor
from skgp.callbacks import Bloat, MultiSlope, Overfitting

study = Study(__doc__, runs=30)
models = {
    "standard": StandardGPRegressor.from_paper("measures"),
    "DynOpEq": DynOpEqRegressor.from_paper("measures"),
}
if study.readings:
    models["10 attempts"] = DynOpEqRegressor.from_paper("measures", max_attempts=10)
    models["1 / mean loss"] = InverseWeightsRegressor.from_paper("measures")
for model in models.values():
    model.set_params(callbacks=[Bloat(), Overfitting(), MultiSlope()])

figure, axes = panels(3, 4)
for problem, row in zip(["F7", "%F", "LD50"], axes, strict=True):
    if not study.includes(problem):
        continue
    results = study.run(problem, models)
    print_results(problem, results, "mean_size", "bloat", "overfitting", "multi_slope")
    for ax, y in zip(row, ["best_loss", "bloat", "overfitting", "multi_slope"], strict=True):
        draw(ax, problem, results, y, legend=ax is axes[0, 0])
axes[0, 0].set_yscale("log")
study.save(figure, "measures.png")
