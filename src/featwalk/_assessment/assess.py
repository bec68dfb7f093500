"""``assess``: read and check its arguments. `procedure` does the work."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import Pipeline

from featwalk._assessment.caught_warnings import catching_warnings, warn_once
from featwalk._assessment.construction import find_construction
from featwalk._assessment.procedure import assess_dataset
from featwalk._assessment.selection import settings_of
from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError, check_count, check_flag, listing
from featwalk._core.dataset import make_dataset
from featwalk._core.doubts import warn
from featwalk._core.folds import reusable_cv
from featwalk._core.table import Table, read_table
from featwalk._report.assessment import Assessment
from featwalk._selectors.fitting import check_fit_params
from featwalk._selectors.foreign import as_selector, check_selector
from featwalk._stats.identifiers import find_identifiers
from featwalk.objectives._scorer import ModelObjective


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
        The outer folds. A number gives shuffled, stratified folds, or whole groups. For rows in
        time order pass ``TimeSeriesSplit()``; a number means that too if it is the selector's own
        ``cv``.
    scoring : str, scorer or None, default=None
        The metric. None is the selector's own if it has one, else negative squared loss.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" is the task of a featwalk selector that sets one. Otherwise it is inferred as in
        `SubsetSelector`, once, on all the rows.
    groups : array-like of shape (n_rows,) or None, default=None
        Rows that share a value are never on both sides of a fold. A selector that takes
        ``groups`` is given them too.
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
        Unless this is True, a column that only names or counts the rows is left out, with a
        warning. One that the selector's ``include`` names is never left out.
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
    last_step = settings_of(selector[-1]) if isinstance(selector, Pipeline) else settings
    if estimator is None:
        estimator = settings.estimator
    if scoring is None:
        scoring = settings.scoring
    check_fit_params(fit_params or {}, estimator, settings.estimator)
    with catching_warnings() as caught:
        table = read_table(X, settings.categorical_features)
        data = make_dataset(
            table,
            y,
            task=last_step.task if task == "auto" else task,
            estimator=estimator,
            scoring=scoring,
            groups=groups,
            sample_weight=sample_weight,
        )
        data = data.with_fit_params(fit_params or {}, table)
        left_out = None if keep_identifiers else _identifiers_to_leave_out(selector, data.table)
        construction = None
        if found := find_construction(selector, data, left_out):
            construction, data = found
            selector = selector[-1]
            settings = last_step
            scoring = settings.scoring if scoring is None else scoring
            left_out = None
    with catching_warnings() as later:
        assessment = assess_dataset(
            selector,
            data,
            estimator=estimator,
            cv=outer_cv(cv, selectors_cv=settings.cv),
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


def outer_cv(cv: Any, selectors_cv: Any) -> Any:
    """A selector that keeps to the order of time is assessed in that order too."""
    if isinstance(cv, Integral) and isinstance(selectors_cv, TimeSeriesSplit):
        check_count("cv", cv, 2)
        return TimeSeriesSplit(cv, gap=selectors_cv.gap)
    return reusable_cv(cv)


def _identifiers_to_leave_out(selector: Any, table: Table) -> Mask:
    left_out = find_identifiers(table) & ~as_selector(selector)._named_columns(table)
    if left_out.all():
        raise InputError("Every column looks like an identifier. Pass keep_identifiers=True.")
    if left_out.any():
        names = table.column_names()[left_out].tolist()
        warn(
            "identifier",
            f"Left out {listing(names)}, which only names or counts "
            "the rows. Pass keep_identifiers=True to keep it.",
        )
    return left_out
