"""Gather the warnings of many folds, so that the user sees each one once."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from featwalk._core.doubts import Doubt

Caught = list[Warning]

# A fold's share of the rows may draw these, though the table does not. The table gets its own.
ABOUT_THE_ROWS = ("rare_classes", "copies", "wild_value", "extreme_weights")


@contextmanager
def catching_warnings(in_a_fold: bool = False) -> Iterator[Caught]:
    """Hold back the block's warnings. The list that it gives is filled when the block ends."""
    held: Caught = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield held
    for each in caught:
        is_misleading = in_a_fold and getattr(each.message, "code", None) in ABOUT_THE_ROWS
        if isinstance(each.message, Warning) and not is_misleading:
            held.append(each.message)


def distinct(caught: Caught) -> Caught:
    """The first of each text. Of doubts, whose figures differ by fold, the first of each code."""
    first: dict[str, Warning] = {}
    for warning in caught:
        is_by_code = isinstance(warning, Doubt) and warning.code != "reading"
        first.setdefault(getattr(warning, "code", "") if is_by_code else str(warning), warning)
    return list(first.values())


def warn_once(caught: Caught) -> None:
    for warning in distinct(caught):
        warnings.warn(warning, stacklevel=4)
