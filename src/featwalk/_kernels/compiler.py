"""How kernels are compiled and cached, and the notice that says so.

numba does not see a change to a callee in another file and would keep serving the stale caller,
so kernels that call each other share a file.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can drop reference counting (_nrt), which is atomic and
# otherwise runs at every call that passes an array.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def step(function: Function) -> Function:
    """Compile a named step of a kernel, to be inlined there."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))


def view(function: Function) -> Function:
    """A step that returns an array, which needs numba's own, slower inlining."""
    return cast(Function, numba.njit(inline="always")(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """numba reports real compilations only, not loads from its cache."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith(__package__):
            self.said = True
            logging.getLogger("featwalk").warning(
                "featwalk is compiling a method for this machine. Only its first run does this."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
