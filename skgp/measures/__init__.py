"""Measures of bloat, overfitting, complexity and diversity.

Most are defined in Castelli, *Measures and Methods for Robust Genetic Programming* (2012).
"""

from skgp.measures._curves import bloat, cross_correlation, overfitting
from skgp.measures._population import entropy
from skgp.measures._ruggedness import (
    graph_based_complexity,
    graph_based_learning_ability,
    weighted_fitness,
)
from skgp.measures._semantics import diversity, redundancy
from skgp.measures._slopes import multi_slope_complexity
from skgp.measures._vectors import alignment, canberra

__all__ = [
    "alignment",
    "bloat",
    "canberra",
    "cross_correlation",
    "diversity",
    "entropy",
    "graph_based_complexity",
    "graph_based_learning_ability",
    "multi_slope_complexity",
    "overfitting",
    "redundancy",
    "weighted_fitness",
]
