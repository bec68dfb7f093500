"""Gather the warnings of many folds, so that the user sees each one once."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# Each warning's text and category: plain values, which can come back from another process.
Caught = list[tuple[str, type[Warning]]]


@contextmanager
def catching_warnings() -> Iterator[Caught]:
    """Hold back the block's warnings. The list that it gives is filled when the block ends."""
    distinct: Caught = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # A class may be rare in a fold's share of the rows, though it is not in the table.
        warnings.filterwarnings("ignore", ".*rare classes")
        yield distinct
    distinct.extend({str(each.message): each.category for each in caught}.items())


def warn_once(caught: Caught) -> None:
    for message, category in dict(caught).items():
        warnings.warn(message, category, stacklevel=4)
