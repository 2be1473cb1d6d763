"""Fitted models as plain data, so that a pickle names none of the classes here."""

from dataclasses import fields
from typing import Any

from .._engine.deferred import settled
from .calibration import Calibration, LogNormal, SigmaCurve
from .covariance import Covariance
from .model import Diagnostics, FittedModel, StoredForm, Verdict
from .noise import families
from .noise.clusters import Clustered
from .noise.correlation import AR1, Exchangeable
from .noise.model import NoiseModel, RandomEffects
from .noise.outliers import Outliers
from .noise.variance import VarianceFunction
from .parameters import Equivalent, Parameters
from .profiles import Traces
from .tests_of_fit import FitTest

# The key of a record's kind. No name that a user gives can be it.
_TAG = None
_PUBLIC = "record"
# These keys, and the names of the records' fields, are the stored format. A new field needs a
# default, under which an older model answers as it did.
_RECORDS: dict[str, type] = {
    "model": FittedModel,
    "form": StoredForm,
    "diagnostics": Diagnostics,
    "test": FitTest,
    "verdict": Verdict,
    "parameters": Parameters,
    "covariance": Covariance,
    "traces": Traces,
    "equivalent": Equivalent,
    "calibration": Calibration,
    "sigma curve": SigmaCurve,
    "log-normal": LogNormal,
    "noise": NoiseModel,
    "variance": VarianceFunction,
    "ar1": AR1,
    "exchangeable": Exchangeable,
    "clustered": Clustered,
    "random effects": RandomEffects,
    "outliers": Outliers,
    "gaussian": families.Gaussian,
    "poisson": families.PoissonFamily,
    "gamma": families.GammaFamily,
    "tweedie": families.TweedieFamily,
    "lognormal": families.LogNormalFamily,
    "proportion": families.ProportionFamily,
    "binomial": families.BinomialFamily,
    "quantile": families.AsymmetricLaplace,
    "relative median": families.RelativeMedian,
    "huber": families.HuberFamily,
    "other": families.MEstimation,
}
_KEYS = {record: key for key, record in _RECORDS.items()}


def plain(held: Any) -> Any:
    """With its records as dicts, and all that was deferred in it worked out."""
    held = settled(held)
    if (key := _KEYS.get(type(held))) is not None:
        names = getattr(held, "_fields", None) or [field.name for field in fields(held)]
        return {_TAG: key} | {name: plain(getattr(held, name)) for name in names}
    if isinstance(held, dict):
        tag = {} if type(held) is dict else {_TAG: _PUBLIC}
        return tag | {name: plain(value) for name, value in held.items()}
    return [plain(item) for item in held] if type(held) is list else held


def restored(held: Any, public: type) -> Any:
    """The reverse of ``plain``. ``public`` is the kind of dict that users get as a record."""
    if type(held) is list:
        return [restored(item, public) for item in held]
    if type(held) is not dict:
        return held
    content = {name: restored(value, public) for name, value in held.items()}
    if _TAG not in content:
        return content
    key = content.pop(_TAG)
    return (public if key == _PUBLIC else _RECORDS[key])(**content)


def family_named(name: str) -> families.Family:
    return _RECORDS[name]()
