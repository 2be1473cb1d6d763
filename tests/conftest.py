import os
import signal

# Workers share the cores, so BLAS gets one thread each. This must come before NumPy's import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

# A shell ignores Ctrl-C in its background jobs, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
