"""The measures as scikit-learn scorers: ``scorer(estimator, X, y)``, where greater is better."""

from skgp.scorers._of_predictions import (
    make_graph_scorer,
    neg_canberra,
    neg_gbc,
    neg_gbla,
    neg_multi_slope,
    neg_weighted_fitness,
)
from skgp.scorers._of_runs import entropy, neg_bloat, neg_overfitting, neg_redundancy, neg_size

__all__ = [
    "entropy",
    "make_graph_scorer",
    "neg_bloat",
    "neg_canberra",
    "neg_gbc",
    "neg_gbla",
    "neg_multi_slope",
    "neg_overfitting",
    "neg_redundancy",
    "neg_size",
    "neg_weighted_fitness",
]
