"""The search of SymbolicRegressor, over weighted sums of small trees."""
