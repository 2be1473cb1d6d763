"""Known curves: as sums with starting values, their prices, and how a model is told to be one."""
