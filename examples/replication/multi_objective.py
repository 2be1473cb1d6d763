"""Thesis 5.5: does a second objective generalise better than standard GP and DynOpEq?"""

from _common import Study, draw, p_value, panels, print_results, print_table

from skgp import DynOpEqRegressor, NSGA2Regressor, StandardGPRegressor

study = Study(__doc__, runs=30)
models = {
    "standard": StandardGPRegressor.from_paper("multi_objective"),
    "DynOpEq": DynOpEqRegressor.from_paper("multi_objective"),
}
for objectives in [("size",), ("variance",), ("size", "variance")]:
    models[" + ".join(objectives)] = NSGA2Regressor.from_paper(
        "multi_objective", objectives=objectives
    )

results = study.run("LD50", models)
print_results("LD50", results, "mean_size")
on_training = {
    name: {"p of train vs standard": p_value(runs, results["standard"], "train")}
    for name, runs in list(results.items())[1:]
}
print_table("LD50", on_training)

figure, axes = panels(1, 3)
for ax, y in zip(axes.flat, ["best_loss", "validation_loss", "mean_size"], strict=True):
    draw(ax, "LD50", results, y, legend=y == "mean_size")
study.save(figure, "multi_objective.png")
