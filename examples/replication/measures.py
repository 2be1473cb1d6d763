"""Thesis 4.3: bloat, overfitting and multi-slope complexity, in standard GP and DynOpEq."""

from _common import Study, draw, panels, print_course, print_results
from _readings import InverseWeightsRegressor

from skgp import DynOpEqRegressor, StandardGPRegressor
from skgp.callbacks import Bloat, MultiSlope, Overfitting

study = Study(__doc__, runs=30, offers_methods=True)
models = {
    "standard": StandardGPRegressor.from_paper("measures"),
    "DynOpEq": DynOpEqRegressor.from_paper("measures"),
    "one opening": DynOpEqRegressor.from_paper("measures", max_openings=1),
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
    results = study.run(problem, study.chosen(models))
    print_results(problem, results, "mean_size", "bloat", "overfitting", "multi_slope")
    for column in "mean_size", "bloat", "overfitting":
        print_course(problem, results, column)
    for ax, y in zip(row, ["best_loss", "bloat", "overfitting", "multi_slope"], strict=True):
        draw(ax, problem, results, y, legend=ax is axes[0, 0])
axes[0, 0].set_yscale("log")
study.save(figure, "measures.png")
