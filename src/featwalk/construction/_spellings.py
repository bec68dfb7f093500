"""Match categories that are numbers or truth values, whichever program has spelled them.

pandas writes the code 7 as ``7.0`` if its column has a missing value, R writes ``TRUE``, and a
database makes a boolean of ``yes``. A lookup table would take each for a new category.
"""

import re
from collections.abc import Collection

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
    by_truth = {TRUTH_WORDS.get(bare(each)): each for each in categories}
    if None not in by_truth and len(by_truth) == len(categories):
        return {word: by_truth[truth] for word, truth in TRUTH_WORDS.items() if truth in by_truth}
    numbers = {bare(each): each for each in categories if re.fullmatch(r"-?[0-9]+[.0-9]*", each)}
    return numbers if len(numbers) == len(categories) else {}
