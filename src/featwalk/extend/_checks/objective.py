"""``check_objective``."""

import math
import pickle
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np
from joblib import wrap_non_picklable_objects

from featwalk._data.dataset import Dataset
from featwalk._utils.arrays import Floats
from featwalk._utils.deadline import Deadline
from featwalk.extend._checks import (
    FIRST_PAIR,
    N_COLUMNS,
    SECOND_PAIR,
    accepted_task,
    dataset_of,
    explained,
    planted_table,
    require,
    require_unchanged,
    resolved,
)
from featwalk.extend._problem import Scale
from featwalk.extend._protocols import Filter, Objective, Scorer, ScoringConfig
from featwalk.extend._trial import Outcome, Trial
from featwalk.objectives._resolve import resolve_objective

# The first two are compared with each other. The others are the least and the most.
SUBSETS = [FIRST_PAIR, SECOND_PAIR, [0], list(range(N_COLUMNS))]
ROUNDING = 1e-9  # The share of the scale by which a score may pass the perfect one.

SEED_REMEDY = (
    "Seed every draw from config.seed and trial.replicate alone, and change nothing in score: "
    "the cache, checkpoints and workers all rely on that."
)
WHAT_A_SCORER_HAS = {
    "score": "a method score(self, trial, deadline) that returns an Outcome",
    "scale": "scale = Scale(null, perfect), the scores of no columns and of a perfect model",
    "is_noisy": "is_noisy, which is True only if effort or replicate change the score",
    "releases_gil": "releases_gil, which is True to run in threads and False for processes",
}


def check_objective(objective: Any) -> None:
    """Run an objective on small tables, and check that it keeps to the `Objective` protocol.

    Its scores must be finite, within its scale, and higher for better. A trial must get the same
    score whatever was scored before it, and in a worker process too. The data and the subset must
    be left alone.

    Parameters
    ----------
    objective : objective, estimator or str
        An instance, or the name of a built-in one. It is not changed.

    Returns
    -------
    None

    Raises
    ------
    AssertionError
        At the first fault. The message says how to mend it.

    Examples
    --------
    >>> from featwalk.extend import check_objective
    >>> check_objective("linear")
    """
    remedy = "An objective has a method prepare(self, data, config), which returns its scorer."
    own = resolved(resolve_objective, objective, remedy)
    with explained("When it was copied", "Open files and locks in prepare, not in __init__."):
        own = deepcopy(own)
    with explained("On a table of plain numbers"):
        task = accepted_task(lambda data: _scores(_scorer(own, data)))
        X, y = planted_table(FIRST_PAIR, task)
        data = dataset_of(X, y)
        scorer = _scorer(own, data)
        scores = _scores(scorer)
        require_unchanged(data, X, y)
        _check_repeats(scorer, scores)
        require(
            np.array_equal(_scores(_scorer(own, dataset_of(X, y))), scores),
            f"Prepared again with the same data and seed, it gave other scores. {SEED_REMEDY}",
        )
        swapped = _scores(_scorer(own, dataset_of(*planted_table(SECOND_PAIR, task))))
    require(
        scores[0] >= scores[1] or swapped[1] >= swapped[0],
        "It scored noise above the columns that make the target. Higher must be better: negate "
        "a loss.",
    )


def _scorer(objective: Objective, data: Dataset) -> Scorer:
    scorer = objective.prepare(data, ScoringConfig.of(data, None, None, seed=0))
    require(scorer is not None, "prepare returned None. Return the scorer, which may be self.")
    for name, meaning in WHAT_A_SCORER_HAS.items():
        require(hasattr(scorer, name), f"The scorer that prepare returns needs {meaning}.")
    scale = scorer.scale
    require(
        isinstance(scale, Scale) and -math.inf < scale.null < scale.perfect < math.inf,
        f"scale must be Scale(null, perfect), both finite and null the lower, not {scale!r}. "
        "Higher is better, so a loss has a negative null and a perfect score of 0.",
    )
    return scorer


def _scores(scorer: Scorer, subsets: list[list[int]] = SUBSETS, **settings: Any) -> Floats:
    return np.array([_score(scorer, columns, settings) for columns in subsets])


def _score(scorer: Scorer, columns: list[int], settings: dict[str, Any]) -> float:
    subset = np.isin(np.arange(N_COLUMNS), columns)
    outcome = scorer.score(Trial(subset, **settings), Deadline())
    require(
        isinstance(outcome, Outcome),
        f"score must return Outcome(score), not a bare {type(outcome).__name__}.",
    )
    if outcome.failure:
        raise outcome.failure
    require(
        np.flatnonzero(subset).tolist() == columns,
        "score changed trial.subset, which belongs to the search. Work on a copy.",
    )
    require(
        isinstance(outcome.score, Real) and math.isfinite(outcome.score),
        f"The score of the columns {columns} must be one finite number, not {outcome.score!r}. "
        "NaN is for a subset that cannot be scored.",
    )
    require(
        scorer.scale.loss(outcome.score) >= -ROUNDING,
        f"The score {outcome.score:g} is above scale.perfect, {scorer.scale.perfect:g}. Set "
        "perfect to the best score possible, or the size penalty will be misjudged.",
    )
    return float(outcome.score)


def _check_repeats(scorer: Scorer, scores: Floats) -> None:
    """The cache, the checkpoint and the workers all take a trial to have one score."""
    require(
        np.array_equal(_scores(scorer, SUBSETS[::-1])[::-1], scores),
        f"The same trial got another score the second time. {SEED_REMEDY}",
    )
    if not scorer.is_noisy:
        require(
            np.array_equal(_scores(scorer, effort=0.5, replicate=1), scores),
            "is_noisy is False, but effort or replicate changed the score. Set it to True, or "
            "searches will never get to use them.",
        )
    if not isinstance(scorer, Filter):
        remedy = "Workers are sent a pickled copy: keep no lock, file or generator in the scorer."
        with explained("When its scorer was pickled", remedy):
            # As joblib sends it, which takes a lambda or a class of a notebook too.
            sent = pickle.dumps(wrap_non_picklable_objects(scorer, keep_wrapper=False))
            from_copy = _scores(pickle.loads(sent))
        require(np.array_equal(from_copy, scores), f"A pickled copy gave other scores. {remedy}")
