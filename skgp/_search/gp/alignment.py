"""ACA-SSHC: climb B until its errors are those of A over k, and cancel the two."""

from dataclasses import dataclass

import numpy as np

from ..._engine.trees import Tree
from .hill_climbing import HillClimber
from .semantic import JOINING_NODES


@dataclass(kw_only=True)
class AlignedClimber(HillClimber):
    k: float

    def __post_init__(self) -> None:
        self.anchor = 1 / (1 - self.k)
        self.gain = -self.k / (1 - self.k)

    def aligned(self, model: Tree) -> tuple[Tree, Tree]:
        """A and B, of the model that the climber had at some step."""
        intercept = 0.0
        weights = np.ones(1)
        size = self.flat_size(1, self.initial.size)
        for step in self.steps:
            size += step.term.size + JOINING_NODES
            if size > model.size:
                break
            intercept, weights = step.applied_to(intercept, weights)
        if len(weights) == 1:
            return self.initial, self.initial
        return self.initial, self.flat_sum(intercept, weights, self._terms(len(weights)))

    def columns(self) -> dict[str, float]:
        rows = self.objective.rows
        errors = np.array([self.initial_outputs, self.position.outputs]) - rows.y
        a, b = errors * np.sqrt(rows.weights) / (np.abs(errors).max() or 1.0)
        cosine = abs((a * b).sum()) / np.sqrt((a * a).sum() * (b * b).sum())
        return {"alignment": float(np.minimum(cosine, 1.0))}
