import os
import signal

import pytest
from hypothesis import settings

# Workers share the cores, so BLAS gets one thread each. This must come before NumPy's import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

# A shell ignores Ctrl-C in its background jobs, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The second worker starts on tests without kernels, and then finds those compiled."""
    is_plain = [item.path.parent.name in ("expression", "measures") for item in items]
    plain = [item for item, own in zip(items, is_plain, strict=True) if own]
    rest = [item for item, own in zip(items, is_plain, strict=True) if not own]
    items[:] = rest[: len(items) // 2] + plain + rest[len(items) // 2 :]
