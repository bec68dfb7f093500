"""Errors that name the parameter or column at fault."""

from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np


class InputError(ValueError):
    """The user's mistake, as opposed to ours. The command line shows it without a traceback."""


def check_count(name: str, value: Any, low: int = 1, high: float = inf) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number {_span(low, high)}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def check_number(name: str, value: Any, low: float = 0, high: float = inf) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not low <= value <= high or value == inf:
        raise InputError(f"{name} must be a number {_span(low, high)}, not {value!r}.")


def check_half_life(value: Any) -> None:
    if value is not None:
        check_number("half_life (if not None)", value, 1)


def _span(low: float, high: float) -> str:
    return f"of at least {low}" if high == inf else f"from {low} to {high}"


def check_option(name: str, value: Any, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {listing(options, 30)}, not {value!r}.")


def named_or_own(
    name: str, value: Any, by_name: Mapping[str, Callable[[], Any]], method: str, example: str
) -> Any:
    """The settings object that a string stands for, or the user's own if it has the method."""
    if isinstance(value, str):
        check_option(name, value, by_name)
        return by_name[value]()
    if isinstance(value, type) or not hasattr(value, method):
        raise InputError(f"{name} must be a name or an instance such as {example}, not {value!r}.")
    return value


def listing(items: Iterable[Any], most: int = 5) -> str:
    shown = [repr(item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    by_folded = {name.casefold(): name for name in known}
    near = [by_folded[name] for name in get_close_matches(word.casefold(), by_folded)]
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def printable(text: str) -> str:
    """A column's name must not move the cursor or start a new line."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
