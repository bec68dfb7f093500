"""The errors, warnings and notices that users see, and the checks of parameters that raise them."""

import logging
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real
from typing import Any

# Notices are logged at INFO. Progress is at DEBUG, in records with `stage`, `done` and `n_evals`.
logger = logging.getLogger("featwalk")

MAX_LISTED_OPTIONS = 30  # Enough to show every choice that any parameter has.


class InputError(ValueError):
    """The data, a parameter or a file cannot be used as it was given.

    The message names what is at fault and, where there is one, the remedy. It is a `ValueError`,
    so code that catches those catches it too. The command line prints the message without a
    traceback, and exits with status 2.

    Errors raised by your own model, and some from scikit-learn's checks of ``X``, keep their types.

    Examples
    --------
    >>> from featwalk import InputError, SubsetSelector
    >>> try:
    ...     SubsetSelector(min_features=3).fit([[0, 1], [1, 0]], [0.5, 1.5])
    ... except InputError as error:
    ...     print(error)
    min_features is 3, but X has 2 columns.
    """


def check_count(name: str, value: Any, low: int = 1, high: float = inf) -> None:
    """Require a whole number from ``low`` to ``high``. A boolean is none."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number {_range(low, high)}, not {value!r}.")


def check_number(name: str, value: Any, low: float = 0, high: float = inf) -> None:
    """Require a finite number from ``low`` to ``high``. A boolean is none."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not low <= value <= high or value == inf:
        raise InputError(f"{name} must be a number {_range(low, high)}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    import numpy as np  # Here, since `featwalk --help` imports this module.

    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def check_half_life(value: Any) -> None:
    if value is not None:
        check_number("half_life (if not None)", value, low=1)


def check_option(name: str, value: Any, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        listed = listing(options, most=MAX_LISTED_OPTIONS)
        raise InputError(f"{name} must be one of {listed}, not {value!r}.")


def named_or_own(
    name: str, value: Any, by_name: Mapping[str, Callable[[], Any]], method: str, example: str
) -> Any:
    """Resolve a parameter that takes a built-in's name, or any instance that has ``method``.

    ``by_name`` makes the built-ins, and ``example`` shows an instance in the message.
    """
    if isinstance(value, str):
        check_option(name, value, by_name)
        return by_name[value]()
    if isinstance(value, type) or not hasattr(value, method):
        raise InputError(f"{name} must be a name or an instance such as {example}, not {value!r}.")
    return value


def listing(items: Iterable[Any], most: int = 5) -> str:
    """The first few items, as in "'a', 'b' and 3 more"."""
    reprs = [repr(item) for item in items]
    shown = ", ".join(reprs[:most])
    return f"{shown} and {len(reprs) - most} more" if len(reprs) > most else shown


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append, " Did you mean 'x'?", or nothing if no known word is close."""
    by_folded = {name.casefold(): name for name in known}
    close = [repr(by_folded[name]) for name in get_close_matches(word.casefold(), by_folded)]
    return f" Did you mean {' or '.join(close)}?" if close else ""


def counted(number: int, noun: str) -> str:
    """As in "1 row", "1,200 rows" and "3 classes"."""
    if number == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def printable(text: str) -> str:
    """Escape control characters, so that a column's name cannot move the cursor or end a line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _range(low: float, high: float) -> str:
    return f"of at least {low}" if high == inf else f"from {low} to {high}"


class FeatwalkWarning(UserWarning):
    """Its ``code`` is stable, so that a program can act on it."""

    def __init__(self, message: str, code: str = "other") -> None:
        super().__init__(message)
        self.code = code


_collected: ContextVar[list[FeatwalkWarning] | None] = ContextVar(
    "collected_warnings", default=None
)
_recorded: ContextVar[list[FeatwalkWarning] | None] = ContextVar("recorded_warnings", default=None)


@contextmanager
def collecting_warnings() -> Iterator[list[FeatwalkWarning]]:
    """Gather this thread's own warnings in place of showing them.

    ``warnings.catch_warnings`` cannot do this, since all threads share its filters and its record.
    """
    warned: list[FeatwalkWarning] = []
    token = _collected.set(warned)
    try:
        yield warned
    finally:
        _collected.reset(token)


@contextmanager
def recording_warnings() -> Iterator[list[FeatwalkWarning]]:
    """As `collecting_warnings`, but pass each one on too. It is then shown before a long run."""
    warned: list[FeatwalkWarning] = []
    token = _recorded.set(warned)
    try:
        yield warned
    finally:
        _recorded.reset(token)


@contextmanager
def withholding_warnings() -> Iterator[list[FeatwalkWarning]]:
    """As `collecting_warnings`, but keep them out of any record too."""
    with collecting_warnings() as warned, recording_warnings():
        yield warned


def as_records(warned: Iterable[FeatwalkWarning]) -> list[dict[str, str]]:
    """As users are given them, each message once."""
    codes = {str(warning): warning.code for warning in warned}
    return [{"code": code, "message": message} for message, code in codes.items()]


def warn(code: str, message: str) -> None:
    issue(FeatwalkWarning(message, code), stacklevel=3)


def issue(warning: Warning, stacklevel: int) -> None:
    """As ``warnings.warn``, unless it is one of ours and this thread collects those."""
    recorded = _recorded.get()
    if recorded is not None and isinstance(warning, FeatwalkWarning):
        recorded.append(warning)
    collected = _collected.get()
    if collected is not None and isinstance(warning, FeatwalkWarning):
        collected.append(warning)
    else:
        warnings.warn(warning, stacklevel=stacklevel + 1)
