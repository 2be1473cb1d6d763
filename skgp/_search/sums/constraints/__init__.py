"""What a model may be: its size, its monotonicity and its units."""
