"""Know which columns a constructed feature was built on, so that excluding one excludes it too.

A pipeline hands its selector nothing but a table. So `CandidateFeatures` notes the lineage of the
very object that it returns. After a further step, such as a scaler, only the names are left.
"""

import re
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from featwalk._core.arrays import Mask

# For each column, the earlier columns that it was built on.
Lineage = Sequence[Sequence[int]]

# A table that ends with fewer formulas than this, and no lags or windows, may be the user's work.
MIN_FORMULAS = 5

# LightGBM or XGBoost refuses a feature whose name has one of these.
_REFUSED_CHARACTERS = re.compile(r'[,:\[\]{}"<`\x00-\x1f]')
_OPERAND = r"(`[^`]*`|[^\W\d]\w*)"
_FORMULA = re.compile(
    rf"(?:(?:log|sqrt|abs)?\((?:1\+)?)?{_OPERAND}(?:[-+*/]{_OPERAND})?\)?(?:\^2)?'*"
)
_HISTORY = re.compile(rf"(?:lag|mean|std|min|max|power)\({_OPERAND};[\d;.]+\)'*")
_COMPONENT = re.compile(r"((pca|svd|nmf)\d+|distance\(cluster\d+\))'*")

# By the id of a table that is still alive. An array takes no attribute, and a frame has no hash.
_lineages: dict[int, Lineage] = {}


def note_lineage(X: Any, lineage: Lineage) -> None:
    _lineages[id(X)] = lineage
    weakref.finalize(X, _lineages.pop, id(X), None)


def noted_lineage(X: Any, n_columns: int) -> Lineage:
    """Empty if there is none, or if columns have since been added or dropped in place."""
    lineage = _lineages.get(id(X), ())
    return lineage if len(lineage) == n_columns else ()


def as_operand(name: str) -> str:
    """A column's name as it stands in the name of a feature that is built on it."""
    return name if name.isidentifier() else f"`{_REFUSED_CHARACTERS.sub('_', name)}`"


def lineage_from_names(names: Sequence[str], is_quantity: Mask) -> Lineage:
    """Read it from the names that end the table. Empty unless they are plainly ours."""
    if names[-1].isidentifier() and not _COMPONENT.fullmatch(names[-1]):
        return ()  # This spares most wide tables the rest.
    places: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        places.setdefault(as_operand(name), []).append(index)
    built_on: dict[int, list[int] | None] = {}  # None for a component.
    for index in reversed(range(len(names))):
        match = _HISTORY.fullmatch(names[index]) or _FORMULA.fullmatch(names[index])
        operands = [each for each in match.groups() if each] if match else []
        if _COMPONENT.fullmatch(names[index]):
            built_on[index] = None
        elif operands and operands != [names[index]] and set(operands) <= places.keys():
            built_on[index] = [place for each in operands for place in places[each]]
        else:
            break
    n_own = len(names) - len(built_on)
    n_formulas = sum(inputs is not None for inputs in built_on.values())
    if n_formulas < MIN_FORMULAS and not any(map(_HISTORY.fullmatch, names[n_own:])):
        return ()
    quantities = np.flatnonzero(is_quantity[:n_own]).tolist()
    return [*[()] * n_own, *(built_on[index] or quantities for index in range(n_own, len(names)))]
