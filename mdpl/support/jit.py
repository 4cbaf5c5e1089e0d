"""Kernels: Python functions that are interpreted for small inputs and compiled for large ones.

Importing numba takes half a second, which a small input never amortizes. A kernel must give the
same floats in both modes, so it uses scalar arithmetic only: `.sum()`, `np.exp` and `**` differ.
"""

import sys
import threading
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, ClassVar, override
lazy import hashlib
lazy import inspect

lazy import numba
lazy from numba.core import event
lazy from numba.extending import overload

from mdpl.support import progress
lazy from mdpl.support.jit_cache import FaultTolerantCache

JIT_MIN_OPERATIONS = 500_000  # inner-loop iterations that take as long as importing numba
IMPORT_TO_LOAD_RATIO = 50  # of the time to import numba, to that to load one cached kernel

_NUMBA_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_DISPATCHER_LOCK = threading.Lock()


class Kernel[**P, R]:
    """A decorator for a hot loop, which is called as `kernel.select_implementation(count)(...)`.

    The function may call eagerly imported Python functions of its own package, by global name or
    from a closure. It must not allocate arrays: reference counting is disabled for speed.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self.interpreted = function
        self._operation_count = 0.0

    def count_operations(self, operation_count: float) -> None:
        """Add `operation_count` to the total, for work that is known only after the call."""
        self._operation_count += operation_count

    def select_implementation(self, operation_count: float) -> Callable[P, R]:
        """Return `compiled` once the cumulative `operation_count` exceeds `JIT_MIN_OPERATIONS`."""
        self._operation_count += operation_count
        return self.compiled if self._operation_count > JIT_MIN_OPERATIONS else self.interpreted

    @cached_property
    def compiled(self) -> Callable[P, R]:
        """The numba dispatcher. It releases the GIL, and divides by zero as NumPy does."""
        with _DISPATCHER_LOCK:
            dispatcher: Callable[P, R] = _create_dispatcher(self.interpreted)
        return dispatcher


class PassKernel[**P, R](Kernel[P, R]):
    """A `Kernel` for one pass over a model, whose operation count is pooled with other passes."""

    _total_operation_count: ClassVar[float] = 0.0

    @override
    def select_implementation(self, operation_count: float) -> Callable[P, R]:
        self._operation_count += operation_count
        PassKernel._total_operation_count += operation_count
        pooled_operation_count = min(
            self._total_operation_count, self._operation_count * IMPORT_TO_LOAD_RATIO
        )
        return self.compiled if pooled_operation_count > JIT_MIN_OPERATIONS else self.interpreted


class CompiledKernel[**P, R](Kernel[P, R]):
    """A `Kernel` that is never interpreted: its callers decide whether to load numba."""

    @override
    def select_implementation(self, operation_count: float) -> Callable[P, R]:
        return self.compiled


class VectorizedKernel[**P, R](Kernel[P, R]):
    """A `Kernel` whose loops are in `compile_as` functions, so that it is interpreted in NumPy.

    Compiling it removes the overhead of each call, so it is compiled whenever numba is loaded.
    """

    @override
    def select_implementation(self, operation_count: float) -> Callable[P, R]:
        if is_numba_loaded():
            return self.compiled
        return super().select_implementation(operation_count)


def is_numba_loaded() -> bool:
    return sys.modules.get("numba") is not None


def compile_as[**P, R](loop: Callable[P, R]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorate a NumPy function, in whose place compiled kernels call `loop`.

    The function and `loop` must be in one file, and compute the same floats.
    """

    def attach_loop(function: Callable[P, R]) -> Callable[P, R]:
        vars(function)["loop"] = loop
        return function

    return attach_loop


def reassociate_sums[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Let the compiler vectorize the sums in `function`, which must then never be interpreted."""
    vars(function)["fastmath"] = {"reassoc"}
    return function


@cache
def _create_dispatcher(function: Callable[..., object]) -> Any:
    callees = _find_callees(function)
    for callee in callees:
        _register_callee(callee)
    # numba keys its cache by function name, and does not detect a change in another file.
    function.__qualname__ += f"_{_hash_sources([function, *callees])}"
    dispatcher: Any = numba.njit(function, nogil=True, **_NUMBA_OPTIONS)
    if dispatcher is function:  # NUMBA_DISABLE_JIT is set
        return function
    try:
        dispatcher._cache = FaultTolerantCache(function)  # type: ignore[no-untyped-call]
    except RuntimeError:
        _report_compilation(dispatcher, "no cache directory is writable, so every run recompiles")
    else:
        _report_compilation(dispatcher, "later runs use the cache")
    return dispatcher


def _find_callees(function: Callable[..., object]) -> list[FunctionType]:
    """Return the functions of its own package that `function` calls, transitively."""
    variables = inspect.getclosurevars(getattr(function, "loop", function))
    direct_callees = [
        value
        for _, value in sorted({**variables.globals, **variables.nonlocals}.items())
        if isinstance(value, FunctionType) and _get_package(value) == _get_package(function)
    ]
    return [item for callee in direct_callees for item in (callee, *_find_callees(callee))]


def _get_package(function: Callable[..., object]) -> str:
    return function.__module__.partition(".")[0]


def _hash_sources(functions: list[Callable[..., object]]) -> str:
    sources = (f.__qualname__.encode() + Path(inspect.getfile(f)).read_bytes() for f in functions)
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


@cache
def _register_callee(function: FunctionType) -> None:
    """Make `function` callable from compiled code. Python callers are unaffected."""
    loop, fastmath = getattr(function, "loop", function), getattr(function, "fastmath", False)
    options = {**_NUMBA_OPTIONS, "forceinline": True, "fastmath": fastmath}
    register: Callable[..., Any] = overload
    register(function, jit_options=options, strict=False)(lambda *arguments, **keywords: loop)


def _report_compilation(dispatcher: object, cache_status: str) -> None:
    """Report `cache_status` when `dispatcher` compiles, which it does only on a cache miss."""

    class CompilationListener(event.Listener):
        def on_start(self, start_event: event.Event) -> None:
            if start_event.data["dispatcher"] is dispatcher:
                _report_status_once(
                    f"compiling numba kernels, which takes a few seconds: {cache_status}"
                )

        def on_end(self, end_event: event.Event) -> None:
            pass

    register: Callable[[str, event.Listener], None] = event.register
    register("numba:compile", CompilationListener())


@cache
def _report_status_once(message: str) -> None:
    progress.report_status(message)
