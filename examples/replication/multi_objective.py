"""Thesis 5.5: does a second objective generalise better than standard GP and DynOpEq?"""

from _common import Study, draw, panels, print_course, print_results

from skgp import DynOpEqRegressor, NSGA2Regressor, StandardGPRegressor

study = Study(__doc__, runs=30, offers_methods=True)
figure, axes = panels(2, 3)
# The study states no tournament size. These are the two that the thesis uses elsewhere.
for tournament_size, row in zip([10, 4], axes, strict=True):
    settings = {"study": "multi_objective", "tournament_size": tournament_size}
    models = {
        "standard": StandardGPRegressor.from_paper(**settings),
        "DynOpEq": DynOpEqRegressor.from_paper(**settings),
        "one opening": DynOpEqRegressor.from_paper(**settings, max_openings=1),
    }
    for objectives in [("size",), ("variance",), ("size", "variance")]:
        models[" + ".join(objectives)] = NSGA2Regressor.from_paper(
            **settings, objectives=objectives
        )

    title = f"LD50, tournament of {tournament_size}"
    results = study.run("LD50", study.chosen(models))
    print_results(title, results, "mean_size")
    print_course(title, results, "mean_size")
    for ax, y in zip(row, ["best_loss", "validation_loss", "mean_size"], strict=True):
        draw(ax, title, results, y, legend=ax is axes[0, 2])
study.save(figure, "multi_objective.png")
