"""``assess``: read and check its arguments. `procedure` does the work."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from featwalk._data.dataset import Dataset, make_dataset
from featwalk._data.folds import is_count, reusable_cv, shuffles
from featwalk._data.table import Table, read_table
from featwalk._plan import Stated, make_plan, with_row_order
from featwalk._report.assessment import Assessment
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError, check_flag, warn
from featwalk._utils.estimators import unfitted_copy
from featwalk.assessment._caught_warnings import catching_warnings, warn_once
from featwalk.assessment._construction import find_construction
from featwalk.assessment._outer import folds_like, outer_cv
from featwalk.assessment._procedure import assess_dataset
from featwalk.assessment._selection import settings_of
from featwalk.objectives._scorer import ModelObjective
from featwalk.selectors._base import BaseSelector, check_fit_params
from featwalk.selectors._foreign import as_selector, check_selector


def assess(
    selector: Any,
    X: Any,
    y: Any,
    *,
    estimator: Any = None,
    cv: Any = 5,
    scoring: Any = None,
    task: str = "auto",
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    checkpoint: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    evidence: bool = True,
    keep_identifiers: bool = False,
    fit_params: dict[str, Any] | None = None,
) -> Assessment:
    """Say how well a selection does on rows that it never saw, and why each column is in or out.

    The selector is run on all the rows, and again on the training rows of each fold. It is not
    changed.

    Parameters
    ----------
    selector : selector
        Any scikit-learn selector, or a pipeline that ends in one. If the pipeline makes new
        columns, those are the ones that are assessed.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The table, in any form that the selector takes.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        The target, with nothing missing: class labels, numbers, several columns of either, or a
        structured array of event and time.
    estimator : estimator, objective or None, default=None
        The judge: the model that is fitted to each subset in order to score it. It may be a
        built-in one, such as ``Forest(300)``. None is the selector's own model if it has one,
        else the built-in forest.
    cv : int, splitter or list of splits, default=5
        The outer folds. A number splits the rows in the selector's own manner: as its ``cv`` does,
        or by groups and time order, or else shuffled and stratified. Folds that do not
        shuffle also set the manner of a featwalk selector that has no ``cv`` and is not yet
        fitted.
    scoring : str, scorer or None, default=None
        The metric. None is the selector's own if it has one, else as in `SubsetSelector`.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" is the task of a featwalk selector that sets one. Otherwise it is inferred as in
        `SubsetSelector`, once, on all the rows.
    groups : array-like of shape (n_rows,) or None, default=None
        Rows that share a value are never on both sides of a fold. A selector that takes
        ``groups`` is given them too.
    time : array-like of shape (n_rows,) or None, default=None
        A date or number for each row. Each fold is then tested on later rows than it learns from.
        With neither ``groups`` nor ``time``, both are sought in the table.
    sample_weight : array-like of shape (n_rows,) or None, default=None
        A weight for each row, zero or more, for the judge and for a selector that takes weights.
    checkpoint : path or None, default=None
        A folder in which to keep each finished fold, so that the same call resumes where it was
        stopped. It is shared with a featwalk selector, if only one of the two has a folder.
    n_jobs : int or None, default=None
        Workers; -1 uses every core. It is shared with a featwalk selector in the same way. The
        result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the folds and the judge, and of a selector that has none. None draws one.
    evidence : bool, default=True
        False skips the refits that give a reason for each column.
    keep_identifiers : bool, default=False
        Unless this or the selector's own is True, a column that only names the rows, their groups
        or their time is left out. One that the selector's ``include`` names is never left out.
    fit_params : dict or None, default=None
        Arguments for the ``fit`` of your own model, as `SubsetSelector.fit` takes them. They go
        to the judge and to a featwalk selector's model, where these are not built in.

    Returns
    -------
    assessment : Assessment
        The verdict, the scores with their interval, the evidence for each column, and the report.

    Examples
    --------
    >>> import numpy as np
    >>> from featwalk import SubsetSelector, assess
    >>> X = np.random.default_rng(0).normal(size=(300, 20))
    >>> assessment = assess(SubsetSelector(), X, X[:, 2] * X[:, 7] > 0, random_state=0)
    >>> assessment.verdict, assessment.selected
    ('better', ['x2', 'x7'])
    """
    check_selector(selector)
    check_flag("evidence", evidence)
    check_flag("keep_identifiers", keep_identifiers)
    is_model = hasattr(estimator, "fit") or isinstance(estimator, ModelObjective)
    if estimator is not None and not is_model:
        raise InputError(f"estimator must be a scikit-learn model, not {estimator!r}.")
    settings = settings_of(selector)
    last_step = settings_of(_last_step(selector))
    if estimator is None:
        estimator = settings.estimator
    if scoring is None:
        scoring = settings.scoring
    check_fit_params(fit_params or {}, estimator, settings.estimator, scoring=scoring)
    with catching_warnings() as caught:
        table = read_table(X, settings.categorical_features)
        data = make_dataset(
            table,
            y,
            task=last_step.task if task == "auto" else task,
            estimator=estimator,
            scoring=scoring,
            groups=groups,
            time=time,
            sample_weight=sample_weight,
        )
        data = data.with_fit_params(fit_params or {}, table)
        cv = reusable_cv(cv)
        selector = _adjusted(selector, cv, data, keep_identifiers)
        stated = _stated(selector, data.table, keep_identifiers)
        cv = outer_cv(cv, stated.cv, data)
        plan = make_plan(data, stated)
        data = plan.data
        _warn_if_folds_leak(cv, stated, data)
        left_out: Mask | None = plan.left_out
        construction = None
        if found := find_construction(selector, data, left_out):
            construction, data = found
            # A rolling mean changes slowly, even where the column that it is made of does not.
            data = with_row_order(data, np.ones(data.table.n_columns, bool), stated.cv)
            selector = selector[-1]
            scoring = last_step.scoring if scoring is None else scoring
            left_out = None
    with catching_warnings() as later:
        assessment = assess_dataset(
            selector,
            data,
            estimator=estimator,
            cv=cv,
            scoring=scoring,
            checkpoint=checkpoint,
            n_jobs=n_jobs,
            random_state=random_state,
            left_out=left_out,
            evidence=evidence,
            construction=construction,
            earlier=caught,
        )
    warn_once([*caught, *later])
    name = ", ".join(data.target.names) or str(getattr(y, "name", None) or "")
    return replace(assessment, target=name)


def _warn_if_folds_leak(cv: Any, stated: Stated, data: Dataset) -> None:
    """The user's outer folds win, even where the selector itself splits the rows otherwise."""
    is_tied = data.has_found_groups or (data.is_ordered and shuffles(cv))
    if is_tied and not is_count(cv) and not stated.has_folds:
        warn(
            "leaky_folds",
            "The selector keeps related rows together, but the assessment uses the folds of cv, "
            "which may part them and so flatter the score. Give cv a number to have both agree.",
        )


