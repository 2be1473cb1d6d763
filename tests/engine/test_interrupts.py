"""Ctrl-C while a kernel is compiled or loaded."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numba
import pytest
from llvmlite.binding import ExecutionEngine

SOURCE = """
from skgp._kernels.jit import kernel

@kernel
def doubled(x):
    return 2 * x
"""


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Makes one kernel anew, over a cache that starts empty."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "one_kernel.py").write_text(SOURCE)

    def make():
        module = import_module("one_kernel")
        del sys.modules["one_kernel"]
        return module.doubled

    return make


@pytest.mark.parametrize("is_cached", [False, True], ids=["compiling", "loading"])
def test_ctrl_c_within_llvm_is_a_keyboard_interrupt(is_cached, fresh_kernel, monkeypatch):
    if is_cached:
        fresh_kernel()(1.0)
    doubled = fresh_kernel()
    handler = signal.getsignal(signal.SIGINT)
    find = ExecutionEngine._find_module_ptr

    def interrupted(engine, pointer):
        signal.raise_signal(signal.SIGINT)
        return find(engine, pointer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        # Each of LLVM's calls back into Python begins with this one.
        patch.setattr(ExecutionEngine, "_find_module_ptr", interrupted)
        doubled(1.0)
    assert signal.getsignal(signal.SIGINT) is handler
    assert doubled(2.0) == fresh_kernel()(2.0) == 4.0


def test_a_kernel_compiles_in_a_thread_which_cannot_set_signals(fresh_kernel):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(fresh_kernel(), 2.0).result() == 4.0
