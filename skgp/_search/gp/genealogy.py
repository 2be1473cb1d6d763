"""Who came from whom, and by which operator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._engine.population import Scored

INITIAL = "initial"
REVIVAL = "second_chance"
# The columns of ``Scored.births``. Parents and donors are rows of the table.
_SERIAL, _PARENT, _DONOR, _OPERATOR = range(4)


class Genealogy:
    """A table with a row for each individual that has entered a population.

    A child carries the record of its birth, and gets a row only if it enters. A copy carries the
    same record, and so is the same individual.
    """

    def __init__(self, scaled: bool) -> None:
        # The generation that is being made.
        self.generation = 0
        self._scaled = scaled
        self._n_born = 0
        self._operators: list[str] = []
        self._row_of_serial: dict[int, int] = {}
        self._parts: dict[str, list[np.ndarray]] = {
            "births": [np.empty((0, 4), np.int64)],
            "generation": [np.empty(0, np.int64)],
            "size": [np.empty(0, np.int64)],
            "loss": [np.empty(0)],
        }

    def born(
        self,
        individuals: Scored,
        operators: Sequence[str] = (INITIAL,),
        made_by: np.ndarray | int = 0,
        parents: np.ndarray | int = -1,
        donors: np.ndarray | int = -1,
    ) -> Scored:
        """The individuals with records of their birth. ``made_by`` indexes ``operators``."""
        self._operators += [name for name in operators if name not in self._operators]
        births = np.empty((len(individuals), 4), np.int64)
        births[:, _SERIAL] = self._n_born + np.arange(len(individuals))
        births[:, _PARENT] = parents
        births[:, _DONOR] = donors
        births[:, _OPERATOR] = np.array(list(map(self._operators.index, operators)))[made_by]
        self._n_born += len(individuals)
        return replace(individuals, births=births)

    def enter(self, population: Scored) -> np.ndarray:
        """The row of each member. Those that have none yet get one."""
        assert population.births is not None
        known = self._row_of_serial
        new: dict[int, int] = {}
        rows = np.array(
            [
                known[serial] if serial in known else new.setdefault(serial, len(known) + len(new))
                for serial in population.births[:, _SERIAL].tolist()
            ],
            np.int64,
        )
        if new:
            firsts = np.unique(rows, return_index=True)[1][-len(new) :]
            self._parts["births"].append(population.births[firsts])
            self._parts["generation"].append(np.full(len(new), self.generation))
            self._parts["size"].append(population.formula_sizes(self._scaled)[firsts])
            self._parts["loss"].append(population.loss[firsts])
            known |= new
        return rows

    def table(self) -> dict[str, np.ndarray]:
        """Sizes leave clipping out."""
        state = self.state()
        births = state["births"]
        return {
            "generation": state["generation"],
            "parent": births[:, _PARENT].copy(),
            "donor": births[:, _DONOR].copy(),
            "operator": np.array(self._operators, str)[births[:, _OPERATOR]],
            "size": state["size"],
            "loss": state["loss"],
        }

    def state(self) -> dict[str, Any]:
        # Ctrl-C may have come between two columns.
        n_rows = len(self._row_of_serial)
        columns = {name: np.concatenate(parts)[:n_rows] for name, parts in self._parts.items()}
        return columns | {"n_born": self._n_born, "operators": self._operators.copy()}

    def resume(self, state: dict[str, Any]) -> None:
        self._n_born = int(state["n_born"])
        self._operators = list(state["operators"])
        self._parts = {name: [state[name]] for name in self._parts}
        serials = state["births"][:, _SERIAL].tolist()
        self._row_of_serial = {serial: row for row, serial in enumerate(serials)}
