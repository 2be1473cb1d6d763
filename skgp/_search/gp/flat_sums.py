"""The individuals of geometric semantic GP: flat sums, and the steps that made them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._engine.population import FITNESS, LOSS
from ..._engine.trees import Tree, Trees
from ..._kernels.semantics import take_steps

OPERATORS = "initial", "inflate", "deflate", "crossover"
INITIAL, INFLATE, DEFLATE, CROSSOVER = range(len(OPERATORS))


@dataclass(slots=True, eq=False)
class Step:
    """A child's outputs are ``intercept + carry * parent + weight * operand``.

    The operand is the new ``tree``, the parent's term at ``place``, or the donor. A step holds
    those that made its parents, and no outputs, so lines that die out are freed.
    """

    operator: int
    intercept: float
    carry: float
    weight: float
    tree: Tree | None = None
    place: int = 0
    parent: "Step | None" = None
    donor: "Step | None" = None


@dataclass(slots=True, eq=False)
class SharedTerm:
    """Relatives share the object."""

    tree: Tree
    weight: float
    # An initial tree is not bounded, as the others are.
    is_initial: bool = False
    # The tree's, if they are kept.
    outputs: np.ndarray | None = None


@dataclass(slots=True, eq=False)
class FlatSum:
    """``intercept + scale * sum(weight * tree)``, with its outputs on the training rows."""

    step: Step
    intercept: float
    scale: float
    terms: tuple[SharedTerm, ...]
    n_nodes: int
    outputs: np.ndarray

    @classmethod
    def of_tree(cls, tree: Tree, outputs: np.ndarray) -> Self:
        step = Step(INITIAL, 0.0, 0.0, 1.0, tree)
        return cls(step, 0.0, 1.0, (SharedTerm(tree, 1.0, True),), tree.size, outputs)

    @property
    def is_bare(self) -> bool:
        """Whether it is just its initial tree."""
        return len(self.terms) == 1 and (self.intercept, self.weight(0)) == (0, 1)

    def weight(self, place: int) -> float:
        return self.scale * self.terms[place].weight

    def after(self, step: Step, outputs: np.ndarray, donor: "FlatSum") -> "FlatSum":
        intercept = step.intercept + step.carry * self.intercept
        scale = step.carry * self.scale
        if step.tree is not None:
            terms = self.terms + (SharedTerm(step.tree, step.weight / scale),)  # noqa: RUF005
            n_nodes = self.n_nodes + len(step.tree.codes)
        elif step.operator == DEFLATE:
            terms = self.terms[: step.place] + self.terms[step.place + 1 :]
            n_nodes = self.n_nodes - len(self.terms[step.place].tree.codes)
        else:
            intercept += step.weight * donor.intercept
            terms = _merged((scale, self.terms), (step.weight * donor.scale, donor.terms))
            n_nodes = sum(term.tree.size for term in terms)
            scale = 1.0
        return FlatSum(step, intercept, scale, terms, n_nodes, outputs)


@dataclass(frozen=True)
class FlatSums:
    """Flat sums with their sizes and scores. Selection and genealogy take it for ``Scored``."""

    members: list[FlatSum]
    sizes: np.ndarray
    scores: np.ndarray
    written: Callable[[FlatSum], Tree]
    births: np.ndarray | None = None

    @classmethod
    def concatenate(cls, parts: Sequence["FlatSums"]) -> Self:
        births = [part.births for part in parts if part.births is not None]
        return cls(
            [member for part in parts for member in part.members],
            np.concatenate([part.sizes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            parts[0].written,
            np.concatenate(births) if len(births) == len(parts) else None,
        )

    @classmethod
    def drawn_from(cls, parts: Sequence["FlatSums"], chosen: np.ndarray) -> "FlatSums":
        return cls.concatenate(parts).take(chosen)

    def __len__(self) -> int:
        return len(self.members)

    @property
    def trees(self) -> Self:
        """A tournament reads only their sizes."""
        return self

    @property
    def loss(self) -> np.ndarray:
        return self.scores[:, LOSS]

    @property
    def fitness(self) -> np.ndarray:
        return self.scores[:, FITNESS]

    def take(self, chosen: np.ndarray) -> "FlatSums":
        members = [self.members[i] for i in chosen.tolist()]
        births = None if self.births is None else self.births[chosen]
        return FlatSums(members, self.sizes[chosen], self.scores[chosen], self.written, births)

    def formula_sizes(self, scaled: bool) -> np.ndarray:
        return self.sizes

    def formulas(self, scaled: bool = False) -> Trees:
        """Any scaling is part of the sums already."""
        return Trees.pack([self.written(member) for member in self.members])


def _merged(*parts: tuple[float, tuple[SharedTerm, ...]]) -> tuple[SharedTerm, ...]:
    """The terms times their factors. A tree that is in both parts is written once."""
    by_tree: dict[int, SharedTerm] = {}
    for factor, terms in parts:
        for term in terms:
            blank = SharedTerm(term.tree, 0.0, term.is_initial, term.outputs)
            merged = by_tree.setdefault(id(term.tree), blank)
            merged.weight += factor * term.weight
    return tuple(by_tree.values())


def _ancestry(lasts: Sequence[Step]) -> dict[Step | None, int]:
    """Number these steps and all that led to them, parents first. None is -1."""
    numbers: dict[Step | None, int] = {None: -1}
    waiting = list(reversed(lasts))
    while waiting:
        step = waiting[-1]
        if missing := [s for s in (step.donor, step.parent) if s and s not in numbers]:
            waiting += missing
        else:
            numbers.setdefault(waiting.pop(), len(numbers) - 1)
    return numbers


def to_arrays(sums: Sequence[FlatSum]) -> dict[str, Any]:
    """The steps that made the sums. To repeat them gives the cached outputs to the last bit."""
    numbers = _ancestry([member.step for member in sums])
    steps = [step for step in numbers if step]
    return {
        "trees": Trees.pack([step.tree for step in steps if step.tree]).to_arrays(),
        "fits": np.array([(s.intercept, s.carry, s.weight) for s in steps]),
        "links": np.array(
            [(s.operator, s.place, numbers[s.parent], numbers[s.donor]) for s in steps]
        ),
        "lasts": np.array([numbers[member.step] for member in sums]),
    }


def from_arrays(arrays: dict[str, Any], outputs_of: Callable[[Tree], np.ndarray]) -> list[FlatSum]:
    """Repeat the steps. ``outputs_of`` evaluates a tree."""
    trees = iter(Trees.from_arrays(arrays["trees"]))
    links = arrays["links"]
    lasts = arrays["lasts"].tolist()
    # An ancestor's outputs are kept only until its last child is made.
    uses = np.bincount([*links[:, 2:][links[:, 2:] >= 0], *lasts], minlength=len(links))
    made: dict[int, FlatSum] = {}
    rows = zip(links.tolist(), arrays["fits"].tolist(), strict=True)
    for number, ((operator, place, *mates), (intercept, carry, weight)) in enumerate(rows):
        tree = next(trees) if operator in (INITIAL, INFLATE) else None
        if tree and operator == INITIAL:
            made[number] = FlatSum.of_tree(tree, outputs_of(tree))
            continue
        parent = made[mates[0]]
        step = Step(operator, intercept, carry, weight, tree, place, parent.step)
        donor = made.get(mates[1], parent)
        if operator == CROSSOVER:
            step.donor = donor.step
            operand = donor.outputs
        else:
            operand = outputs_of(tree or parent.terms[place].tree)
        outputs = parent.outputs.copy()
        take_steps(np.array([[intercept, carry, weight]]), outputs[None], operand[None].copy())
        made[number] = parent.after(step, outputs, donor)
        for mate in mates[: 1 + (operator == CROSSOVER)]:
            uses[mate] -= 1
            if not uses[mate]:
                del made[mate]
    return [made[number] for number in lasts]
