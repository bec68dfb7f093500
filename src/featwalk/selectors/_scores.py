"""``score_subsets``."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from featwalk._data.dataset import make_dataset
from featwalk._data.roles import with_named_columns
from featwalk._data.table import read_table
from featwalk._engine.workers import Workers
from featwalk._plan import Stated, make_plan
from featwalk._utils.arrays import Floats
from featwalk._utils.seeding import resolve_seed
from featwalk.extend._protocols import ScoringConfig
from featwalk.extend._trial import Trial
from featwalk.objectives._resolve import resolve_objective
from featwalk.selectors._search_run import rows_to_score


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
    time: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Floats:
    """Score each subset on the same folds or bootstrap samples; higher is better.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The table. It may hold categories, text, dates and missing values.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        The target, with nothing missing: class labels, numbers, several columns of either, or a
        structured array of event and time.
    subsets : iterable of masks, or of lists of indices or names
        The subsets to score. An empty one scores the null model, which knows no columns.
    objective : str, objective or estimator, default="forest"
        What scores a subset, as in `SubsetSelector`.
    scoring : str, scorer or None, default=None
        The metric, as in scikit-learn. None is minus the log loss after recalibration for classes,
        and for numbers minus the MSE or your model's own loss.
    cv : int, splitter, list of splits or None, default=None
        The folds, as in `SubsetSelector`.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" asks the estimator, then ``scoring``. Failing those, text, booleans, categories or
        at most 20 distinct whole numbers mean classification, unless those look like grades.
    groups : array-like of shape (n_rows,) or None, default=None
        Rows that share a value are never on both sides of a fold.
    time : array-like of shape (n_rows,) or None, default=None
        A date or number for each row. Each fold is then tested on later rows than it learns from.
    sample_weight : array-like of shape (n_rows,) or None, default=None
        A weight for each row, zero or more. Rows of weight zero have no effect.
    n_jobs : int or None, default=None
        Workers; -1 uses every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the folds and the models. None draws one.

    Returns
    -------
    scores : ndarray of shape (n_subsets,)
        The score of each subset. It is optimistic for a subset that was chosen on these rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featwalk import score_subsets
    >>> X, y = load_iris(return_X_y=True)
    >>> sepals, petals = score_subsets(X, y, [[0, 1], [2, 3]], scoring="accuracy", random_state=0)
    >>> bool(petals > 0.9 > sepals)
    True
    """
    by_row = {"groups": groups, "time": time, "sample_weight": sample_weight}
    X, y, groups, time, sample_weight = with_named_columns(X, y, task=task, **by_row)
    table = read_table(X)
    resolved = resolve_objective(objective)
    data = make_dataset(
        table,
        y,
        task=task,
        estimator=getattr(resolved, "estimator", None),
        scoring=scoring,
        groups=groups,
        time=time,
        sample_weight=sample_weight,
    )
    trials = [Trial(table.mask(each, f"subsets[{i}]")) for i, each in enumerate(subsets)]
    data = rows_to_score(make_plan(data, Stated.of_cv(data, cv, offers_all=True)).data, objective)
    scorer = resolved.prepare(data, ScoringConfig.of(data, scoring, cv, resolve_seed(random_state)))
    with Workers(n_jobs) as workers:
        outcomes = workers.score_all(scorer, trials)
    for outcome in outcomes:
        if outcome.failure:
            raise outcome.failure
    return np.array([outcome.score for outcome in outcomes])
