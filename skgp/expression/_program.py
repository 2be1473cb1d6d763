"""What the dialects with statements share: variables for long text, and helper functions."""

from typing import ClassVar

from skgp.expression._formula import Formula
from skgp.expression._lower import lower
from skgp.expression._render import Dialect, Term, leaf

# Longer text goes to a variable: compilers cannot take deep nesting or very long sums.
_MAX_WIDTH = 72


class CodeDialect(Dialect):
    helpers: ClassVar[dict[str, tuple[str, str]]]  # by name, the parameters and the value
    encloses_minus = False

    def __init__(self, formula: Formula) -> None:
        super().__init__(formula)
        self.called: set[str] = set()
        self.variables: list[str] = []
        self._free: list[str] = []  # variables are reused, so that a long sum holds few arrays
        self._assignments: list[tuple[str, Term]] = []

    def statements(self) -> list[str]:
        """Return the assignments that leave the formula's value in ``y``."""
        root = lower(self.formula, self)
        if root.name == "variable":
            root = self._assignments.pop()[1]
        self.variables = sorted({name for name, _ in self._assignments})
        return [f"{name} = {term}" for name, term in [*self._assignments, ("y", root)]]

    def feature_text(self, column: int) -> str:
        return f"x{column}"

    def function_name(self, name: str) -> str:
        if name in self.helpers:
            self.called.add(name)
        return name

    def finish(self, term: Term) -> Term:
        if term.length <= _MAX_WIDTH or term.name in ("magnitude", "clamp"):
            return term
        self._free += [str(read) for read in term.subterms() if read.name == "variable"]
        if not self._free:
            self.variables.append(f"t{len(self.variables)}")
            self._free.append(self.variables[-1])
        self._assignments.append((self._free[-1], term))
        return leaf("variable", self._free.pop())
