"""`assess`: run a nested cross-validation."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from featwalk._data.table import Table
from featwalk._engine.engine import Progress
from featwalk._engine.journal import Journal
from featwalk._migrations import journal_name
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import FeatwalkWarning, InputError, check_flag, listing
from featwalk._utils.estimators import unfitted_copy
from featwalk._utils.seeding import resolve_seed, seeded
from featwalk.assessment._budgets import Barriers
from featwalk.assessment._checkpoint import Checkpoint
from featwalk.assessment._conclusion import conclude
from featwalk.assessment._evidence import (
    EvidencePlan,
    EvidenceRequest,
    suspect_columns,
)
from featwalk.assessment._fold import (
    ABOUT_THE_RESULT,
    catching_warnings,
    distinct,
    warn_once,
    without_codes,
)
from featwalk.assessment._nested_cv import (
    NestedCV,
    select,
    settings_of,
)
from featwalk.assessment._result import Assessment
from featwalk.assessment._scheduler import FoldScheduler
from featwalk.assessment._setup import Setup, last_step
from featwalk.selectors import SubsetSelector
from featwalk.selectors._base import BaseSelector
from featwalk.selectors._foreign import support_of
from featwalk.selectors._interface import Selection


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
    refit: bool = True,
) -> Assessment:
    """Estimate by nested cross-validation how well a selection does, and explain each column.

    A selector's own score overfits, because the same rows chose the columns. So the selector runs
    once on all the rows, which gives the columns to keep, and again on the training set of each
    fold, which gives a score without leakage on that fold's test set. It is not changed.

    Parameters
    ----------
    selector : selector or list
        Any scikit-learn selector, or a pipeline that ends in one. If the pipeline makes new
        columns, those are the ones that are assessed. Or a plain list of columns, by name, by index
        or as a mask, which every fold then uses as it is.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The table, in any form that the selector takes.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        The target, with nothing missing: class labels, numbers, several columns of either, or a
        structured array of event and time.
    estimator : estimator, objective or None, default=None
        The evaluation model, which is fitted to each subset in order to score it. It may be a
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
        A weight for each row, zero or more, for the evaluation model and for a selector that
        takes weights.
    checkpoint : path or None, default=None
        A folder in which to keep each finished fold, so that the same call resumes where it was
        stopped. It is shared with a featwalk selector, if only one of the two has a folder.
    n_jobs : int or None, default=None
        Workers; -1 uses every core. It is shared with a featwalk selector in the same way. The
        result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the folds, the evaluation model and a selector that has none. None draws one.
    evidence : bool, default=True
        False skips the refits that give a reason for each column.
    keep_identifiers : bool, default=False
        Unless this or the selector's own is True, a column that only names the rows, their groups
        or their time is left out. One that the selector's ``include`` names is never left out.
    fit_params : dict or None, default=None
        Arguments for the ``fit`` of your own model, as `SubsetSelector.fit` takes them. They go
        to the evaluation model and to a featwalk selector's model, where these are not built in.
    refit : bool, default=True
        False takes the selection and the warnings of a selector that is already fitted on this
        ``X`` and ``y``, which saves the run on all the rows. The folds select afresh either way.

    Returns
    -------
    assessment : Assessment
        The verdict, the scores with their confidence intervals, the evidence for each column, and
        the report.

    See Also
    --------
    compare : Set several searches side by side on the same folds.
    select_by_slice : See how the selection changes along ordered rows.

    References
    ----------
    Ambroise and McLachlan (2002). Selection bias in gene extraction on the basis of microarray
    gene-expression data. PNAS 99.

    Bates, Hastie and Tibshirani (2024). Cross-validation: what does it estimate and how well does
    it do it? JASA 119.

    Examples
    --------
    >>> import numpy as np
    >>> from featwalk import SubsetSelector, assess
    >>> X = np.random.default_rng(0).normal(size=(300, 20))
    >>> assessment = assess(SubsetSelector(), X, X[:, 2] * X[:, 7] > 0, random_state=0)
    >>> assessment.verdict, assessment.selected
    ('better', ['x2', 'x7'])
    """
    check_flag("evidence", evidence)
    with catching_warnings() as caught:
        setup = Setup.of(
            selector,
            X,
            y,
            estimator=estimator,
            cv=cv,
            scoring=scoring,
            task=task,
            keep_identifiers=keep_identifiers,
            fit_params=fit_params or {},
            refit=refit,
            groups=groups,
            time=time,
            sample_weight=sample_weight,
        )
    assessment = _run(setup, caught, checkpoint, n_jobs, random_state, evidence)
    name = ", ".join(setup.data.target.names) or str(getattr(y, "name", None) or "")
    return replace(assessment, target=name)


def _run(
    setup: Setup,
    earlier: list[Warning],
    checkpoint: Any,
    n_jobs: Any,
    random_state: Any,
    evidence: bool,
) -> Assessment:
    """Select on all the rows, run the folds, and conclude.

    ``earlier`` holds the warnings that were drawn on the way here.
    """
    selector, data, left_out, fitted = setup.selector, setup.data, setup.left_out, setup.fitted
    estimator, scoring, cv = setup.estimator, setup.scoring, setup.cv
    selection = None if fitted is None else _held_selection(fitted, data.table, left_out)
    progress = selector._verbose_progress() if isinstance(selector, BaseSelector) else None
    settings = settings_of(selector)
    seed = resolve_seed(random_state)
    if settings.drawn_seed is not None:  # Assess the selection that the user already holds.
        selector = unfitted_copy(selector).set_params(random_state=settings.drawn_seed)
    folder = settings.checkpoint if checkpoint is None else checkpoint
    n_jobs = settings.n_jobs if n_jobs is None else n_jobs
    with catching_warnings() as caught, ExitStack() as stack:
        journal = None
        if folder is not None:
            given_seed = None if random_state is None else seed
            identity: tuple[Any, ...] = (
                "assess",
                selector,
                estimator,
                left_out,
                cv,
                scoring,
                given_seed,
            )
            if setup.construction and setup.construction.has_search:
                identity += (setup.construction.steps,)
            journal = stack.enter_context(
                Journal(folder, journal_name(folder, data, identity), seed)
            )
            seed = journal.seed  # A resumed run goes on with the seed that it first drew.
        for_this_run = partial(_copy_for_this_run, seed=seed, n_jobs=n_jobs, checkpoint=folder)
        selector = for_this_run(selector)
        if setup.construction and setup.constructed is None:
            construction = setup.construction.with_searches(for_this_run)
            if fitted is None:
                made = construction.fit(data, np.arange(data.n_rows), progress)
            else:
                made = construction.of_fitted(data, fitted)
            setup = setup.with_columns_of(made)
        nested = NestedCV.of(
            selector,
            setup.data,
            estimator=estimator,
            scoring=scoring,
            cv=cv,
            seed=seed,
            left_out=setup.left_out,
            constructed=setup.constructed,
        )
        nested = replace(nested, last_value=setup.last_value(nested.outer.is_ordered))
        stored = Checkpoint(nested, journal)
        scheduler = stack.enter_context(FoldScheduler(nested, n_jobs, stored, progress))
        selection = (
            nested.made_selection or selection or _select_on_all_rows(nested, stored, progress)
        )
        support = selection.support
        barriers = Barriers(nested)
        plan = EvidencePlan.of(nested, support, barriers) if evidence else None
        request = EvidenceRequest.of(nested, support)
        scheduler.start(plan.extend(request) if plan else request)
        # On a cluster, the folds run meanwhile.
        flagged = suspect_columns(nested, support, plan)
        results = scheduler.results()
    warn_once([*earlier, *caught], stacklevel=3)
    records = getattr(last_step(fitted), "warnings_", [])
    of_fit = without_codes([FeatwalkWarning(**record) for record in records], ABOUT_THE_RESULT)
    warned = [
        each for each in distinct([*of_fit, *earlier, *caught]) if isinstance(each, FeatwalkWarning)
    ]
    return conclude(results, selection, plan, barriers, flagged, warned, setup.label)


def _held_selection(selector: Any, table: Table, left_out: Mask) -> Selection:
    """What a fitted selector chose, for ``refit=False``."""
    try:
        support = support_of(selector, table)
    except NotFittedError:
        raise InputError("refit=False needs a selector that is fitted on X and y.") from None
    names = table.column_names()
    if table.names and not np.array_equal(getattr(selector, "feature_names_in_", names), names):
        raise InputError("refit=False, but the selector was fitted on other columns than X has.")
    if (support & left_out).any():
        raise InputError(
            f"The fitted selector keeps {listing(names[support & left_out].tolist())}, which "
            "assess leaves out as an identifier. Fit it without that, or set keep_identifiers=True."
        )
    return selector._selection() if isinstance(selector, SubsetSelector) else Selection(support)


def _copy_for_this_run(selector: Any, seed: int, **run_parameters: Any) -> Any:
    """A seeded copy, with those of the assessment's parameters that it takes and left unset."""
    selector = seeded(selector, seed)
    for name in settings_of(selector).run_parameters:
        if getattr(selector, name) is None:
            setattr(selector, name, run_parameters[name])
    return selector


def _select_on_all_rows(
    nested: NestedCV, checkpoint: Checkpoint, progress: Progress | None
) -> Selection:
    # A selector's own checkpoint is the better one, since its history comes back from it too.
    resumes_by_itself = settings_of(nested.selector).keeps_journal
    if not resumes_by_itself and (support := checkpoint.final_support()) is not None:
        return Selection(support)
    selection = select(nested.selector, nested.data, left_out=nested.left_out, progress=progress)
    if not resumes_by_itself:
        checkpoint.write_final_support(selection.support)
    return selection
