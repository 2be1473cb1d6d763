"""Validation, parameters and the run loop, with a thin class per method."""
