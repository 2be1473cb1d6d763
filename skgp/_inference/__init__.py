"""Statistical inference: the noise, the fitted model, its errors and intervals, and the verdict."""
