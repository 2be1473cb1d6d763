"""A short way to write a sum of products, whose numbers are known to within a tolerance.

The shortest factored form is hard to find, so a few ways are tried at each level, as in Brayton's
"Factoring Logic Functions": a common factor, Horner's rule, and division by a coefficient. A shift
of the variable finds powers of a binomial, and completes squares.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from math import comb, inf

from .rewriting import bracket, raised
from .spelling import Atom, Monomial, Speller, Sum, Unspellable, frozen

# Horner's rule is tried on so many of the most frequent atoms.
_N_ATOMS = 2
# After so many sums have been looked at, the rest take the first way that there is.
_MAX_SUMS = 40


class Factoring:
    """Numbers that agree to the share ``tolerance`` are taken for equal."""

    def __init__(self, speller: Speller, tolerance: float) -> None:
        self.speller = speller
        self.tolerance = tolerance
        self._known = dict[object, Sum]()

    def shortest(self, total: Sum) -> Sum:
        if len(total) < 2:
            return total
        if (key := frozen(total)) not in self._known:
            n_ways = None if len(self._known) < _MAX_SUMS else 1
            self._known[key] = min([total, *islice(self._ways(total), n_ways)], key=self._size)
        return self._known[key]

    def as_product(self, total: Sum) -> tuple[float, Monomial]:
        """A coefficient, times factors whose numbers are as simple as they can be."""
        total = self.shortest(total)
        if len(total) == 1:
            return next((c, monomial) for monomial, c in total.items())
        # The bracket is divided by the coefficient that most of its terms share.
        varying = [c for monomial, c in self.speller.ordered(total) if monomial]
        lead = max(varying, key=lambda c: sum(self._agree(abs(c), abs(d)) for d in total.values()))
        inside = {monomial: self._snapped(c / lead) for monomial, c in total.items()}
        return lead, ((bracket(inside), 1.0),)

    def ratio(self, numerator: Sum, denominator: Sum) -> Sum:
        above, first = self.as_product(numerator)
        below, second = self.as_product(denominator)
        return {multiplied(first, raised(second, -1)): self._snapped(above / below)}

    def divided(self, total: Sum, divisor: Sum) -> tuple[Sum, Sum]:
        """The quotient and the remainder, as far as no two of the products are like terms."""
        lead = max(divisor)
        quotient = Sum()
        rest = dict(total)
        for monomial in total:
            factor = multiplied(monomial, raised(lead, -1))
            coefficient = rest.get(monomial, 0.0) / divisor[lead]
            products = {multiplied(factor, m): coefficient * c for m, c in divisor.items()}
            if coefficient and all(self._agree(rest.get(m, 0.0), c) for m, c in products.items()):
                quotient[factor] = coefficient
                rest = {m: c for m, c in rest.items() if m not in products}
        return quotient, rest

    def _ways(self, total: Sum) -> Iterator[Sum]:
        if common := common_factor(total):
            coefficient, rest = self.as_product(times(total, raised(common, -1)))
            yield {multiplied(common, rest): coefficient}
            return
        if shifted := self._shifted(total):
            yield shifted
        if len(parts := _independent_parts(total)) > 1:
            yield self._part_by_part(total, parts)
            return
        counts = Counter(_kind(*factor) for monomial in total for factor in monomial)
        for kind, count in counts.most_common(_N_ATOMS):
            if count < 2:
                break
            having = {m: c for m, c in total.items() if any(_kind(*f) == kind for f in m)}
            others = {m: c for m, c in total.items() if m not in having}
            yield from self._by_division(total, having, kind[0])
            yield self._added(self.shortest(having), self.shortest(others))

    def _by_division(self, total: Sum, having: Sum, atom: Atom) -> Iterator[Sum]:
        """Any factor that lacks the atom divides the coefficient of each of its powers."""
        top = max(dict(monomial)[atom] for monomial in having)
        divisor = {m: c for m, c in having.items() if dict(m)[atom] == top}
        if len(divisor) < 2:
            return
        divisor = times(divisor, raised(common_factor(divisor), -1))
        quotient, rest = self.divided(total, divisor)
        if len(quotient) > 1:
            first, left = self.as_product(quotient)
            second, right = self.as_product(divisor)
            product = {multiplied(left, right): self._snapped(first * second)}
            yield self._added(product, self.shortest(rest))

    def _part_by_part(self, total: Sum, parts: list[Sum]) -> Sum:
        """Each part may use the constant, and hands on what is left of it."""
        found: Sum = {(): total[()]} if () in total else {}
        for part in parts:
            constant: Sum = {(): found.pop(())} if () in found else {}
            alone = self._added(self.shortest(part), constant)
            found |= min(alone, self.shortest(part | constant), key=self._size)
        return found

    def _shifted(self, total: Sum) -> Sum | None:
        """A polynomial in one product ``u/v``, in powers of the ``u + a*v`` that clears a term."""
        lowest = min(total)
        steps = [multiplied(monomial, raised(lowest, -1)) for monomial in total]
        step = min(filter(None, steps), key=lambda m: abs(m[0][1]))
        places = [dict(m).get(step[0][0], 0.0) / step[0][1] for m in steps]
        if any(
            k % 1 or m != multiplied(raised(step, k)) for k, m in zip(places, steps, strict=True)
        ):
            return None
        if step[0][1] < 0:
            step = raised(step, -1)
            places = [-k for k in places]
        by_power = {int(k - min(places)): c for k, c in zip(places, total.values(), strict=True)}
        degree = max(by_power)
        if degree < 2 or degree - 1 not in by_power:
            return None
        shift = self._snapped(by_power[degree - 1] / (degree * by_power[degree]))
        u = tuple(factor for factor in step if factor[1] > 0)
        v = raised(tuple(factor for factor in step if factor[1] < 0), -1)
        binomial = ((bracket({u: 1.0, v: shift}), 1.0),)
        start = multiplied(lowest, raised(step, min(places)))
        shifted = Sum()
        for k in range(degree + 1):
            parts = [c * comb(n, k) * (-shift) ** (n - k) for n, c in by_power.items() if n >= k]
            if abs(sum(parts)) > self.tolerance * max(map(abs, parts)):
                monomial = multiplied(start, raised(binomial, k), raised(v, -k))
                shifted[monomial] = self._snapped(sum(parts))
        return shifted

    def _added(self, first: Sum, second: Sum) -> Sum:
        total = {m: first.get(m, 0.0) + second.get(m, 0.0) for m in first | second}
        return {m: c for m, c in total.items() if abs(c) > self.tolerance * abs(first.get(m, 0.0))}

    def _agree(self, a: float, b: float) -> bool:
        return abs(a - b) <= self.tolerance * abs(b)

    def _snapped(self, value: float) -> float:
        simple = round(2 * value) / 2 if abs(value) < 5 else value
        return simple if self._agree(simple, value) else value

    def _size(self, total: Sum) -> float:
        try:
            return self.speller.total({m: self._snapped(c) for m, c in total.items()}).size
        except Unspellable:
            return inf


def multiplied(*monomials: Monomial) -> Monomial:
    powers = dict[Atom, float]()
    for monomial in monomials:
        for atom, power in monomial:
            powers[atom] = powers.get(atom, 0.0) + power
    return tuple(sorted(factor for factor in powers.items() if factor[1]))


def times(total: Sum, factor: Monomial) -> Sum:
    return {multiplied(monomial, factor): c for monomial, c in total.items()}


def common_factor(total: Sum) -> Monomial:
    """What all the terms have, above the line or below it."""
    powers = [dict(monomial) for monomial in total]
    common = []
    for atom, first in powers[0].items():
        each = [term.get(atom, 0.0) for term in powers]
        if all(power and _kind(atom, power) == _kind(atom, first) for power in each):
            common.append((atom, min(each, key=abs)))
    return tuple(common)


def _kind(atom: Atom, power: float) -> tuple[Atom, bool, float]:
    """Powers have a common factor only if they have one sign, and differ by whole numbers."""
    return atom, power > 0, power % 1


def _independent_parts(total: Sum) -> list[Sum]:
    """The groups of terms that share no atom with each other, without the constant."""
    parts = list[Sum]()
    for monomial in filter(None, total):
        atoms = dict(monomial).keys()
        linked = [part for part in parts if any(atoms & dict(m).keys() for m in part)]
        merged = {m: c for part in linked for m, c in part.items()} | {monomial: total[monomial]}
        parts = [*(part for part in parts if part not in linked), merged]
    return parts
