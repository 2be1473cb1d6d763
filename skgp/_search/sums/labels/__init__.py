"""Constants with a value for each label of a category."""
