"""Thesis 6.3: does second chance GP train worse than standard GP, and generalise better?"""

from itertools import product
from time import perf_counter

import numpy as np
from _common import Study, draw, median, p_value, panels, print_course, print_results, print_table

from skgp import SecondChanceRegressor, StandardGPRegressor


def print_tally(problem, results):
    """How many settings of second chance have a higher and a lower error than standard GP."""
    standard, *settings = results.values()
    rows = {}
    for field in "train", "test":
        medians = np.array([median(runs, field) for runs in settings])
        gaps = medians - median(standard, field)
        is_significant = np.array([p_value(runs, standard, field) < 0.05 for runs in settings])
        rows[field] = {
            "standard": median(standard, field),
            "lowest": medians.min(),
            "highest": medians.max(),
            "worse": np.sum(gaps > 0),
            "worse, p < 0.05": np.sum(is_significant & (gaps > 0)),
            "better, p < 0.05": np.sum(is_significant & (gaps < 0)),
        }
    print_table(f"{problem}, {len(settings)} settings", rows)


study = Study(__doc__, runs=30)
models = {"standard": StandardGPRegressor.from_paper("second_chance")}
for rate, pressure in product([5, 10, 20], [0.25, 0.5, 0.75]):
    models[f"rate {rate}, pressure {pressure}"] = SecondChanceRegressor.from_paper(
        "second_chance", refresh_rate=rate, replacement_pressure=pressure
    )

start = perf_counter()
figure, axes = panels(1, 3)
for problem, ax in zip(["LD50", "%F", "PPB"], axes.flat, strict=True):
    if not study.includes(problem):
        continue
    results = study.run(problem, models)
    print_results(problem, results, "mean_size")
    print_course(problem, results, "best_loss")
    print_tally(problem, results)
    shown = {name: results[name] for name in list(models)[:4]}
    draw(ax, problem, shown, "validation_loss", legend=problem == "%F")
print(f"\nWall time: {perf_counter() - start:.0f} s for {3 * len(models) * study.n_runs} runs")
study.save(figure, "second_chance.png")
