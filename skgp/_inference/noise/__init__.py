"""The model of the noise, and its parts."""
