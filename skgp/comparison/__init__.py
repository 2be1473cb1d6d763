"""Comparison of regressors on the same splits, with tests of significance."""

from skgp.comparison._result import Comparison
from skgp.comparison._run import compare

__all__ = ["Comparison", "compare"]
