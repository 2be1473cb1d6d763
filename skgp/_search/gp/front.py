"""The front of loss against size, over everything that a run has evaluated."""

import numpy as np

from ..._engine.population import Scored, front_of

# A merge costs about the same for one brood as for many, so broods wait up to this many nodes.
_WAITING_NODES = 1 << 18
_WAITING_BROODS = 16


class Front:
    def __init__(self, individuals: Scored, scaled: bool) -> None:
        self._scaled = scaled
        # The front as it was last merged, and then the broods that came since.
        self._groups = [individuals]
        self._n_waiting = 0
        # By size, the lowest loss of that front at this size or below. The last entry goes on.
        self._to_beat = np.array([np.inf])

    def offer(self, individuals: Scored) -> None:
        to_beat = self._to_beat.take(individuals.formula_sizes(self._scaled), mode="clip")
        if not len(hopeful := (individuals.loss < to_beat).nonzero()[0]):
            return
        self._groups.append(individuals.take(hopeful))
        self._n_waiting += len(self._groups[-1].trees.codes)
        if self._n_waiting > _WAITING_NODES or len(self._groups) > _WAITING_BROODS:
            self.members()

    def members(self) -> Scored:
        """By rising size. Of equals, the one that came first."""
        groups = self._groups
        sizes = np.concatenate([group.formula_sizes(self._scaled) for group in groups])
        losses = np.concatenate([group.loss for group in groups])
        # Only the best of each size is worth sorting.
        lowest = np.full(sizes.max(initial=0) + 1, np.inf)
        np.minimum.at(lowest, sizes, losses)
        rivals = np.flatnonzero(losses == lowest[sizes])
        front = Scored.drawn_from(groups, rivals[front_of(sizes[rivals], losses[rivals])])
        self._groups = [front]
        self._n_waiting = 0
        self._to_beat = np.minimum.accumulate(lowest)
        return front
