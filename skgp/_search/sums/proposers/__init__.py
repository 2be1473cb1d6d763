"""The sources of candidates. The schedule gives them turns."""
