"""Tell a column of labels from numbers or dates that a file's reader left as text.

As categories those would be lost without a word. Nothing is converted here: ``1,234`` and
``01/02/2020`` each have two meanings, and only the user knows which.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain, islice

from ...expression._names import brief

# So few distinct values lose little as labels, such as "1", "2", "3+", or "5 mg" and "10 mg".
_FEW = 12
# The distinct cells that are looked at, and the rows that an average code has.
_MAX_CELLS = 2_000
_ROWS_PER_CODE = 5

_GAP = re.compile(r"[\W_]*|n[/.]?[ad]\.?|nan|null|missing|#[a-z/0]+[!?]?|<na>|\\n", re.I)
_NUMBER = re.compile(r"(?:\d+(?:[.,'\u2019\s]\d+)*|[.,]\d+)(?:e[-+]?\d+)?", re.I)
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'\u2019\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_DECIMAL = re.compile(r"(\d+|\d*[.,]\d+)(e[-+]?\d+)?", re.I)
# What can stand around a number, which is # here.
_SIGNS = re.compile(r"[-+\u2212<>≤≥=~$€£¥₹(\s]*#[%$€£¥₹*+)\s]*")
_UNIT = re.compile(r"[-+\u2212]?#\s*(?!(st|nd|rd|th)$)[^\d#]{1,12}")

_DAY = r"(0?[1-9]|[12]\d|3[01])"
_MONTH = r"(0?[1-9]|1[0-2])"
_YEAR = r"[12]\d{3}"
_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,3}:[0-5]\d(:[0-5]\d([.,]\d+)?)?\s*([ap]m)?"
_DATE = re.compile(
    rf"([a-z]{{3,9}},? )?({_YEAR}[-/.]({_MONTH}|{_NAME})[-/.]{_DAY}"
    rf"|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}|{_DAY}[-/]{_DAY}[-/]\d\d|[0-3]\d\.[01]\d\.\d\d"
    rf"|({_DAY}[-/. ]*{_NAME}|{_NAME} {_DAY},?)[-/ ]*({_YEAR}|\d\d))([T ,]+{_CLOCK}.*)?",
    re.I,
)
# A few of these are seasons or time slots.
_PERIOD = re.compile(
    rf"{_YEAR}[-/]{_MONTH}|({_MONTH}|{_NAME})[-/ ]{_YEAR}|(\d+ days?,? )?{_CLOCK}", re.I
)

DATES_ADVICE = (
    "Drop it, or turn it into numbers: the days since some start, such as (column - start)"
    ".dt.days in pandas or .dt.total_days() in polars, or the weekday, month or hour."
)


def misread(cells: Mapping[object, int]) -> str | None:
    """Why a column is no category, and the way out. ``cells`` has the rows of each value."""
    odd_cells = (cell for cell in cells if isinstance(cell, str) and not is_float(cell))
    seen = {
        str(cell): cells[cell] for cell in chain(islice(cells, _MAX_CELLS), islice(odd_cells, 9))
    }
    gaps = [text for text in seen if _GAP.fullmatch(text.strip())]
    others = {text: rows for text, rows in seen.items() if text not in gaps}
    return _as_dates(others) or _as_numbers(others, gaps)


def is_float(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _as_dates(texts: Collection[str]) -> str | None:
    patterns = [_DATE, _PERIOD] if len(texts) > _FEW else [_DATE]
    dates = [text for text in texts if any(p.fullmatch(text.strip()) for p in patterns)]
    if 2 * len(dates) <= len(texts):
        return None
    return (
        f"holds dates or times as text, such as {brief(dates[0])}. Read them with parse_dates= in "
        f"pandas.read_csv, or try_parse_dates=True in polars.read_csv. {DATES_ADVICE}"
    )


def _as_numbers(rows: dict[str, int], gaps: list[str]) -> str | None:
    shapes = {text: _shape(text) for text in rows}
    commonest = Counter(shapes.values()).most_common(1)
    unit = commonest[0][0] if commonest and _UNIT.fullmatch(commonest[0][0]) else None
    numbers = {text for text, shape in shapes.items() if shape == unit or _SIGNS.fullmatch(shape)}
    words = [text for text in rows if text not in numbers]
    if len(numbers) <= max(len(words), 1) or _are_codes(numbers, words, gaps, rows):
        return None
    plain = {text for text in numbers if is_float(text) and text == text.strip()}
    adorned = [text for text in rows if text in numbers and text not in plain]
    separated = [text for text in adorned if shapes[text] in ("#", "-#")]
    if len(numbers) <= _FEW:
        # Few values are levels, unless a cell shows a misreading.
        limits = [text for text in adorned if text[0] in "<>≤≥" and "." in text]
        is_sparse = sum(rows[text] for text in numbers) < 2 * len(numbers)
        is_slip = any(rows[text] == 1 for text in words + adorned) and "." in "".join(plain)
        if len(words) > 2:
            return None
        if not (separated or limits or (len(plain) > 1 and (gaps or is_sparse or is_slip))):
            return None
    if separated:
        return _cell(separated[0]) + _separator_advice(separated)
    if adorned and not adorned[0].lstrip().startswith(tuple("<>≤≥")):
        return _cell(adorned[0]) + (
            "Remove what is not part of the number with .str.replace, and convert the rest with "
            "pandas.to_numeric or polars' .cast(pl.Float64)."
        )
    if not (odd_cells := adorned or gaps or words):
        return None
    return _cell(odd_cells[0]) + (
        "Replace such cells by a number, or make them gaps: "
        f"na_values={brief(odd_cells[:3])} in pandas.read_csv, or null_values= in polars.read_csv."
    )


def _shape(text: str) -> str:
    """The text with # for its number; empty unless it has exactly one."""
    found = _NUMBER.findall(text)
    if len(found) != 1 or not (_DECIMAL.fullmatch(found[0]) or _GROUPED.fullmatch(found[0])):
        return ""
    return "" if "#" in text else _NUMBER.sub("#", text)


def _are_codes(numbers: set[str], words: list[str], gaps: list[str], rows: dict[str, int]) -> bool:
    """Such as postcodes, of which some may have letters."""
    if not all(text.isdecimal() for text in numbers):
        return False
    if any(len(text) > 1 and text[0] == "0" for text in numbers):
        return True
    if sum(any(map(str.isdecimal, word)) for word in words) > max(1, len(numbers) // 20):
        return True
    widths = set(map(len, numbers))
    if gaps or len(widths) > 1 or min(widths) < 3:
        return False
    # Measurements that repeat so often would leave few values in their range unused.
    is_repeated = sum(rows[text] for text in numbers) >= _ROWS_PER_CODE * len(numbers)
    return is_repeated and float(max(numbers)) - float(min(numbers)) > 3 * len(numbers)


def _cell(text: str) -> str:
    return f"looks like numbers, but is text because of cells such as {brief(text)}. "


def _separator_advice(texts: list[str]) -> str:
    decimal = 'pass decimal="," to pandas.read_csv, or decimal_comma=True to polars.read_csv'
    grouped = [found for text in texts if (found := _GROUPED.fullmatch(text.lstrip("-")))]
    if not grouped or (len(grouped) < len(texts) and grouped[0][1] == ","):
        return f"For a decimal comma, {decimal}."
    mark = grouped[0][1]
    return (
        f"If {mark!r} marks thousands, pass thousands={mark!r} to pandas.read_csv, or use "
        f".str.replace_all({mark!r}, '', literal=True) and a cast in polars."
        + f" For a decimal comma, {decimal}."
        * any("," in text for text in texts)
    )
