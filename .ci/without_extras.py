"""Check an installation without extras: only what needs one fails, and it names its extra."""

from sklearn.datasets import load_diabetes

import skgp
from skgp.plotting import HistoryDisplay

assert "site-packages" in skgp.__file__, f"{skgp.__file__} is not an installed copy."
X, y = load_diabetes(return_X_y=True)
model = skgp.SymbolicRegressor(generations=2, random_state=0, verbose=1)
formula = model.set_params(callbacks=[skgp.callbacks.Bloat()]).fit(X, y).expression_
assert skgp.Expression.from_json(formula.to_json()) == formula
assert formula.simplify().to_latex() and formula.to_python()
assert skgp.scorers.neg_gbc(model, X, y) <= 0
print(skgp.compare({"skgp": model.set_params(verbose=0)}, X, y, cv=3))

needs = {"sympy": formula.to_sympy, "plot": lambda: HistoryDisplay.from_estimator(model)}
needs["units"] = lambda: skgp.SymbolicRegressor(X_units=[""] * 10, y_units="").fit(X, y)
for extra, use in needs.items():
    try:
        use()
    except ImportError as error:
        assert f"'{extra}' extra" in str(error), error
    else:
        raise SystemExit(f"What needs the {extra!r} extra ran without it.")
