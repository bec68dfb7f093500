"""The decorators that compile a kernel and its steps, and the notice that compiling has begun.

A *kernel* is a compiled function that Python calls. A *step* is one that only a kernel calls.
"""

import gc
import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    # Threads run kernels side by side.
    "nogil": True,
    # Division by zero gives NaN or infinity, with no check before it.
    "error_model": "numpy",
    # Kernels allocate nothing, so they can drop reference counting, which is atomic and otherwise
    # runs at every call that passes an array. The caller passes scratch space in.
    "_nrt": False,
}
_NOTICE_IF_CACHED = "featwalk is compiling a method for this machine. Only its first run does this."
_NOTICE_IF_NOT_CACHED = (
    "featwalk is compiling a method for this machine, and will on every run, because it found no "
    "folder in which to keep the result. Set NUMBA_CACHE_DIR to a folder that you can write to."
)
_NOTICE_IF_NOT_SAVED = (
    "featwalk could not keep what it compiled in %s (%s), so the next run will compile it again. "
    "Make room there, or set NUMBA_CACHE_DIR to another folder."
)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Tell the user, once in a process, why there is a wait.

    numba reports real compilations only, not loads from its cache.
    """

    message = _NOTICE_IF_CACHED
    was_given = False

    def on_start(self, started: Any) -> None:
        if _is_ours(started) and not self.was_given:
            self.was_given = True
            logging.getLogger("featwalk").warning(self.message)

    def on_end(self, ended: Any) -> None:
        pass


class _CollectorPause(event.Listener):  # type: ignore[misc]
    """Pause Python's garbage collector while a kernel compiles, which saves a tenth of the wait."""

    paused_for = None  # The kernel. Its steps start and end within it.

    def on_start(self, started: Any) -> None:
        if _is_ours(started) and gc.isenabled():
            self.paused_for = started.data["dispatcher"]
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self.paused_for:
            self.paused_for = None
            gc.enable()


def _is_ours(compilation: Any) -> bool:
    return bool(compilation.data["dispatcher"].__module__.startswith(__package__))


_notice = _CompileNotice()
event.register("numba:compile", _notice)
event.register("numba:compile", _CollectorPause())


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache on disk, made to compile afresh whenever it is stale, damaged or full."""

    has_failed_to_save = False

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba looks at the kernel's own file alone, though constants from others are compiled in.
        self._cache_file._source_stamp = (self._cache_file._source_stamp, _digest_of_sources())

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # To unpickle a damaged file can raise any error.
            self._drop_index()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:  # It reads the index too.
            self._drop_index()  # It is written first, and may now point to old machine code.
            if not _KernelCache.has_failed_to_save:
                _KernelCache.has_failed_to_save = True
                logging.getLogger("featwalk").warning(_NOTICE_IF_NOT_SAVED, self.cache_path, error)

    def _drop_index(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


@cache
def _digest_of_sources() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk if possible."""
    compiled = numba.njit(**_OPTIONS)(function)
    try:
        compiled._cache = _KernelCache(function)  # As cache=True does with numba's own class.
    except RuntimeError:  # numba can write to none of its cache folders.
        _notice.message = _NOTICE_IF_NOT_CACHED
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a named step of a kernel. It is inlined there, so the call costs nothing."""
    compile_inline = numba.njit(
        forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
    )
    return cast(Function, compile_inline(function))


def inlined_step(function: Function) -> Function:
    """A step that numba inlines before it compiles, and so never compiles by itself.

    Without reference counting, only such a step can return an array. It also suits a step that
    only calls large ones, which would otherwise all be optimised once more. Others it slows down.
    """
    return cast(Function, numba.njit(inline="always")(function))
