"""The one way in which kernels are compiled, and the one use of numba's private API."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import Any

from numba import njit
from numba.core import event

# Kernels allocate nothing, so they need no reference counts, which are slow to compile and run.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

_RELATIVE_IMPORT = re.compile(r"^from (\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@cache
def _stamp(module: ModuleType) -> str:
    """A digest of a module's source, and of all that it imports from the package.

    An imported number counts by its value alone, whatever else its module holds.
    """
    parts = [source := Path(str(module.__file__)).read_text("utf-8")]
    for origin, names in _RELATIVE_IMPORT.findall(source):
        imported = import_module(origin, module.__package__)
        for name in re.findall(r"(\w+)(?: as \w+)?", re.sub("#.*", "", names)):
            value = getattr(imported, name)
            if isinstance(value, int | float):
                parts.append(repr(value))
            else:
                parts.append(_stamp(value if isinstance(value, ModuleType) else imported))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:10]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile, on first use, a function that Python calls."""
    # numba's cache watches only a function's own file. With this name it watches callees too.
    function.__qualname__ += f"_{_stamp(import_module(function.__module__))}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable.
        return njit(**_OPTIONS)(function)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small function that only kernels call, into each caller."""
    return njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


@contextmanager
def watching(excuse: Callable[[float], None], announce: Callable[[], None]) -> Iterator[None]:
    """``excuse`` the seconds spent compiling or loading kernels; ``announce`` any compiling."""
    with (
        event.install_listener("numba:compiler_lock", _Stopwatch(excuse)),
        event.install_listener("numba:compile", _FirstTime(announce)),
    ):
        yield


class _Stopwatch(event.Listener):
    def __init__(self, report: Callable[[float], None]) -> None:
        self._report, self._depth, self._since = report, 0, perf_counter()

    def on_start(self, _: event.Event) -> None:
        if self._depth == 0:
            self._since = perf_counter()
        self._depth += 1

    def on_end(self, _: event.Event) -> None:
        if self._depth == 1:
            self._report(perf_counter() - self._since)
        self._depth = max(0, self._depth - 1)


class _FirstTime(event.Listener):
    def __init__(self, action: Callable[[], None]) -> None:
        self._action, self._done = action, False

    def on_start(self, _: event.Event) -> None:
        if not self._done:
            self._done = True
            self._action()

    def on_end(self, _: event.Event) -> None:
        pass
