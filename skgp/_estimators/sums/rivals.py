"""The rivals of a found formula, as its verdict weighs them."""

from typing import Any

import numpy as np

from ..._inference.disagreement import TrialRows
from ..._inference.verdict import Rivals
from ..._search.sums.report.finding import Finding
from ..core.run import Run


def rivals_of(finding: Finding, run: Run) -> Rivals:
    """In the order of ``rivals_``. ``finding`` is one of them, or an entry of the run's front."""
    if "trial rows" not in run.memory:
        encoding = run.vocabulary.encoding
        run.memory["trial rows"] = TrialRows.of(
            run.training, encoding.categories if encoding else ()
        )
    trial = run.memory["trial rows"]

    def outputs(model: Any) -> np.ndarray:
        return run.vocabulary.outputs(model.tree.clipped(run.vocabulary.limits), trial.X)

    def predicts_otherwise(place: int) -> bool:
        rival = run.rivals[place].model
        return trial.disagree(outputs(finding), outputs(rival), finding.noise.variance)

    def fits_closely(place: int) -> bool:
        return trial.fits_closely(outputs(run.rivals[place].model))

    probabilities = [entry.record.probability for entry in run.rivals]
    return Rivals(probabilities, predicts_otherwise, fits_closely)
