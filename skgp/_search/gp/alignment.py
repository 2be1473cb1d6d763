"""ACA-SSHC: climb B until its errors are those of A over k, and cancel the two."""

from dataclasses import dataclass

import numpy as np

from .hill_climbing import HillClimber


@dataclass(kw_only=True)
class AlignedClimber(HillClimber):
    k: float

    def __post_init__(self) -> None:
        self.anchor = 1 / (1 - self.k)
        self.gain = -self.k / (1 - self.k)

    def columns(self) -> dict[str, float]:
        rows = self.objective.rows
        errors = np.array([self.initial_outputs, self.position.outputs]) - rows.y
        a, b = errors * np.sqrt(rows.weights) / (np.abs(errors).max() or 1.0)
        cosine = abs((a * b).sum()) / np.sqrt((a * a).sum() * (b * b).sum())
        return {"alignment": float(np.minimum(cosine, 1.0))}
