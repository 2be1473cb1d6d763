"""scikit-learn's own checks. Their tables are no trajectories, so the equations are given."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from skgp import DynamicsRegressor

EXCUSED = {
    "check_dtype_object": "A dict in a cell gets a ValueError that names its column, no TypeError."
}


@pytest.mark.slow
@parametrize_with_checks(
    [DynamicsRegressor(equations={"y0": "a"}, generations=0, max_size=3, random_state=0)],
    expected_failed_checks=lambda _: EXCUSED,
)
def test_check(estimator, check):
    check(estimator)
