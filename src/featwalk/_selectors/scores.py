"""``score_subsets``."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from featwalk._core.arrays import Floats
from featwalk._core.protocols import ScoringConfig
from featwalk._core.seeding import resolve_seed
from featwalk._core.table import read_table
from featwalk._core.trial import Trial
from featwalk._engine.workers import Workers
from featwalk._selectors.preparing import dataset_for, prepare_scorer


def score_subsets(
    X: Any,
    y: Any,
    subsets: Iterable[Any],
    *,
    objective: Any = "forest",
    scoring: Any = None,
    cv: Any = None,
    task: str = "auto",
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Floats:
    """Score each subset on the same folds or bootstrap samples; higher is better.

    A subset is a boolean mask, or a list of column indices or names. An empty one scores the
    model that knows no columns. The other parameters are those of `SubsetSelector`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featwalk import score_subsets
    >>> X, y = load_iris(return_X_y=True)
    >>> sepals, petals = score_subsets(X, y, [[0, 1], [2, 3]], scoring="accuracy", random_state=0)
    >>> bool(petals > 0.9 > sepals)
    True
    """
    table = read_table(X)
    data = dataset_for(
        objective, table, y, scoring, task, groups=groups, sample_weight=sample_weight
    )
    trials = [Trial(table.mask(each, f"subsets[{i}]")) for i, each in enumerate(subsets)]
    config = ScoringConfig.of(data, scoring, cv, resolve_seed(random_state))
    scorer = prepare_scorer(objective, data, config)
    with Workers(n_jobs) as workers:
        outcomes = workers.score_all(scorer, trials)
    for outcome in outcomes:
        if outcome.failure:
            raise outcome.failure
    return np.array([outcome.score for outcome in outcomes])
