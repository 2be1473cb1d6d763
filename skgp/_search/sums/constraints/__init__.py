"""What a model may be: its size, its slopes and its units."""
