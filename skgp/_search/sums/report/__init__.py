"""From the archive to the formulas that are reported."""
