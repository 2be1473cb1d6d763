"""The one way in which kernels are compiled, and the one use of numba's private API."""

import gc
import hashlib
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from threading import current_thread, main_thread
from time import perf_counter
from types import ModuleType
from typing import Any

from llvmlite.binding import parse_assembly
from numba import njit, types
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# Kernels have no closures, array expressions or overloads of their own for these to look for.
_IDLE_PASSES = {"inline_closure_likes", "nopython_rewrites", "inline_overloads"}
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


class _KernelCode(JITCodeLibrary):
    """Optimised as a whole, with the routines that it calls, and not first function by function."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _RoutineCode(_KernelCode):
    """Only linked into kernels. numba would also optimise it and make machine code of it alone."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        whole: Any = self._final_module  # type: ignore[has-type]
        # numba writes to these variables, so they must exist in memory.
        environments = (str(own) for own in whole.global_variables if "NumbaEnv" in own.name)
        self._final_module = parse_assembly("\n".join(environments))
        super()._finalize_final_module()
        self._final_module = whole


class _Compiler(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        code = _RoutineCode if state.flags.no_cpython_wrapper else _KernelCode
        state.library = code(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes[:] = [
                own for own in pipeline.passes if own[0].name() not in _IDLE_PASSES
            ]
        return pipelines

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        # Compiling makes so many objects that the collector would search the heap over and over.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


# Kernels allocate nothing, so they need no reference counts, which are slow to compile and run.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": _Compiler,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile, on first use, a function that Python calls."""
    # numba's cache watches only a function's own file. With this name it watches callees too.
    function.__qualname__ += f"_{_stamp(import_module(function.__module__))}"
    try:
        dispatcher = njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable.
        dispatcher = njit(**_OPTIONS)(function)
    dispatcher.compile = _interrupts_between_passes()(dispatcher.compile)
    return dispatcher


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return _for_any_integer(njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small function that only kernels call, into each caller."""
    return _for_any_integer(njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def as_routine(a_kernel: Any) -> Any:
    """A kernel for other kernels to call, which spares it being compiled for Python as well."""
    return routine(a_kernel.py_func)


def _for_any_integer(dispatcher: Any) -> Any:
    """numba would compile it anew for each literal that it is called with, and for 32 bits."""
    template_for = dispatcher.get_call_template

    def widened(arguments: Any, keywords: Any) -> Any:
        plain = map(types.unliteral, arguments)
        return template_for([types.int64 if t == types.int32 else t for t in plain], keywords)

    dispatcher.get_call_template = widened
    return dispatcher


@contextmanager
def _interrupts_between_passes() -> Iterator[None]:
    """Hold Ctrl-C back until numba's next pass, or the end.

    LLVM calls back into Python as it emits or loads code, and ctypes drops what is raised there.
    """
    handler, held = signal.getsignal(signal.SIGINT), list[Any]()
    if current_thread() is not main_thread() or not callable(handler):
        yield
        return

    def deliver() -> None:
        if held and current_thread() is main_thread():
            arguments = held.pop()
            held.clear()
            handler(*arguments)

    signal.signal(signal.SIGINT, lambda *arguments: held.append(arguments))
    try:
        with event.install_listener("numba:run_pass", _EachTime(deliver)):
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver()


@contextmanager
def watching(excuse: Callable[[float], None], announce: Callable[[], None]) -> Iterator[None]:
    """``excuse`` the seconds spent compiling or loading kernels; ``announce`` any compiling."""
    with (
        event.install_listener("numba:compiler_lock", _Stopwatch(excuse)),
        event.install_listener("numba:compile", _EachTime(cache(announce))),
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


class _EachTime(event.Listener):
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def on_start(self, _: event.Event) -> None:
        self._action()

    def on_end(self, _: event.Event) -> None:
        pass
