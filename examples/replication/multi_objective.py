"""Thesis 5.5: does a second objective generalise better than standard GP and DynOpEq?"""

from _common import Study, draw, p_value, panels, print_results, print_table

from skgp import DynOpEqRegressor, NSGA2Regressor, StandardGPRegressor

study = Study(__doc__, runs=30)
figure, axes = panels(2, 3)
# The study states no tournament size. These are the two that the thesis uses elsewhere.
for tournament_size, row in zip([10, 4], axes, strict=True):
    settings = {"study": "multi_objective", "tournament_size": tournament_size}
    models = {
        "standard": StandardGPRegressor.from_paper(**settings),
        "DynOpEq": DynOpEqRegressor.from_paper(**settings),
    }
    for objectives in [("size",), ("variance",), ("size", "variance")]:
        models[" + ".join(objectives)] = NSGA2Regressor.from_paper(
            **settings, objectives=objectives
        )

    title, results = f"LD50, tournament of {tournament_size}", study.run("LD50", models)
    print_results(title, results, "mean_size")
    on_training = {
        name: {"p of train vs standard": p_value(runs, results["standard"], "train")}
        for name, runs in list(results.items())[1:]
    }
    print_table(title, on_training)
    for ax, y in zip(row, ["best_loss", "validation_loss", "mean_size"], strict=True):
        draw(ax, title, results, y, legend=ax is axes[0, 2])
study.save(figure, "multi_objective.png")
