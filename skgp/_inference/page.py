"""Paragraphs and tables, as text and as HTML."""

from collections.abc import Sequence
from html import escape
from textwrap import fill
from typing import Self

_WIDTH = 100

# A paragraph, or the rows of a table with its headings first.
Block = str | list[tuple[str, ...]]


class Summary(str):
    """Text that also shows itself, without quotes at a prompt and as HTML in a notebook."""

    _html: str

    @classmethod
    def of(
        cls, formulas: Sequence[str], blocks: Sequence[Block], opening: Sequence[str] = ()
    ) -> Self:
        texts = *map(_as_text, opening), "\n".join(formulas), *map(_as_text, blocks)
        self = cls("\n\n".join(texts))
        heading = "<pre>" + escape("\n".join(formulas)) + "</pre>"
        # The classes keep MathJax from reading dollar signs in a column's name.
        parts = *map(_as_html, opening), heading, *map(_as_html, blocks)
        self._html = "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])
        return self

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)

    def _repr_html_(self) -> str:
        return self._html


def _as_text(block: Block) -> str:
    if isinstance(block, str):
        return fill(block, _WIDTH, break_long_words=False, break_on_hyphens=False)
    widths = [max(map(len, column)) for column in zip(*block, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in block)


def _as_html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"

    def line(tag: str, row: tuple[str, ...]) -> str:
        cells = (f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in row)
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(line("td", row) for row in block[1:])
    return f"<table><thead>{line('th', block[0])}</thead><tbody>{body}</tbody></table>"
