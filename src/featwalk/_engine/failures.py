"""Keep track of the subsets that could not be scored, find out why, and tell the user."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from featwalk._data.rules import Rules
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.checks import InputError, warn
from featwalk.extend._problem import Problem
from featwalk.extend._trial import Outcome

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


# Subsets to try before a model is declared broken: the smallest, the largest and a few between.
N_PROBES = 6
MAX_FAILED_SHARE = 0.5  # Of the evaluations. Beyond it, the failures chose more than the search.


class Failures:
    """The evaluations of one run on which the model raised, or whose score was NaN."""

    def __init__(self) -> None:
        self.any_succeeded = False
        self.first_columns: Mask | None = None  # Of the first trial that failed.
        self._first_error: Exception | None = None
        self._failed: list[Outcome] = []

    def note_fit(self, columns: Mask, outcome: Outcome) -> None:
        """Call this for every other trial. A failure there cuts an elimination short."""
        if outcome.failure:
            self._note_first(columns, outcome)

    def note(self, columns: Mask, outcome: Outcome) -> None:
        """Call this for every evaluation."""
        if not math.isnan(outcome.score):
            self.any_succeeded = True
        elif not outcome.abandoned:  # A fit that the deadline cut off has not failed.
            self._failed.append(outcome)
            self._note_first(columns, outcome)

    def _note_first(self, columns: Mask, outcome: Outcome) -> None:
        if self.first_columns is None:
            self.first_columns = columns
            self._first_error = outcome.failure

    def raise_if_all_failed(self) -> None:
        """Raise the model's own first error if there is one, since it names the cause best."""
        if self.any_succeeded or not self._failed:
            return
        for outcome in self._failed:
            if outcome.failure:
                outcome.failure.add_note(
                    "The model failed on every subset that was tried. If it needs certain "
                    "columns, pass them as include."
                )
                raise outcome.failure
        raise InputError(
            "No subset could be scored: every score was NaN. The metric may be undefined on some "
            "fold, as AUC is on one without positives. Use fewer folds (cv) or another scoring."
        )

    def raise_if_they_decided(self, problem: Problem, diagnosis: Diagnosis, n_evals: int) -> None:
        """Refuse a selection that the failures made, and name the remedy."""
        first = f"The first failure was {self._first_cause()}"
        if diagnosis.needed or diagnosis.refused:
            message = f"{_about_columns(problem, diagnosis)} {first}"
        elif diagnosis.only_size and problem.rules.min_columns < problem.rules.max_columns:
            message = f"{_about_fixed_size(problem, diagnosis.only_size)} {first}"
        elif len(self._failed) > MAX_FAILED_SHARE * n_evals:
            remedy = (
                _size_remedy(diagnosis) or "If it needs certain columns, pass them as include. "
            )
            message = (
                f"The model failed on {len(self._failed)} of {n_evals} subsets, which leaves too "
                f"few to choose from. {remedy}{first}"
            )
        else:
            return
        raise InputError(message) from self._first_error

    def warn(self, diagnosis: Diagnosis, n_evals: int) -> None:
        """Give one warning for all the failures among the run's ``n_evals`` evaluations."""
        if self._failed:
            warn(
                "failures",
                f"{len(self._failed)} of {n_evals} subsets could not be scored and were passed "
                f"over. {_size_remedy(diagnosis)}The first gave {self._first_cause()}",
            )

    def _first_cause(self) -> str:
        return repr(self._first_error) if self._first_error else "a NaN score"


def _about_columns(problem: Problem, diagnosis: Diagnosis) -> str:
    def listed(units: list[int]) -> list[Any]:
        columns = np.flatnonzero(np.isin(problem.rules.leader, units)).tolist()
        names = problem.data.table.names
        return columns if names is None else [names[index] for index in columns]

    sentences = []
    if needed := listed(diagnosis.needed):
        sentences.append(
            f"The model fails without the columns {needed}. Pass include={needed} to keep them."
        )
    if refused := listed(diagnosis.refused):
        sentences.append(
            f"The model fails with the columns {refused}, so they cannot be scored. Prepare them "
            f"in a pipeline, or pass exclude={refused}."
        )
    return " ".join(sentences)


def _about_fixed_size(problem: Problem, n_columns: int) -> str:
    if n_columns >= problem.rules.columns(problem.candidates).sum():
        return (
            f"The model works only on all {n_columns} columns, so none can be dropped. Let it take "
            "any number of columns, and pass those that it needs as include."
        )
    return (
        f"The model works only on exactly {n_columns} columns. Pass min_features={n_columns} and "
        f"max_features={n_columns}, and any columns that it needs as include."
    )


def _size_remedy(diagnosis: Diagnosis) -> str:
    if diagnosis.min_columns is not None:
        return f"The model needs more columns: pass min_features={diagnosis.min_columns}. "
    if diagnosis.max_columns is not None:
        return f"The model takes fewer columns: pass max_features={diagnosis.max_columns}. "
    return ""


def probe_subsets(problem: Problem) -> list[Mask]:
    """Random allowed subsets, from the smallest size to the largest.

    A search's first subsets are often alike, such as every single column. A model that fails on
    all of those may still work on others.
    """
    rng = np.random.default_rng(0)
    sizes = np.geomspace(problem.min_features, problem.max_features, N_PROBES).round()
    return [problem.top(rng.random(len(problem.candidates)), int(size)) for size in sizes]
