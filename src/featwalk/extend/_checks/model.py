"""``check_model``."""

from typing import Any

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets.base import CLASSIFICATION
from featwalk.extend._checks import (
    FIRST_PAIR,
    N_COLUMNS,
    N_ROWS,
    accepted_task,
    dataset_of,
    explained,
    planted_table,
    require,
    resolved,
)
from featwalk.extend._checks.objective import check_objective
from featwalk.extend._model import NO_ROWS, Fit, FitRequest, Model
from featwalk.extend._protocols import ScoringConfig
from featwalk.objectives._resolve import resolve_objective
from featwalk.objectives._scorer import ModelObjective

FOLD = Fold(*np.split(np.arange(N_ROWS), [2 * N_ROWS // 3]))
SUBSET = np.arange(N_COLUMNS) < N_COLUMNS // 2  # The columns of the signal, and some of noise.


def check_model(model: Any) -> None:
    """Fit a model to small tables, and check that it keeps to the `Model` interface.

    Its predictions must be finite, and for classes be probabilities. They must not depend on the
    target of the test rows, which would be leakage. Any importances must favour the columns that
    make the target. It must cope with no columns and with no test rows, and then pass
    `check_objective`.

    Parameters
    ----------
    model : Model or str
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
    >>> from featwalk.extend import check_model
    >>> check_model("linear")
    """
    remedy = "A model is a subclass of featwalk.extend.Model."
    objective = resolved(resolve_objective, model, remedy)
    require(isinstance(objective, ModelObjective), f"{model!r} fits no model. {remedy}")

    def prepared(data: Dataset) -> Model:
        scorer: Any = objective.prepare(data, ScoringConfig.of(data, None, None, seed=0))
        own: Model = scorer.model
        return own

    with explained("On a table of plain numbers"):
        task = accepted_task(lambda data: _fit(prepared(data), FitRequest(SUBSET, FOLD)))
        X, y = planted_table(FIRST_PAIR, task)
        own = prepared(dataset_of(X, y))
        fit = _fit(own, FitRequest(SUBSET, FOLD, with_importances=True))
        _check_predictions(fit, task)
        _check_importances(fit)
        y[FOLD.test] = y[FOLD.test[::-1]]
        other = _fit(prepared(dataset_of(X, y)), FitRequest(SUBSET, FOLD, with_importances=True))
    with explained("With no columns", "Return Fit.of(data, request.fold), which is a constant."):
        _check_predictions(_fit(own, FitRequest(np.zeros_like(SUBSET), FOLD)), task)
    remedy = "It is then asked only for importances: pass None as the predictions."
    with explained("With no test rows", remedy):
        all_rows = Fold(np.arange(N_ROWS), NO_ROWS)
        _check_importances(_fit(own, FitRequest(SUBSET, all_rows, with_importances=True)))
    check_objective(model)  # First, so that a model which never repeats itself is told so.
    require(
        np.allclose(fit.test.values(), other.test.values()),
        "Its predictions changed with the target of the test rows, which is leakage. Learn from "
        "request.fold.train alone, in prepare too.",
    )


def _fit(model: Model, request: FitRequest) -> Fit:
    fit = model.fit(request)
    require(
        isinstance(fit, Fit),
        "fit must return Fit.of(data, request.fold, predictions, importances), not a "
        f"{type(fit).__name__}.",
    )
    return fit


def _check_predictions(fit: Fit, task: str) -> None:
    values = fit.test.values()
    require(np.isfinite(values).all(), "Every prediction must be finite.")
    require(
        task != CLASSIFICATION or ((values >= 0).all() and np.allclose(values.sum(axis=1), 1)),
        "For classes, each row's predictions must be probabilities: none below 0, and their sum 1.",
    )


def _check_importances(fit: Fit) -> None:
    if fit.importances is None:
        return
    require(
        fit.importances.shape == (SUBSET.sum(),) and np.isfinite(fit.importances).all(),
        f"The importances must be a finite number for each of the subset's {SUBSET.sum()} columns, "
        f"but have the shape {fit.importances.shape}, or are not finite.",
    )
    require(
        fit.importances[FIRST_PAIR].min() >= np.delete(fit.importances, FIRST_PAIR).mean(),
        "It found noise more important than the columns that make the target. Higher must be more "
        "important: take the absolute value of a coefficient.",
    )
