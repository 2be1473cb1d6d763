"""Differential equations: their trajectories, their weak form, and the choice among them."""
