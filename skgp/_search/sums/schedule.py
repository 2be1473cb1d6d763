"""Give proposers turns, by the score that each has gained for its work.

Fixed shares alone cost accuracy on small tables, where few of the proposers have anything to find.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ..._engine.budget import Budget
from ..._engine.variation import Breeder
from .archive import PLAIN_SIZE, Archive, Assessed
from .models import Models
from .problem import Results

# A smaller gain in score is no progress.
PROGRESS = 2.0
# A step of mutation takes twice as long on this many rows as on a few.
_ROWS_PER_STEP = 400
# The work of a generation: steps on the problem's own rows, and on a few.
_FULL_STEPS = 1.5
_SMALL_STEPS = 4.0
# What a proposer's record keeps from one of its turns to the next.
_MEMORY = 0.7
# Formulas with a ridge term get this share of the turns, unless they are this far behind.
_P_RIDGE = 0.25
_CLOSE = 30.0
# From so many rows, turns spend long enough in kernels to be taken two at a time.
_PAIRED_ROWS = 2_000
# The rows of a schedule's record.
_CREDIT, _GAIN, _WORK, _LAST, _N_TURNS, _N_RECORDS = range(6)
_NO_RECORD = np.empty((0, 0))


@dataclass
class Turn:
    """What a proposer draws on. Work is counted, never timed, so that a seed gives one result."""

    breeder: Breeder
    budget: Budget
    work: float = 0.0
    # Findings that may show another noise than the one that is believed.
    found: list[Models] = field(default_factory=list)
    # The turns that its proposer has had before, by which that can work through a list.
    number: int = 0

    def rng(self) -> np.random.Generator:
        return self.breeder.generator()

    def split(self, n: int) -> list["Turn"]:
        """Turns that can be taken at once, and then be joined to this one."""
        states = (self.breeder.uniform(n)[:, None] * 2**53).astype(np.uint64)
        pairs = zip(states, self.budget.split(n), strict=True)
        return [Turn(Breeder(state, self.breeder.alphabet), budget) for state, budget in pairs]

    def join(self, turns: Sequence["Turn"]) -> None:
        for turn in turns:
            self.budget.charge(turn.budget.settle())
            self.work += turn.work
            self.found += turn.found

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
    # Among approximations, it saves up so much work before it takes a long turn.
    outlay: ClassVar[float] = 0.0

    def suits(self, archive: Archive) -> bool:
        return not archive.is_solved

    @abstractmethod
    def propose(self, archive: Archive, turn: Turn) -> Models:
        """Candidates for the archive, with their numbers fitted. It counts its work on ``turn``."""


class Schedule:
    """Half of the work goes by the proposers' own shares, and half also by their recent gains."""

    def __init__(
        self,
        proposers: Sequence[Proposer],
        record: np.ndarray = _NO_RECORD,
        is_lasting: bool = False,
    ) -> None:
        """``record`` may have only its first rows, of which the first is the credit.

        Only a schedule that ``is_lasting`` leaves its proposers the time to save up.
        """
        self.is_lasting = is_lasting
        self.proposers = proposers
        self.record = np.zeros((_N_RECORDS, len(proposers)))
        if record.shape[1] == len(proposers):
            self.record[: len(record)] = record

    def advance(self, archive: Archive, turn: Turn) -> float:
        """Spend the work of a generation, and return what the best scores have gained."""
        # Deficit round robin: a proposer waits until its credit covers its last turn.
        self.record[_CREDIT] += work_of_a_generation(archive) * self._shares(archive.lineages()[0])
        gained = 0.0
        is_paired = len(archive.problem.rows) >= _PAIRED_ROWS
        for number in range(len(self.proposers)):
            while not turn.budget.spent and self._is_due(number, archive.lineages()[0]):
                partners = [self._partner(number, archive.lineages()[0])] if is_paired else []
                gained += self._round([number, *partners], archive, turn)
        return gained

    def _partner(self, number: int, archive: Archive) -> int:
        """Of those whose turns are short, whoever has the most credit after that one's."""
        credit = self.record[_CREDIT].copy()
        credit[number] -= self.record[_LAST, number]
        are_free = [not p.outlay and p.suits(archive) for p in self.proposers]
        return int(np.where(are_free, credit, -np.inf).argmax()) if any(are_free) else number

    def _round(self, numbers: list[int], archive: Archive, turn: Turn) -> float:
        """Turns side by side. Each starts from the same archive, and they are merged in order."""
        turns = turn.split(len(numbers))
        for number, side_turn in zip(numbers, turns, strict=True):
            side_turn.number = int(self.record[_N_TURNS, number])
            self.record[_N_TURNS, number] += 1
        before = _lowest(archive, archive.models, archive.results)

        def take_turn(place: int) -> Assessed | None:
            proposer = self.proposers[numbers[place]]
            side_turn = turns[place]
            found = proposer.propose(_parents(archive, proposer, side_turn), side_turn)
            return archive.assessed(found, side_turn.budget.check_time)

        try:
            offers = archive.problem.engine.threads.map(take_turn, range(len(numbers)), np.inf)
        finally:
            turn.join(turns)
        archive.merge(offers)
        # An offer that the archive turns away has gained nothing, or it would gain for ever.
        after = _lowest(archive, archive.models, archive.results)
        lows = [
            np.maximum(_lowest(archive, *offer), after) if offer else before for offer in offers
        ]
        gains = [(before - low).max() for low in lows]
        gains = [gain if 0 < gain < np.inf else 0.0 for gain in gains]
        for number, side_turn, gain in zip(numbers, turns, gains, strict=True):
            record = self.record[:_N_TURNS, number]
            work = max(side_turn.work, 0.1)
            record *= 1, _MEMORY, _MEMORY, 0
            record += -work, np.sqrt(gain), work, work
        return max(gains)

    def _is_due(self, number: int, archive: Archive) -> bool:
        proposer = self.proposers[number]
        saves_up = self.is_lasting and proposer.outlay and not archive.is_among_laws
        least = proposer.outlay if saves_up else 0.0
        return self.record[_CREDIT, number] > least and proposer.suits(archive)

    def _shares(self, archive: Archive) -> np.ndarray:
        is_law = archive.is_among_laws
        shares = np.array([p.shares[is_law] * p.suits(archive) for p in self.proposers])
        length = max(archive.results.sizes[archive.best] / PLAIN_SIZE, 1) if is_law else 1
        shares = shares * length ** np.array([p.hope for p in self.proposers])
        earned = shares * self.record[_GAIN] / (self.record[_WORK] + 1)
        earned = earned if earned.any() else shares
        return (shares / (shares.sum() or 1) + earned / (earned.sum() or 1)) / 2


def work_of_a_generation(archive: Archive) -> float:
    return _FULL_STEPS * (1 + len(archive.problem.rows) / _ROWS_PER_STEP) + _SMALL_STEPS


def _parents(archive: Archive, proposer: Proposer, turn: Turn) -> Archive:
    """A ridge term gives a head start, so formulas without one get most of the turns."""
    plain, *ridge = archive.lineages()
    is_close = ridge and ridge[0].results.score.min() < plain.results.score.min() + _CLOSE
    is_drawn = is_close and turn.breeder.uniform(1)[0] < _P_RIDGE
    return ridge[0] if is_drawn and proposer.suits(ridge[0]) else plain


def _lowest(archive: Archive, models: Models, results: Results) -> np.ndarray:
    """The best score, and the best without a ridge term."""
    if archive.rules.ridge is None:
        return results.score.min(keepdims=True)
    score = results.score
    is_plain = archive.rules.in_ridge_term(models) == 0
    return np.array([score.min(), score.min(initial=np.inf, where=is_plain)])
