"""Comparison of estimators on the same splits, and of fits of the same rows."""

from skgp.comparison._fits import FitComparison, compare_fits
from skgp.comparison._result import Comparison
from skgp.comparison._run import compare

# Pickles then name the public module.
Comparison.__module__ = __name__
FitComparison.__module__ = __name__

__all__ = ["Comparison", "FitComparison", "compare", "compare_fits"]
