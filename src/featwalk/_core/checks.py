"""Errors that name the parameter or column at fault."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The user's mistake, as opposed to ours. The command line shows it without a traceback."""


def check_count(name: str, value: Any, low: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < low:
        raise InputError(f"{name} must be a whole number of at least {low}, not {value!r}.")


def check_number(name: str, value: Any, low: float = 0, high: float = inf) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not low <= value <= high or value == inf:
        span = f"of at least {low}" if high == inf else f"from {low} to {high}"
        raise InputError(f"{name} must be a number {span}, not {value!r}.")


def check_option(name: str, value: Any, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {listing(options, 20)}, not {value!r}.")


def listing(items: Iterable[Any], most: int = 5) -> str:
    shown = [repr(item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    by_folded = {name.casefold(): name for name in known}
    near = [by_folded[name] for name in get_close_matches(word.casefold(), by_folded)]
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")