def _last_step(selector: Any) -> Any:
    return selector[-1] if isinstance(selector, Pipeline) else selector


def _adjusted(selector: Any, cv: Any, data: Dataset, keep_identifiers: bool) -> Any:
    """The selector or, if it is ours and is to follow these settings, a copy that has them."""
    last_step = _last_step(selector)
    if not isinstance(last_step, BaseSelector):
        return selector
    changes: dict[str, Any] = {"keep_identifiers": True} if keep_identifiers else {}
    # A fitted selector holds a selection, and that is the one to assess.
    has_no_cv = last_step.get_params(deep=False).get("cv", "no parameter") is None
    if has_no_cv and not hasattr(last_step, "support_") and (inner_cv := folds_like(cv, data)):
        changes["cv"] = inner_cv
    if not changes:
        return selector
    if (seed := settings_of(last_step).drawn_seed) is not None:
        changes["random_state"] = seed
    selector = unfitted_copy(selector)
    vars(_last_step(selector)).update(changes)
    return selector


def _stated(selector: Any, table: Table, keep_identifiers: bool) -> Stated:
    last_step = settings_of(_last_step(selector))
    return replace(
        as_selector(selector)._stated(table),
        cv=last_step.cv,
        keep_identifiers=keep_identifiers or last_step.keep_identifiers,
    )
