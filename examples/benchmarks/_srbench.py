"""SRBench's black-box tables, ranked among its published methods.

See La Cava and others, "Contemporary Symbolic Regression Methods and their Relative Performance".
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from skgp import SymbolicRegressor
from skgp import _operators as op

SPLITS = 23654, 15795, 860, 5390, 16850, 29910, 4426, 21962, 14423, 28020
SMALL_TABLE = 600
MAX_TRAINING_ROWS = 10_000


def is_wild(expression):
    """Whether it has a guard that acted in training, a power above 10, or an extreme number."""
    formula = expression._formula
    numbers = np.abs([number for number in formula.constants() if number])
    exponents = [
        formula.consts[node - 1] for node, code in enumerate(formula.codes) if code == op.POW
    ]
    is_extreme = ((numbers > 1e10) | (numbers < 1e-10)).any() or (np.abs(exponents) > 10).any()
    return bool(is_extreme or any(formula.guards))


def srbench_case(path, published, fitted, seed, **settings):
    """It passes if it ranks in the first third. ``published`` has each method's median R²."""
    table = pd.read_csv(path, sep="\t")
    y = table.pop("target").to_numpy(float)
    X = table.to_numpy(float)
    is_friedman = "_fri_" in path.name
    rows = []
    for split in SPLITS if len(y) <= SMALL_TABLE and not is_friedman else SPLITS[:3]:
        seen, new, y_seen, truth = train_test_split(X, y, test_size=0.25, random_state=split)
        model = SymbolicRegressor(random_state=split + seed, **settings)
        row = fitted(model, seen[:MAX_TRAINING_ROWS], y_seen[:MAX_TRAINING_ROWS])
        rows.append(row | {"R²": model.score(new, truth), "wild": is_wild(model.expression_)})
    fits = pd.DataFrame(rows)
    medians = fits[["R²", "size", "seconds", "with verdict"]].median().to_dict()
    rank = 1 + (published > medians["R²"]).sum()
    found = {"rank": rank, "passes": rank <= len(published) / 3, "friedman": is_friedman}
    return rows[0] | medians | found | {"fits": len(fits), "wild": fits["wild"].sum()}


def srbench(data, fitted):
    published = pd.read_csv(data / "srbench.csv").groupby("dataset")["r2_test"]
    return {
        name: partial(srbench_case, data / f"srbench/{name}.tsv.gz", scores.to_numpy(), fitted)
        for name, scores in published
    }


def srbench_figures(rows):
    """Each table counts once, by the medians of its fits."""
    friedman = rows.loc[rows["friedman"], "R²"]
    others = rows.loc[~rows["friedman"], "R²"].clip(lower=0)
    return (
        f"mean rank {rows['rank'].mean():.2f}; mean R² {friedman.mean():.3f} on Friedman's tables, "
        f"and {others.mean():.3f} on the others, with negatives as 0; median size "
        f"{rows['size'].median():g} and time {rows['seconds'].median():.2f} s; "
        f"{rows['wild'].sum() / rows['fits'].sum():.1%} of the fits have a guard as a shape, a "
        "power above 10 or a number beyond 1e±10"
    )
