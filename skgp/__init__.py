"""Symbolic regression by genetic programming, as scikit-learn estimators."""
