"""``assess``."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

from featwalk._assessment.conclusion import conclude
from featwalk._assessment.evidence import Inquiry
from featwalk._assessment.nested import Study, run_folds
from featwalk._assessment.selection import (
    catching_warnings,
    check_selector,
    is_ours,
    own_model,
    select,
    warn_once,
)
from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError, check_count, check_flag, listing
from featwalk._core.dataset import Dataset, make_dataset
from featwalk._core.folds import reusable_cv
from featwalk._core.seeding import resolve_seed, seeded
from featwalk._core.table import read_table
from featwalk._engine.engine import Progress
from featwalk._engine.identity import identify
from featwalk._engine.journal import Journal, from_text, to_text
from featwalk._engine.workers import Workers
from featwalk._report.assessment import Assessment
from featwalk._selectors import SubsetSelector
from featwalk._stats.identifiers import find_identifiers
from featwalk._stats.neighbours import neighbours_are_near_copies, rows_are_repeated
from featwalk.objectives import Forest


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
) -> Assessment:
    """Say how well a selection does on rows that it never saw, and why each column is in or out.

    The selector is run on all the rows, and again on the training rows of each fold. It is not
    changed.

    Parameters
    ----------
    selector : any scikit-learn selector, or a pipeline that ends in one
    X, y, groups, sample_weight
        As in `SubsetSelector.fit`.
    estimator : estimator or None, default=None
        The judge. None is the selector's own model if it has one, else the built-in forest.
    cv : int, splitter or list of splits, default=5
        A number gives shuffled, stratified folds, or whole groups. For rows in time order pass
        ``TimeSeriesSplit()``; a number means that too if it is the selector's own ``cv``.
    scoring : str, scorer or None, default=None
        None is the selector's own if it has one, else negative squared loss.
    task, checkpoint, n_jobs, random_state
        As in `SubsetSelector`. They also go to a selector that has none of its own.
    evidence : bool, default=True
        False skips the refits that give a reason for each column.
    keep_identifiers : bool, default=False
        Otherwise a column that only names or counts the rows is left out, with a warning, unless
        the selector's ``include`` names it.

    Returns
    -------
    An object with ``verdict``, ``summary``, ``score``, ``interval``, ``all_features_score``,
    ``stability``, ``columns``, ``to_html()`` and more; see its own help.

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
    if (
        estimator is not None
        and not hasattr(estimator, "fit")
        and not isinstance(estimator, Forest)
    ):
        raise InputError(f"estimator must be a scikit-learn model, not {estimator!r}.")
    named = selector.categorical_features if is_ours(selector) else None
    model = own_model(selector) if estimator is None else estimator
    task = selector.task if task == "auto" and is_ours(selector) else task
    scoring = getattr(selector, "scoring", None) if scoring is None else scoring
    extras = {"scoring": scoring, "groups": groups, "sample_weight": sample_weight}
    data = make_dataset(read_table(X, named), y, task=task, estimator=model, **extras)
    left_out, inner = _left_out(selector, data, keep_identifiers), getattr(selector, "cv", None)
    if isinstance(cv, Integral) and isinstance(inner, TimeSeriesSplit):
        check_count("cv", cv, 2)
        cv = TimeSeriesSplit(cv, gap=inner.gap)
    how = {"scoring": scoring, "checkpoint": checkpoint, "n_jobs": n_jobs, "evidence": evidence}
    with catching_warnings() as caught:
        found = assess_dataset(
            selector, data, model, left_out, reusable_cv(cv), random_state, **how
        )
    warn_once(caught)
    return replace(found, target=str(getattr(y, "name", None) or ""))


