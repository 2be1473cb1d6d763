"""DynamicsRegressor: its data, its equations, its forecasts and its report."""
