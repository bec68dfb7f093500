"""Warnings that are reasons to doubt a result. Selectors and assessments keep them as data."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Doubt(UserWarning):
    """Its ``code`` is stable, so that a program can act on it."""

    def __init__(self, message: str, code: str = "other") -> None:
        super().__init__(message)
        self.code = code


_collected: ContextVar[list[Doubt] | None] = ContextVar("collected_doubts", default=None)
_recorded: ContextVar[list[Doubt] | None] = ContextVar("recorded_doubts", default=None)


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


@contextmanager
def recording_doubts() -> Iterator[list[Doubt]]:
    """As `collecting_doubts`, but pass each one on too. It is then shown before a long run."""
    doubts: list[Doubt] = []
    token = _recorded.set(doubts)
    try:
        yield doubts
    finally:
        _recorded.reset(token)


def as_records(doubts: Iterable[Doubt]) -> list[dict[str, str]]:
    """As users are given them, each message once."""
    codes = {str(doubt): doubt.code for doubt in doubts}
    return [{"code": code, "message": message} for message, code in codes.items()]


def warn(code: str, message: str) -> None:
    issue(Doubt(message, code), stacklevel=3)


def issue(warning: Warning, stacklevel: int) -> None:
    """As ``warnings.warn``, unless it is a doubt and this thread collects those."""
    recorded = _recorded.get()
    if recorded is not None and isinstance(warning, Doubt):
        recorded.append(warning)
    collected = _collected.get()
    if collected is not None and isinstance(warning, Doubt):
        collected.append(warning)
    else:
        warnings.warn(warning, stacklevel=stacklevel + 1)
