"""Callbacks that measure a run as it goes, or stop it.

Pass a list of them as an estimator's ``callbacks``. They keep nothing themselves and write into
its ``history_``, so each clone in a search gets a history of its own.
"""

from .._estimators.core.scoring import Score
from ._base import Generation, Measure
from ._measures import GBC, GBLA, Bloat, Entropy, FitnessHistogram, MultiSlope, Overfitting
from ._semantics import Diversity, Redundancy
from ._stopping import EarlyStopping

__all__ = [
    "GBC",
    "GBLA",
    "Bloat",
    "Diversity",
    "EarlyStopping",
    "Entropy",
    "FitnessHistogram",
    "Generation",
    "Measure",
    "MultiSlope",
    "Overfitting",
    "Redundancy",
    "Score",
]

# A pickled estimator names its callbacks by module, which must be the public one.
for _name in __all__:
    globals()[_name].__module__ = __name__
