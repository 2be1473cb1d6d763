"""Symbolic regression by genetic programming, as scikit-learn estimators."""

from importlib.metadata import version as _version

from . import callbacks, curves, datasets, measures, plotting, scorers
from ._estimators.core.results import Population
from ._estimators.dynamics.regressor import DynamicsRegressor
from ._estimators.formula import FormulaRegressor
from ._estimators.papers.gsgp import GSGPRegressor
from ._estimators.papers.hill_climbers import ACASSHCRegressor, SSHCRegressor
from ._estimators.papers.population_methods import (
    DynOpEqRegressor,
    NSGA2Regressor,
    ParsimonyGPRegressor,
    PrototypeNichingRegressor,
    SecondChanceRegressor,
    StandardGPRegressor,
    SteadyStateGPRegressor,
)
from ._estimators.sums.classifier import SymbolicClassifier
from ._estimators.sums.symbolic import SymbolicRegressor
from ._estimators.sums.transformer import SymbolicTransformer
from .comparison import compare, compare_fits
from .expression import Expression, Primitive

__version__ = _version("skgp")
__all__ = [
    "ACASSHCRegressor",
    "DynOpEqRegressor",
    "DynamicsRegressor",
    "Expression",
    "FormulaRegressor",
    "GSGPRegressor",
    "NSGA2Regressor",
    "ParsimonyGPRegressor",
    "Population",
    "Primitive",
    "PrototypeNichingRegressor",
    "SSHCRegressor",
    "SecondChanceRegressor",
    "StandardGPRegressor",
    "SteadyStateGPRegressor",
    "SymbolicClassifier",
    "SymbolicRegressor",
    "SymbolicTransformer",
    "callbacks",
    "compare",
    "compare_fits",
    "curves",
    "datasets",
    "measures",
    "plotting",
    "scorers",
]

# Pickles name a class by its module. With the public name there, private code is free to move.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
