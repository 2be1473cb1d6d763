"""Plots of runs and formulas, as scikit-learn ``Display`` classes. Drawing needs matplotlib."""

from skgp.plotting._effects import EffectsDisplay
from skgp.plotting._fit import FitDisplay
from skgp.plotting._front import ParetoFrontDisplay
from skgp.plotting._genealogy import GenealogyDisplay
from skgp.plotting._history import HistoryDisplay, LossSizeDisplay
from skgp.plotting._terms import TermsDisplay
from skgp.plotting._trajectories import TrajectoryDisplay
from skgp.plotting._tree import ExpressionTreeDisplay

__all__ = [
    "EffectsDisplay",
    "ExpressionTreeDisplay",
    "FitDisplay",
    "GenealogyDisplay",
    "HistoryDisplay",
    "LossSizeDisplay",
    "ParetoFrontDisplay",
    "TermsDisplay",
    "TrajectoryDisplay",
]
