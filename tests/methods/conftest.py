import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _overflow_quietly_as_in_a_fit():
    with np.errstate(all="ignore"):
        yield