def assess_dataset(
    selector: Any,
    data: Dataset,
    model: Any,
    left_out: Mask,
    cv: Any,
    random_state: Any,
    *,
    scoring: Any,
    checkpoint: Any,
    n_jobs: Any,
    evidence: bool = True,
    is_fitted: bool = False,
    progress: Progress | None = None,
) -> Assessment:
    """``is_fitted`` says that the selector has just been run on these very rows."""
    seed, fitted = resolve_seed(random_state), selector
    if is_ours(selector) and selector.random_state is None and hasattr(selector, "seed_"):
        selector = clone(selector).set_params(random_state=selector.seed_)
    checkpoint = getattr(selector, "checkpoint", None) if checkpoint is None else checkpoint
    n_jobs = selector.n_jobs if n_jobs is None and is_ours(selector) else n_jobs
    with ExitStack() as stack:
        journal = None
        if checkpoint is not None:
            given = None if random_state is None else seed
            settings = "assess", selector, model, left_out, cv, scoring, given
            journal = stack.enter_context(Journal(checkpoint, identify(data, settings), seed))
            seed = journal.seed
        selector = _for_this_run(selector, seed, n_jobs, checkpoint)
        study = _study(selector, data, model, scoring, cv, seed, left_out)
        if is_fitted:
            support = fitted.support_
        else:
            support, fitted = _select_on_all_rows(study, journal)
        inquiry = Inquiry.of(study, support) if evidence else None
        if inquiry:
            study = replace(study, refits=inquiry.refits(int(study.usable.sum())))
        if Workers(n_jobs).on_cluster and type(selector) is SubsetSelector:
            # The folder is on this machine, so on a cluster only whole folds are kept.
            study = replace(study, selector=clone(selector).set_params(checkpoint=None))
        folds = run_folds(study, n_jobs, journal, progress)
    return conclude(study, folds, support, fitted, inquiry)


def _left_out(selector: Any, data: Dataset, keep_identifiers: bool) -> Mask:
    left_out = find_identifiers(data.table) & (not keep_identifiers)
    if type(selector) is SubsetSelector:
        left_out &= selector._constraints().unmentioned(data.table)
    if left_out.all():
        raise InputError("Every column looks like an identifier. Pass keep_identifiers=True.")
    if left_out.any():
        names = data.table.column_names()[left_out].tolist()
        warnings.warn(
            f"Left out {listing(names)}, which only names or counts "
            "the rows. Pass keep_identifiers=True to keep it.",
            stacklevel=3,
        )
    return left_out


def _for_this_run(selector: Any, seed: int, n_jobs: Any, checkpoint: Any) -> Any:
    selector = seeded(selector, seed)
    for name, value in (("n_jobs", n_jobs), ("checkpoint", checkpoint)):
        if is_ours(selector) and getattr(selector, name, False) is None:
            setattr(selector, name, value)
    return selector


def _study(
    selector: Any, data: Dataset, model: Any, scoring: Any, cv: Any, seed: int, left_out: Mask
) -> Study:
    usable, own = ~left_out, getattr(selector, "objective", None)
    if type(selector) is SubsetSelector:
        usable &= ~selector._constraints().forced(data.table)[1]
    objective = model if model is not None else own if isinstance(own, Forest) else "forest"
    study = Study.of(selector, data, objective, scoring, cv, seed)
    if study.outer.are_shuffled and neighbours_are_near_copies(data):
        warnings.warn(
            "Neighbouring rows are near copies, as in a time series, so shuffled folds flatter the "
            "assessment. Pass a splitter such as TimeSeriesSplit as cv, or --time or --groups.",
            stacklevel=2,
        )
    if study.outer.are_shuffled and rows_are_repeated(data):
        warnings.warn(
            "Many rows are exact copies, as after a join or oversampling, so shuffled folds "
            "flatter the assessment. Drop the copies, or keep them together with groups.",
            stacklevel=2,
        )
    return replace(study, left_out=left_out, usable=usable)


def _select_on_all_rows(study: Study, journal: Journal | None) -> tuple[Mask, Any]:
    """A SubsetSelector has a journal of its own, from which its history comes back too."""
    journal = None if type(study.selector) is SubsetSelector else journal
    if journal and (entry := journal.recall("all rows")):
        return np.isin(np.arange(len(study.left_out)), from_text(entry["support"])), None
    support, fitted = select(study.selector, study.data, study.left_out)
    if journal:
        journal.write("all rows", {"support": to_text(np.flatnonzero(support))})
    return support, fitted
