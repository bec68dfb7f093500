"""Gather the warnings of many folds, so that the user sees each one once."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from featwalk._utils.checks import Doubt, collecting_doubts, issue

Caught = list[Warning]

# A fold's share of the rows may draw these, though the table does not. The table gets its own.
ABOUT_THE_ROWS = (
    *("rare_classes", "copies", "wild_value", "extreme_weights", "possible_groups"),
    *("selection_replaced", "behind_constant"),
)
# A selector's fit draws these from a quick look. An assessment finds out for itself.
ABOUT_THE_RESULT = ("no_signal", "leak", "dominant")


@contextmanager
def catching_warnings(in_a_fold: bool = False) -> Iterator[Caught]:
    """Hold back the block's warnings. The list that it gives is filled when the block ends."""
    held: Caught = []
    with warnings.catch_warnings(record=True) as caught, collecting_doubts() as doubts:
        warnings.simplefilter("always")
        yield held
    drawn = [*doubts, *(each.message for each in caught if isinstance(each.message, Warning))]
    drawn = [each for each in drawn if getattr(each, "code", None) not in ABOUT_THE_RESULT]
    held += about_the_table(drawn) if in_a_fold else drawn


def about_the_table(of_a_fold: Sequence[Warning]) -> Caught:
    """Those of a fold's warnings that hold for the whole table too."""
    return [each for each in of_a_fold if getattr(each, "code", None) not in ABOUT_THE_ROWS]


def distinct(caught: Caught) -> Caught:
    """The first of each text. Of doubts, whose figures differ by fold, the first of each code."""
    first: dict[str, Warning] = {}
    for warning in caught:
        is_by_code = isinstance(warning, Doubt) and warning.code != "reading"
        first.setdefault(getattr(warning, "code", "") if is_by_code else str(warning), warning)
    return list(first.values())


def warn_once(caught: Caught) -> None:
    for warning in distinct(caught):
        issue(warning, stacklevel=4)
