"""Find out why the user's model fails on some subsets, by trying a few others."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from featwalk._core.arrays import Indices, Mask
from featwalk._core.rules import Rules

MAX_NAMED_UNITS = 5  # Each takes about log2(columns) + 3 evaluations to find.
N_OTHER_UNITS = 4  # That are tried in a suspect's place, since they may be needed too.

Works = Callable[[Mask], bool]


@dataclass
class Diagnosis:
    """The causes that were found. Units are given by their leaders."""

    needed: list[int] = field(default_factory=list)  # The model fails without each of these.
    refused: list[int] = field(default_factory=list)  # It fails with each of these.
    # The least and the greatest number of columns on which it works, where it showed a limit.
    min_columns: int | None = None
    max_columns: int | None = None

    @property
    def only_size(self) -> int | None:
        """The number of columns, if the model takes no other."""
        return self.min_columns if self.min_columns == self.max_columns else None


def diagnose(works: Works, rules: Rules, working: Mask, failing: Mask) -> Diagnosis:
    """Step from a subset of units that works toward one that fails, and blame the step that does.

    It is the unit's fault if another subset of the size after that step works, and otherwise the
    size's.
    """
    diagnosis = Diagnosis()
    for _ in range(MAX_NAMED_UNITS):
        if works(failing):
            break
        before, unit = _breaking_step(works, working, failing)
        if not _is_to_blame(works, rules, before, unit):
            _note_size_limit(diagnosis, works, rules, before, is_drop=bool(before[unit]))
            break
        (diagnosis.needed if before[unit] else diagnosis.refused).append(unit)
        failing = _flipped(failing, unit)
    return diagnosis


def _breaking_step(works: Works, working: Mask, failing: Mask) -> tuple[Mask, int]:
    """By bisection: a subset that works, and the unit whose adding or dropping makes it fail."""
    steps = np.append(np.flatnonzero(failing & ~working), np.flatnonzero(working & ~failing))
    n_working = 0
    n_failing = len(steps)
    while n_failing - n_working > 1:
        middle = (n_working + n_failing) // 2
        if works(_flipped(working, steps[:middle])):
            n_working = middle
        else:
            n_failing = middle
    return _flipped(working, steps[:n_working]), int(steps[n_working])


def _is_to_blame(works: Works, rules: Rules, before: Mask, unit: int) -> bool:
    """Whether the step would have worked with another unit, or fails with the size made good."""
    is_drop = before[unit]
    inside = np.flatnonzero(before & ~rules.required)
    outside = np.flatnonzero(rules.candidates & ~before)
    alike = inside if is_drop else outside
    opposite = outside if is_drop else inside
    others = alike[alike != unit][-N_OTHER_UNITS:]
    if any(works(_flipped(before, other)) for other in others):
        return True
    swaps = [_flipped(before, np.array([unit, other])) for other in opposite[-N_OTHER_UNITS:]]
    return bool(swaps) and not any(works(swap) for swap in swaps)


def _note_size_limit(
    diagnosis: Diagnosis, works: Works, rules: Rules, at_limit: Mask, is_drop: bool
) -> None:
    """Set the limit that the step has met, and the other one too if it lies at the same size."""
    n_columns = int(rules.columns(at_limit).sum())
    opposite = rules.candidates & ~at_limit if is_drop else at_limit & ~rules.required
    is_only_size = not any(
        works(_flipped(at_limit, other)) for other in np.flatnonzero(opposite)[-N_OTHER_UNITS:]
    )
    if is_drop or is_only_size:
        diagnosis.min_columns = n_columns
    if not is_drop or is_only_size:
        diagnosis.max_columns = n_columns


def _flipped(subset: Mask, units: int | Indices) -> Mask:
    flipped = subset.copy()
    flipped[units] ^= True
    return flipped
