"""scikit-learn's own checks of an estimator."""

import pytest
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.common.estimators import (
    ESTIMATORS,
    FITTABLE,
    ON_ROWS,
    PUBLIC,
    REGRESSORS,
    crowd,
    every_estimator,
    small,
)

_TIES = (
    "Weighted and repeated rows give losses that differ in rounding, and this method acts on ties "
    "and near ties. tests/engine checks the weighted loss directly."
)
_EVIDENCE = "It counts the rows as evidence, and leaves out one at a time."
WEIGHTS_ARE_NOT_REPEATS = {
    "NSGA2Regressor": _TIES,
    "PrototypeNichingRegressor": _TIES,
    "ParsimonyGPRegressor": "It holds rows out: a weighted row as a whole, and repeats one by one.",
    "SymbolicRegressor": _EVIDENCE,
    "SymbolicClassifier": _EVIDENCE,
    "SymbolicTransformer": _EVIDENCE,
}


def expected_failures(estimator):
    reason = WEIGHTS_ARE_NOT_REPEATS.get(type(estimator).__name__)
    return {"check_sample_weight_equivalence_on_dense_data": reason} if reason else {}


def checked(cls):
    if cls not in ESTIMATORS:
        return cls()
    return small(cls, generations=3 if cls in REGRESSORS else 1, **crowd(cls))


@parametrize_with_checks(
    [checked(cls) for cls in ON_ROWS],
    expected_failed_checks=expected_failures,
)
@pytest.mark.slow
def test_check(estimator, check):
    check(estimator)


@every_estimator
def test_no_tag_excuses_a_check(cls):
    tags = get_tags(cls())
    assert not (tags.regressor_tags.poor_score or tags.non_deterministic or tags.no_validation)


def test_whatever_can_be_fitted_is_checked():
    assert FITTABLE == [item for item in PUBLIC if hasattr(item, "fit")] != []
