"""The test functions and the drug data on which the methods were published."""

from skgp.datasets._benchmarks import make_benchmark
from skgp.datasets._pharma import fetch_pharma

__all__ = ["fetch_pharma", "make_benchmark"]
