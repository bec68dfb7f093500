"""Warnings that are reasons to doubt a result. An assessment keeps them as data."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Doubt(UserWarning):
    """Its ``code`` is stable, so that a program can act on it."""

    def __init__(self, message: str, code: str = "other") -> None:
        super().__init__(message)
        self.code = code


_collected: ContextVar[list[Doubt] | None] = ContextVar("collected_doubts", default=None)


@contextmanager
def collecting_doubts() -> Iterator[list[Doubt]]:
    """Gather this thread's doubts in place of warning of them.

    ``warnings.catch_warnings`` cannot do this, since all threads share its filters and its record.
    """
    doubts: list[Doubt] = []
    token = _collected.set(doubts)
    try:
        yield doubts
    finally:
        _collected.reset(token)


def warn(code: str, message: str) -> None:
    issue(Doubt(message, code), stacklevel=3)


def issue(warning: Warning, stacklevel: int) -> None:
    """As ``warnings.warn``, unless it is a doubt and this thread collects those."""
    collected = _collected.get()
    if collected is not None and isinstance(warning, Doubt):
        collected.append(warning)
    else:
        warnings.warn(warning, stacklevel=stacklevel + 1)
