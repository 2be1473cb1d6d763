"""The same sum, written in other ways."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree
from ....expression import Primitive
from ..models import Skeleton, SumModel
from .rewriting import Algebra, Style
from .spelling import Speller, Sum, Unspellable

_SIGN_ROWS = 200
_REMEMBERED = 1024


class Tidier:
    """``codes`` are the operators that it may write. The rows show the signs of factors."""

    def __init__(
        self, codes: Collection[int], X: np.ndarray, primitives: tuple[Primitive, ...]
    ) -> None:
        telling = np.concatenate([np.arange(min(len(X), _SIGN_ROWS)), X.argmin(0), X.argmax(0)])
        self._setting = (X[np.unique(telling)], primitives)
        self.speller = Speller(codes)
        self._codes = codes
        self._algebras = dict[Style, Algebra]()
        # Most terms of a model are those of the turn before.
        self._tidy_term = lru_cache(_REMEMBERED)(self._tidied_term)

    def algebra(self, style: Style = Style.PLAIN) -> Algebra:
        if style not in self._algebras:
            self._algebras[style] = Algebra(*self._setting, style)
        return self._algebras[style]

    def collected(self, summands: Sequence[Tree], style: Style) -> Sum:
        """Each as a product, in the form that reads best."""
        algebra = self.algebra(style)
        total = Sum()
        for summand in summands:
            # x/(x + a) reads better than 1/(a/x + 1), and is right at 0.
            is_lone = len(set(summand.codes[summand.codes < 0].tolist())) == 1
            reader = self.algebra(style | Style.CLEARED) if style and is_lone else algebra
            coefficient, monomial = reader.as_product(reader.read(summand))
            total[monomial] = total.get(monomial, 0.0) + coefficient
        return {monomial: c for monomial, c in total.items() if c}

    def spelt(
        self, summands: Sequence[Tree], style: Style = Style.PLAIN, over_lead: bool = False
    ) -> tuple[float, Tree | None]:
        """Their sum as a factor and the rest, which is None if the function set cannot say it."""
        # The sum itself is always made of these. A warm start may have brought others.
        used = np.concatenate([summand.codes for summand in summands]).tolist()
        speller = Speller({op.CONST, op.ADD, op.MUL, *self._codes, *used})
        try:
            total = self.collected(summands, style)
            lead = next(
                (c for monomial, c in speller.ordered(total) if monomial), total.get((), 1.0)
            )
            lead = lead if over_lead else 1.0
            return lead, speller.total({monomial: c / lead for monomial, c in total.items()})
        except Unspellable:
            return 1.0, None

    def rewrites(self, model: SumModel) -> list[Skeleton]:
        """The same function, or a more general one."""
        styles = Style.PLAIN, Style.CLEARED, Style.INVERTED
        tidy = [self.tidied(model.skeleton, style) for style in styles]
        return tidy + self.split(model, Style.PLAIN) + self.split(model, Style.EXPANDED)

    def split(self, model: SumModel, style: Style = Style.PLAIN) -> list[Skeleton]:
        """With a weight for each summand, unless the function set cannot say it so."""
        try:
            total = self.algebra(style).read(model.sum)
            return [Skeleton([self.speller.product(1.0, m) for m in total if m], () in total)]
        except Unspellable:
            return []

    def tidied(self, skeleton: Skeleton, style: Style = Style.PLAIN) -> Skeleton:
        return skeleton._replace(terms=self.terms(skeleton.terms, style))

    def terms(self, terms: Sequence[Tree], style: Style = Style.PLAIN) -> list[Tree]:
        """Without their coefficients. One that comes to a constant is left out."""
        keys = ((term.codes.tobytes(), term.consts.tobytes(), style) for term in terms)
        return [tree for key in keys for tree in self._tidy_term(*key)]

    def _tidied_term(self, codes: bytes, consts: bytes, style: Style) -> list[Tree]:
        algebra = self.algebra(style)
        term = Tree(np.frombuffer(codes, np.int32).copy(), np.frombuffer(consts).copy())
        try:
            monomial = algebra.as_product(algebra.read(term))[1]
            return [self.speller.product(1.0, monomial)] if monomial else []
        except Unspellable:
            return [term]
