"""Give proposers turns, by the score that each has gained for its work."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ..._engine.budget import Budget
from ..._engine.variation import Breeder
from ..._kernels.prior import PRIOR
from .archive import PLAIN_SIZE, Archive
from .models import Models

# A step of mutation takes twice as long on this many rows as on a few.
_ROWS_PER_STEP = 400
# The work of a generation: steps on the problem's own rows, and on a few.
_OWN_STEPS, _SMALL_STEPS = 1.5, 4.0
# What a proposer's record keeps from one of its turns to the next.
_MEMORY = 0.7
# Formulas with a linear part get this share of the turns, unless they are this far behind.
_P_LINEAR, _CLOSE = 0.25, 30.0
_CREDIT, _GAIN, _WORK = range(3)


@dataclass
class Turn:
    """What a proposer draws on. Work is counted, never timed, so that a seed gives one result."""

    breeder: Breeder
    budget: Budget
    work: float = 0.0
    # Findings that may show another noise than the one that is believed.
    found: list[Models] = field(default_factory=list)

    def rng(self) -> np.random.Generator:
        return self.breeder.generator()

    def count(self, n_steps: float, n_rows: int = 0) -> None:
        """Count work like that of so many steps of mutation."""
        self.budget.check_time()
        self.work += n_steps * (1 + n_rows / _ROWS_PER_STEP)


class Proposer(ABC):
    """A source of candidates. It keeps nothing between turns that changes what it proposes."""

    # Its part of the work before any has gained: among approximations, and among laws.
    shares: ClassVar[tuple[float, float]]
    # A long, close fit may hide a short law. The second share grows as its size to this power.
    hope: ClassVar[float] = 0.0

    def suits(self, archive: Archive) -> bool:
        return not archive.is_solved

    @abstractmethod
    def propose(self, archive: Archive, turn: Turn) -> Models:
        """Candidates for the archive, with their numbers fitted. It counts its work on ``turn``."""


class Schedule:
    """Half of the work goes by the proposers' own shares, and half also by their recent gains."""

    def __init__(self, proposers: Sequence[Proposer], record: np.ndarray | None = None) -> None:
        self.proposers = proposers
        is_known = record is not None and record.shape[1] == len(proposers)
        self.record = np.array(record) if is_known else np.zeros((3, len(proposers)))

    def advance(self, archive: Archive, turn: Turn) -> float:
        """Spend the work of a generation, and return what the best scores have gained."""
        record, gained = self.record, 0.0
        # Whoever is in debt from a long turn waits until it is paid off.
        record[_CREDIT] += work_of_a_generation(archive) * self._shares(archive.lineages()[0])
        for own, proposer in zip(record.T, self.proposers, strict=True):
            while own[_CREDIT] > 0 and not turn.budget.spent:
                parents, started, before = _parents(archive, turn), turn.work, _lowest(archive)
                if not proposer.suits(parents):
                    break
                archive.offer(proposer.propose(parents, turn), turn.budget.check_time)
                gain, work = (
                    np.nan_to_num((before - _lowest(archive)).max(), posinf=0.0),
                    max(turn.work - started, 0.1),
                )
                own *= 1, _MEMORY, _MEMORY
                own += -work, np.sqrt(max(gain, 0)), work
                gained += gain
        return gained

    def _shares(self, archive: Archive) -> np.ndarray:
        is_law = archive.results.is_law[archive.best] or archive.unexplained < PRIOR.near_a_law
        shares = np.array([p.shares[int(is_law)] * p.suits(archive) for p in self.proposers])
        length = max(archive.results.sizes[archive.best] / PLAIN_SIZE, 1) if is_law else 1
        shares = shares * length ** np.array([p.hope for p in self.proposers])
        earned = shares * self.record[_GAIN] / (self.record[_WORK] + 1)
        earned = earned if earned.any() else shares
        return np.nan_to_num(shares / shares.sum() + earned / earned.sum()) / 2


def work_of_a_generation(archive: Archive) -> float:
    return _OWN_STEPS * (1 + len(archive.problem.rows) / _ROWS_PER_STEP) + _SMALL_STEPS


def _parents(archive: Archive, turn: Turn) -> Archive:
    """A linear part gives a head start, so formulas without one get most of the turns."""
    plain, *linear = archive.lineages()
    is_close = linear and linear[0].results.score.min() < plain.results.score.min() + _CLOSE
    return linear[0] if is_close and turn.breeder.uniform(1)[0] < _P_LINEAR else plain


def _lowest(archive: Archive) -> np.ndarray:
    """The best score, and the best without a linear part."""
    score = archive.results.score
    return np.array([score.min(), score[archive.rules.in_linear_part(archive.models) == 0].min()])
