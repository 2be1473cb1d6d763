"""A thin class for each method of the papers."""
