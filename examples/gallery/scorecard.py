"""
A scorecard, to SQL
===================

From a raw table of loans to a short formula for the risk of default, which the database then
computes by itself. The table needs no preparation: text and missing values become part of the
formula.
"""

# %%
# The data
# --------
# Simulated loans, with a column of ids, a text column, and no credit score for a fifth of them.

import sqlite3
import textwrap

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skgp import SymbolicClassifier
from skgp.plotting import EffectsDisplay

rng = np.random.default_rng(0)
n = 5000
loans = pd.DataFrame(
    {
        "loan": [f"L{number:04}" for number in range(n)],
        "age": rng.integers(18, 75, n),
        "debt_ratio": rng.beta(2, 4, n).round(2),
        "score": np.where(rng.random(n) < 0.2, np.nan, rng.normal(650, 60, n).round()),
        "purpose": rng.choice(["car", "home", "study", "business"], n),
    }
)
log_odds = (
    4 * loans["debt_ratio"]
    + 1.2 * (loans["age"] < 26)
    + 1.0 * (loans["purpose"] == "business")
    - 0.015 * (loans["score"].fillna(590) - 650)
    - 3.5
)
defaulted = rng.random(n) < 1 / (1 + np.exp(-log_odds))
train, test, y_train, y_test = train_test_split(loans, defaulted, random_state=0)
print(train.head())

# %%
# The fit
# -------
# A condition such as ``(purpose == "car")`` is 1 or 0, and ``fill(score, 650)`` is the score, or
# 650 where it is missing. For comparison, we also fit gradient boosting.

model = SymbolicClassifier(random_state=0).fit(train, y_train)
print("log-odds of default =")
for term in model.terms_:
    print("   ", term)

prepared = loans.drop(columns="loan").astype({"purpose": "category"})
boosting = HistGradientBoostingClassifier(max_depth=3, random_state=0)
boosting.fit(prepared.loc[train.index], y_train)
risks = {
    "formula": model.predict_proba(test)[:, 1],
    "boosting": boosting.predict_proba(prepared.loc[test.index])[:, 1],
}
for name, risk in risks.items():
    print(f"Test AUC of the {name}: {roc_auc_score(y_test, risk):.3f}")

# %%
# The picture
# -----------
# Each panel shows what one feature adds to the log-odds, as Shapley values.

EffectsDisplay.from_estimator(model, train)
plt.show()

# %%
# In the database
# ---------------
# ``proba_expressions_[1]`` is the formula for the probability of default. Its SQL needs no Python.

query = f"SELECT loan, {model.proba_expressions_[1].to_sql('sqlite')} AS risk FROM loans"
connection = sqlite3.connect(":memory:")
test.to_sql("loans", connection, index=False)
scored = pd.read_sql(query, connection)
connection.close()

print(textwrap.fill(query, 90), end="\n\n")
print(scored.head(), end="\n\n")
print("The query agrees with predict_proba:", np.allclose(scored["risk"], risks["formula"]))
