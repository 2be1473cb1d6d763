"""The right-hand sides of a system, as functions of its states, inputs and constants."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree
from ..._kernels.trajectories import Code


@dataclass(frozen=True)
class System:
    """The features of a rate's tree are the states, the inputs, and then the constants.

    A constant by run has a parameter for each run, and any other has one.
    """

    rates: tuple[Tree, ...]
    n_variables: int
    is_by_run: tuple[bool, ...]

    @property
    def n_constants(self) -> int:
        return len(self.is_by_run)

    def parameters(self, n_runs: int) -> np.ndarray:
        """By run and constant, the index of its parameter."""
        by_run = np.array(self.is_by_run, bool)
        counts = np.where(by_run, n_runs, 1)
        return np.cumsum(counts) - counts + np.arange(n_runs)[:, None] * by_run

    def constant_of(self, n_runs: int) -> np.ndarray:
        """By parameter, the index of its constant."""
        return np.repeat(np.arange(self.n_constants), np.where(self.is_by_run, n_runs, 1))

    def uses(self, feature: int) -> bool:
        return any(~feature in rate.codes for rate in self.rates)

    @cached_property
    def code(self) -> Code:
        """One straight-line program, which computes each distinct part once."""
        numbers = sorted({x for r in self.rates for x in r.consts[r.codes == op.CONST].tolist()})
        first = self.n_variables + self.n_constants
        steps: dict[tuple[int, int, int], int] = {}
        stack: list[int] = []
        for rate in self.rates:
            for code, const in zip(rate.codes.tolist(), rate.consts.tolist(), strict=True):
                if code <= op.CONST:
                    stack.append(~code if code else first + numbers.index(const))
                else:
                    n = op.arity(code)
                    step = code, stack[-n], stack[-1]
                    stack[-n:] = [steps.setdefault(step, first + len(numbers) + len(steps))]
        table = np.array(list(steps), np.int64).reshape(-1, 3)
        return Code(table, np.array(numbers, float), np.array(stack, np.int64))

    def rates_at(self, variables: Iterable[Any], constants: Iterable[Any]) -> list[Any]:
        """In plain NumPy, for values that broadcast against each other."""
        registers = [*variables, *constants, *self.code.numbers]
        for function, arguments in self._calls:
            registers.append(function(*[registers[argument] for argument in arguments]))
        return [registers[register] for register in self.code.rates]

    @cached_property
    def _calls(self) -> list[tuple[Any, list[int]]]:
        steps = self.code.steps.tolist()
        return [(op.OPERATORS[code].function, both[: op.arity(code)]) for code, *both in steps]
