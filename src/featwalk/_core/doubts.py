"""Warnings that are reasons to doubt a result. An assessment keeps them as data."""

import warnings


class Doubt(UserWarning):
    """Its ``code`` is stable, so that a program can act on it."""

    def __init__(self, message: str, code: str = "other") -> None:
        super().__init__(message)
        self.code = code


def warn(code: str, message: str) -> None:
    warnings.warn(Doubt(message, code), stacklevel=3)
