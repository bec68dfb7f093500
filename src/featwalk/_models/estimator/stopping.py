"""Early stopping: tell whether a booster uses it, and hold out training rows for it."""

from typing import Any

import numpy as np

from featwalk._core.arrays import Floats
from featwalk._core.estimators import CATBOOST, LIGHTGBM, XGBOOST, boosting_library
from featwalk._core.folds import Fold

# The share of a fit's rows that decide when it stops. It is a little over scikit-learn's tenth,
# because on a small table a noisy stop would blur the comparison of subsets.
STOPPING_SHARE = 0.15

_PARAMETERS = {
    LIGHTGBM: (
        "early_stopping_round",
        "early_stopping_rounds",
        "early_stopping",
        "n_iter_no_change",
    ),
    XGBOOST: ("early_stopping_rounds",),
    CATBOOST: ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model"),
}


def needs_eval_set(estimator: Any, fit_arguments: dict[str, Any]) -> bool:
    """Whether it is a booster that is set to stop early, and holds out no rows by itself."""
    library = boosting_library(estimator)
    if library is None:
        return False
    settings = {**estimator.get_params(), **fit_arguments}
    if settings.get("eval_fraction"):
        return False
    callbacks = settings.get("callbacks") or ()
    if any("EarlyStopping" in type(callback).__name__ for callback in callbacks):
        return True
    values = [settings.get(name) for name in _PARAMETERS[library]]
    return any(isinstance(value, str) or (value or 0) > 0 for value in values)


def stopping_split(
    y: Any, *, groups: Floats | None, is_stratified: bool, is_ordered: bool, seed: int
) -> Fold:
    """Part a fit's rows as the folds are parted: by time, by group, or at random.

    Every class stays among the training rows, since a booster refuses one that it did not see.
    """
    n_rows = len(y)
    rng = np.random.default_rng(seed)
    labels = np.unique(y, return_inverse=True)[1] if is_stratified else np.zeros(n_rows, int)
    if groups is not None and len(np.unique(groups)) > 1:
        distinct = np.unique(groups)
        order = distinct if is_ordered else rng.permutation(distinct)
        is_held = np.isin(groups, order[-_n_held(len(order)) :])
    elif is_ordered:
        is_held = np.arange(n_rows) >= n_rows - _n_held(n_rows)
    else:
        shuffled = rng.permutation(n_rows)
        by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
        places = (np.arange(_n_held(n_rows)) + 0.5) * n_rows / _n_held(n_rows)
        is_held = np.zeros(n_rows, bool)
        is_held[by_label[places.astype(int)]] = True
    is_held &= np.isin(labels, labels[~is_held])
    return Fold(train=np.flatnonzero(~is_held), test=np.flatnonzero(is_held))


def _n_held(n_items: int) -> int:
    return max(1, round(STOPPING_SHARE * n_items))
