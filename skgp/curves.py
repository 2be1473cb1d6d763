"""Standard models of growth, decay, dose and response, binding, peaks and more, by name."""

import copyreg
from difflib import get_close_matches
from typing import Any

from ._curves import CURVES, FIELDS, CurveText
from .expression._names import brief, spell

__all__ = ["formula", "names"]


def names(field: str | None = None) -> list[str]:
    """List the known curves.

    Parameters
    ----------
    field : str, default=None
        Only those of this field, such as "growth" or "peaks".

    Returns
    -------
    list of str
        Their names, field by field.

    Examples
    --------
    >>> from skgp import curves
    >>> curves.names("response surfaces")
    ['plane', 'interaction', 'paraboloid', 'quadratic_surface', 'cobb_douglas']
    """
    if field is None:
        return list(CURVES)
    if not isinstance(field, str) or field not in FIELDS:
        raise ValueError(f"field must be None or one of {list(FIELDS)}, not {brief(field)}.")
    return [curve.name for curve in FIELDS[field]]


def formula(name: str, *features: str) -> str:
    """Write a known curve as a formula for :class:`~skgp.FormulaRegressor`.

    Parameters
    ----------
    name : str
        One of :func:`names`.
    *features : str
        The names of its one or two features. By default they are ``x0`` and ``x1``, as the columns
        of an array are called.

    Returns
    -------
    str
        The formula, with the field's names for its constants. A constant that has the name of one
        of these features gets an underscore. So does one that has the name of another column of
        ``X``, in ``fit``, unless you have edited the text.

    Examples
    --------
    >>> from skgp import curves
    >>> curves.formula("hill", "dose")
    'top*(dose/ec50)**n/(1 + (dose/ec50)**n)'
    >>> curves.formula("competitive_inhibition", "S", "I")
    'Vmax*S/(Km*(1 + I/Ki) + S)'
    """
    if not isinstance(name, str) or name not in CURVES:
        close = get_close_matches(str(name)[:100].lower(), CURVES)
        hint = f"The closest are {close}." if close else "skgp.curves.names() lists them."
        raise ValueError(f"No known curve is called {brief(name)}. {hint}")
    curve = CURVES[name]
    n_features = len(curve.features)
    features = features or ("x0", "x1")[:n_features]
    are_names = all(isinstance(feature, str) for feature in features)
    if not (are_names and len(features) == len(set(features)) == n_features):
        raise ValueError(
            f"The curve {name!r} is {curve.formula}, and takes a different name for each of "
            f"{list(curve.features)}. Got {brief(features)}."
        )
    spellings = [spell(feature) for feature in features]
    text = CurveText(curve.written(spellings, curve.constants_beside(features)))
    text.name = name
    text.features = features
    text.spellings = spellings
    return text


def _reduced(text: CurveText) -> tuple[Any, ...]:
    """A pickle names only public objects."""
    return formula, (text.name, *text.features)


copyreg.pickle(CurveText, _reduced)
