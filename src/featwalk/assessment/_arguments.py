"""The arguments of `assess`, checked before any row is read, with the selector's own filled in."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline

from featwalk._data.folds import reusable_cv
from featwalk._data.roles import Rows, order_names, with_named_columns
from featwalk._engine.engine import Progress
from featwalk._utils.checks import InputError, check_flag
from featwalk._utils.estimators import unfitted_copy
from featwalk._utils.seeding import seeded
from featwalk.assessment._construction import is_feature_search
from featwalk.assessment._nested_cv import evaluation_objective, settings_of
from featwalk.construction import CandidateFeatures
from featwalk.objectives._scorer import ModelObjective
from featwalk.selectors._base import BaseSelector, check_fit_params
from featwalk.selectors._fixed import FixedColumns
from featwalk.selectors._foreign import check_selector
from featwalk.selectors._interface import Selector, SelectorSettings


@dataclass(frozen=True)
class Arguments:
    """All but the rows. The fields are the parameters of the same names."""

    selector: Any
    estimator: Any
    cv: Any
    scoring: Any
    task: str
    checkpoint: Any
    n_jobs: Any
    random_state: Any
    keep_identifiers: bool
    fit_params: dict[str, Any]
    fitted: Any  # The user's selector if its selection is to be taken as it is, and else None.
    was_fitted: bool  # If so it holds a selection, and that is the one to assess.

    @classmethod
    def of(
        cls,
        selector: Any,
        *,
        estimator: Any,
        cv: Any,
        scoring: Any,
        task: str,
        checkpoint: Any,
        n_jobs: Any,
        random_state: Any,
        keep_identifiers: bool,
        fit_params: dict[str, Any],
        refit: bool,
    ) -> Self:
        check_flag("refit", refit)
        if _is_list(selector):
            selector, refit = FixedColumns(list(selector)), True
        else:
            check_selector(selector)
        check_flag("keep_identifiers", keep_identifiers)
        is_model = hasattr(estimator, "fit") or isinstance(estimator, ModelObjective)
        if estimator is not None and not is_model:
            raise InputError(f"estimator must be a scikit-learn model, not {estimator!r}.")
        settings, deciding = settings_of(selector), _deciding_step(selector)
        if any(map(is_feature_search, steps_of(selector))):
            settings, estimator = settings_of(deciding), evaluation_objective(deciding, estimator)
        estimator = settings.estimator if estimator is None else estimator
        scoring = settings.scoring if scoring is None else scoring
        check_fit_params(fit_params, estimator, settings.estimator, scoring=scoring)
        changes: dict[str, Any] = {"keep_identifiers": True} if keep_identifiers else {}
        if (seed := settings_of(last_step(selector)).drawn_seed) is not None:
            changes["random_state"] = seed
        return cls(
            selector=with_settings(selector, **changes),
            estimator=estimator,
            cv=reusable_cv(cv),
            scoring=scoring,
            task=settings_of(deciding).task if task == "auto" else task,
            checkpoint=settings.checkpoint if checkpoint is None else checkpoint,
            n_jobs=settings.n_jobs if n_jobs is None else n_jobs,
            random_state=random_state,
            keep_identifiers=keep_identifiers,
            fit_params=fit_params,
            fitted=None if refit else selector,
            was_fitted=hasattr(last_step(selector), "support_"),
        )

    @property
    def settings(self) -> SelectorSettings:
        """Those of the selector, or of the pipeline's step that decides them."""
        return settings_of(_deciding_step(self.selector))

    @property
    def reader(self) -> Any:
        """What says how the table's columns are to be read: a first search, or the selector."""
        first = steps_of(self.selector)[0]
        return first if is_feature_search(first) else self.selector

    def rows(self, X: Any, y: Any, **by_row: Any) -> Rows:
        """With names replaced by their columns, which leave X unless a construction needs them."""
        first = steps_of(self.selector)[0]
        needed = order_names(by_row) if is_feature_search(first) else []
        if isinstance(first, CandidateFeatures):
            needed = [name for name in order_names(by_row) if name in (first.unit, first.time)]
        return with_named_columns(X, y, task=self.task, staying=needed, **by_row)

    def progress(self) -> Progress | None:
        step = _deciding_step(self.selector)
        step = step._selector() if is_feature_search(step) else step
        return step._verbose_progress() if isinstance(step, BaseSelector) else None

    def for_this_run(self, selector: Any, seed: int) -> Any:
        """A seeded copy, with those of the assessment's parameters that it takes and left unset."""
        selector = seeded(selector, seed)
        for name in settings_of(selector).run_parameters:
            if getattr(selector, name) is None:
                setattr(selector, name, getattr(self, name))
        return selector


def steps_of(selector: Any) -> list[Any]:
    return [step for _, step in selector.steps] if isinstance(selector, Pipeline) else [selector]


def last_step(selector: Any) -> Any:
    return steps_of(selector)[-1]


def is_ours(step: Any) -> bool:
    return isinstance(step, BaseSelector) or is_feature_search(step)


def with_settings(selector: Any, **changes: Any) -> Any:
    """The selector or, if its last step is ours and is to change, a copy with these settings."""
    if not (changes and is_ours(last_step(selector))):
        return selector
    selector = unfitted_copy(selector)
    vars(last_step(selector)).update(changes)
    return selector


def _deciding_step(selector: Any) -> Any:
    """The step whose settings count: the last, unless that has none and a search comes before."""
    last = last_step(selector)
    if isinstance(last, Selector) or settings_of(last).estimator is not None:
        return last
    return next(filter(is_feature_search, reversed(steps_of(selector))), last)


def _is_list(selector: Any) -> bool:
    """A pipeline can be iterated too, and a pandas series has a ``transform``."""
    return np.iterable(selector) and not (
        isinstance(selector, str | dict) or hasattr(selector, "fit")
    )
