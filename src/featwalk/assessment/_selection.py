"""Run any selector on some of the rows, and choose the model that judges it."""

from typing import Any

from featwalk._data.dataset import Dataset
from featwalk._engine.engine import Progress
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError
from featwalk._utils.estimators import unfitted_copy
from featwalk.selectors._foreign import as_selector
from featwalk.selectors._interface import Selection, SelectorSettings

DEFAULT_JUDGE = "forest"  # For a selector that fits no model of its own.


def settings_of(selector: Any) -> SelectorSettings:
    return as_selector(selector)._settings()


def judge_for(selector: Any, estimator: Any = None) -> Any:
    """The objective that judges: ``estimator``, else the selector's own model, else the default."""
    settings = settings_of(selector)
    for judge in (estimator, settings.estimator, settings.model_objective):
        if judge is not None:
            return judge
    return DEFAULT_JUDGE


def select(
    selector: Any,
    data: Dataset,
    *,
    left_out: Mask | None = None,
    progress: Progress | None = None,
    with_last_check: bool = True,
) -> Selection:
    """Run a fresh copy of the selector, which itself is not changed."""
    if data.target.is_constant():
        raise InputError("The target has one value only in the training rows of a fold.")
    fresh = unfitted_copy(selector)
    if not with_last_check:
        fresh._checks_answer = False
    selection = as_selector(fresh)._select(data, left_out=left_out, progress=progress)
    selection.raise_if_interrupted()
    return selection
