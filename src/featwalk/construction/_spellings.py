"""Match categories that are numbers or truth values, whichever program has spelled them.

pandas writes the code 7 as ``7.0`` if its column has a missing value, R writes ``TRUE``, and a
database makes a boolean of ``yes``. A lookup table would take each for a new category.
"""

import re
from collections.abc import Collection
from contextlib import suppress

ZERO_DECIMALS = r"[.]0+$"
TRUTH_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}


def bare(text: str) -> str:
    return re.sub(ZERO_DECIMALS, "", text.lower())


def spellings_of(categories: Collection[str]) -> dict[str, str]:
    """The category that each `bare` text stands for.

    It is empty unless they are all truth values or all numbers, and no two mean the same.
    """
    if all(bare(each) in TRUTH_WORDS for each in categories):
        by_truth = {TRUTH_WORDS[bare(each)]: each for each in categories}
        if len(by_truth) == len(categories):
            return {word: by_truth[it] for word, it in TRUTH_WORDS.items() if it in by_truth}
    numbers = {bare(each): each for each in categories if re.fullmatch(r"-?[0-9]+[.0-9]*", each)}
    return numbers if len(numbers) == len(categories) else {}


def respelled(cells: list[str | float | None], categories: Collection[str]) -> list[str | None]:
    """The cells as these categories spell them. Floats are of a column of numbers or booleans."""
    spellings = spellings_of(categories)
    by_number = {}
    for category in sorted(categories) if any(isinstance(each, float) for each in cells) else ():
        with suppress(ValueError):
            by_number[float({"true": 1, "false": 0}.get(category.lower(), category))] = category

    def spelled(cell: str | float) -> str | None:
        text = cell if isinstance(cell, str) else by_number.get(cell, str(cell))
        return None if spellings and bare(text) == "nan" else spellings.get(bare(text), text)

    return [None if cell is None else spelled(cell) for cell in cells]
