"""The search: one strategy per method, on plain arrays."""
