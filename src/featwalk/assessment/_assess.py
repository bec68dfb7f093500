"""`assess`: set up a nested cross-validation, run it, and gather its results."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from featwalk._data.dataset import Dataset, make_dataset
from featwalk._data.folds import is_count, reusable_cv, shuffles
from featwalk._data.table import Table, read_table
from featwalk._engine.engine import Progress
from featwalk._engine.identity import provenance
from featwalk._engine.journal import Journal
from featwalk._migrations import journal_name
from featwalk._plan import Stated, make_plan, with_row_order
from featwalk._plan.identifiers import find_identifiers
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import FeatwalkWarning, InputError, check_flag, listing, warn
from featwalk._utils.estimators import unfitted_copy
from featwalk._utils.seeding import resolve_seed, seeded
from featwalk.assessment._budgets import Barriers, Ladder
from featwalk.assessment._checkpoint import Checkpoint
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
from featwalk.assessment._fold_results import (
    ALL_COLUMNS,
    CURRENT,
    INCLUDED,
    NO_COLUMNS,
    RANKING,
    SELECTION,
    UNCHANGED,
    FoldResults,
    nogueira_stability,
)
from featwalk.assessment._intervals import RANK_CORRELATION
from featwalk.assessment._nested_cv import (
    Construction,
    NestedCV,
    find_construction,
    folds_like,
    outer_cv,
    select,
    settings_of,
)
from featwalk.assessment._periods import TimeLabel, evidence_by_period, time_label
from featwalk.assessment._result import Assessment, no_findings, no_periods, no_sizes
from featwalk.assessment._scheduler import FoldScheduler
from featwalk.assessment._summary import (
    summarise,
    warnings_of_columns,
    warnings_of_scores,
    warnings_of_tolerance,
)
from featwalk.assessment._verdict import (
    Signals,
    ToleranceCheck,
    decide,
    scores_by_target,
    signal_strength,
)
from featwalk.objectives._scorer import ModelObjective
from featwalk.selectors import SubsetSelector
from featwalk.selectors._base import BaseSelector, check_fit_params
from featwalk.selectors._fixed import FixedColumns
from featwalk.selectors._foreign import as_selector, check_selector, support_of
from featwalk.selectors._interface import Selection
from featwalk.selectors._leakage import DOMINANT, LEAK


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
    check_flag("refit", refit)
    if _is_list(selector):
        selector, refit = FixedColumns(list(selector)), True
    else:
        check_selector(selector)
    check_flag("keep_identifiers", keep_identifiers)
    is_model = hasattr(estimator, "fit") or isinstance(estimator, ModelObjective)
    if estimator is not None and not is_model:
        raise InputError(f"estimator must be a scikit-learn model, not {estimator!r}.")
    fitted = None if refit else selector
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
        left_out = plan.left_out
        construction = None
        if found := find_construction(selector, data, left_out):
            if not refit:
                raise InputError("refit=False cannot take a pipeline that makes new columns.")
            construction, data = found
            # A rolling mean changes slowly, even where the column that it is made of does not.
            data = with_row_order(data, np.ones(data.table.n_columns, bool), stated.cv)
            selector = selector[-1]
            scoring = last_step.scoring if scoring is None else scoring
            left_out = np.zeros(data.table.n_columns, bool)
    assessment = _run(
        selector,
        data,
        estimator=estimator,
        cv=cv,
        scoring=scoring,
        checkpoint=checkpoint,
        n_jobs=n_jobs,
        random_state=random_state,
        evidence=evidence,
        left_out=left_out,
        construction=construction,
        fitted=fitted,
        earlier=caught,
        label=time_label(X, time, plan.time_column, data.n_given_rows),
    )
    name = ", ".join(data.target.names) or str(getattr(y, "name", None) or "")
    return replace(assessment, target=name)


def _run(
    selector: Any,
    data: Dataset,
    *,
    estimator: Any,
    cv: Any,
    scoring: Any,
    checkpoint: Any,
    n_jobs: Any,
    random_state: Any,
    evidence: bool,
    left_out: Mask,
    construction: Construction | None,
    fitted: Any,
    earlier: list[Warning],
    label: TimeLabel,
) -> Assessment:
    """Select on all the rows, run the folds, and conclude.

    ``fitted`` is the user's selector if its selection is to be taken as it is, and else None.
    ``earlier`` holds the warnings that were drawn on the way here.
    """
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
            identity = ("assess", selector, estimator, left_out, cv, scoring, given_seed)
            journal = stack.enter_context(
                Journal(folder, journal_name(folder, data, identity), seed)
            )
            seed = journal.seed  # A resumed run goes on with the seed that it first drew.
        selector = _copy_for_this_run(selector, seed, n_jobs=n_jobs, checkpoint=folder)
        nested = NestedCV.of(
            selector,
            data,
            estimator=estimator,
            scoring=scoring,
            cv=cv,
            seed=seed,
            left_out=left_out,
        )
        nested = replace(nested, construction=construction)
        stored = Checkpoint(nested, journal)
        scheduler = stack.enter_context(FoldScheduler(nested, n_jobs, stored, progress))
        selection = selection or _select_on_all_rows(nested, stored, progress)
        support = selection.support
        plan = EvidencePlan.of(nested, support) if evidence else None
        request = EvidenceRequest.of(nested, support)
        scheduler.start(plan.extend(request) if plan else request)
        # On a cluster, the folds run meanwhile.
        flagged = suspect_columns(nested, support, plan)
        results = scheduler.results()
    warn_once([*earlier, *caught], stacklevel=3)
    records = getattr(_last_step(fitted), "warnings_", [])
    of_fit = without_codes([FeatwalkWarning(**record) for record in records], ABOUT_THE_RESULT)
    warned = [
        each for each in distinct([*of_fit, *earlier, *caught]) if isinstance(each, FeatwalkWarning)
    ]
    return _conclude(results, selection, plan, flagged, warned, label)


def _warn_if_folds_leak(cv: Any, stated: Stated, data: Dataset) -> None:
    """The user's outer folds win, even where the selector itself splits the rows otherwise."""
    is_tied = data.has_found_groups or (data.is_ordered and shuffles(cv))
    if is_tied and not is_count(cv) and not stated.has_folds:
        warn(
            "leaky_folds",
            "The folds of cv may put related rows in both the training and the test set, and that "
            "leakage would inflate the score. Set cv to a number of folds, so that related rows "
            "stay together as they do in the selector.",
        )


def _is_list(selector: Any) -> bool:
    """A pipeline can be iterated too, and a pandas series has a ``transform``."""
    return np.iterable(selector) and not (
        isinstance(selector, str | dict) or hasattr(selector, "fit")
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


def _conclude(
    results: FoldResults,
    selection: Selection,
    plan: EvidencePlan | None,
    flagged: dict[str, list[int]],
    warned: list[FeatwalkWarning],
    label: TimeLabel,
) -> Assessment:
    """Turn the folds' results into the verdict, the evidence and the warnings."""
    nested, support, search = results.nested, selection.support, selection.search
    metric = nested.model.metric_name
    names = nested.data.table.column_names()
    table = results.score_table()
    signals = Signals(signal_strength(results, SELECTION), signal_strength(results, ALL_COLUMNS))
    tolerance = ToleranceCheck.of(results, selection)
    verdict = decide(results, support, signals, tolerance, has_heavy_tail=RANK_CORRELATION in table)
    # Without a signal any column can only harm, so none is named.
    harmful = plan.harmful(results) if plan and verdict != "no_signal" else []
    flagged = {**flagged, "harmful": harmful}
    targets = scores_by_target(results)
    warned = [
        *warnings_of_columns(names.tolist(), flagged),
        *warned,
        *warnings_of_scores(results, support, verdict, signals, targets),
        *warnings_of_tolerance(tolerance),
    ]
    if selection.is_unfinished or any(fold.selection.ran_out_of_time for fold in results.folds):
        message = "The search was unfinished when it had to stop. A longer run may do better."
        warned.append(FeatwalkWarning(message, "unfinished"))
    budgets = [budget.size for budget in plan.ladder.budgets] if plan else []
    size_scores = results.score_table([*budgets, SELECTION]) if plan else {}
    difference, gain = (results.difference(SELECTION, over) for over in (ALL_COLUMNS, CURRENT))
    stability = nogueira_stability(results.chosen[:, nested.usable])
    scores = table[metric]
    return Assessment(
        verdict=verdict,
        summary=summarise(verdict, results, support, tolerance, warned),
        warnings=[{"code": warning.code, "message": str(warning)} for warning in warned],
        selected=names[support].tolist(),
        support=support,
        metric=metric,
        score=scores[SELECTION].mean,
        interval=(scores[SELECTION].low, scores[SELECTION].high),
        difference=difference.mean,
        difference_interval=(difference.low, difference.high),
        tolerance=tolerance._asdict() if tolerance else None,
        current_score=results.score(CURRENT).mean,
        current_gain=gain.mean,
        current_gain_interval=(gain.low, gain.high),
        all_features_score=scores[ALL_COLUMNS].mean,
        ranking_score=scores[RANKING].mean,
        no_features_score=scores[NO_COLUMNS].mean,
        included_score=results.score(INCLUDED).mean,
        scores=table,
        fold_scores=np.array([each.mean() for each in results.jackknife_values(SELECTION)]),
        predictions=_predictions(results),
        stability=np.nan if isinstance(nested.selector, FixedColumns) else stability,
        columns=_columns(results, support, plan, flagged),
        evidence_metric=metric,
        sizes=_sizes(results, plan.ladder) if plan else no_sizes(),
        periods=evidence_by_period(results, plan.removals, label) if plan else no_periods(),
        targets=targets,
        seed=nested.outer.seed,
        target="",
        _details=_details(nested, selection),
        _review=selection.review,
        _chosen=results.chosen,
        _size_scores=size_scores,
        _evidence_score=results.estimate(results.refit_values(UNCHANGED)).mean,
        _search_scores=_search_scores(search.history.table()) if search else None,
        _search_metric=search.metric if search else "",
    )


def _sizes(results: FoldResults, ladder: Ladder) -> dict[str, Any]:
    sizes = no_sizes(len(ladder.budgets))
    sizes["columns"] = ladder.names(results.nested.data.table.column_names())
    for row, (size, cost) in enumerate(ladder.budgets):
        sizes["size"][row] = size
        sizes["cost"][row] = cost if results.nested.prices else np.nan
        sizes["score"][row], sizes["low"][row], sizes["high"][row] = results.interval(size)
        difference = results.difference(size)
        sizes["difference"][row] = difference.mean
        sizes["difference_interval"][row] = (difference.low, difference.high)
    return sizes


def _columns(
    results: FoldResults, support: Mask, plan: EvidencePlan | None, flagged: dict[str, list[int]]
) -> dict[str, Any]:
    nested = results.nested
    table = nested.data.table
    names = table.column_names()
    findings = no_findings(len(names))
    if plan:
        findings = plan.findings(results, names.tolist(), {*flagged[LEAK], *flagged[DOMINANT]})
    barred = Barriers(nested).beside(support)
    by_column = [barred.get(column) for column in range(len(names))]
    findings["barred_by"] = np.array([each.limit if each else "" for each in by_column])
    findings["barred_reason"] = np.array([each.text if each else "" for each in by_column])
    is_constant = np.array([digest is None for digest in table.digests])
    findings["status"] = np.select(  # The first that applies.
        [support, nested.left_out, ~nested.usable, is_constant],
        ["kept", "identifier", "excluded", "constant"],
        default=findings["status"],
    )
    masks = {flag: np.isin(np.arange(len(names)), columns) for flag, columns in flagged.items()}
    masks = {LEAK: masks[LEAK], "identifier": find_identifiers(table), **masks}
    flags = np.select(list(masks.values()), list(masks), default="")
    return {"name": names, "frequency": results.chosen.mean(axis=0), "flag": flags, **findings}


def _predictions(results: FoldResults) -> Floats:
    """For each of the user's rows, the mean over the folds that tested it."""
    data = results.nested.data
    sums = np.zeros((data.n_given_rows, data.target.n_outputs))
    n_tests = np.zeros((data.n_given_rows, 1))
    for rows, values in results.predictions(SELECTION).values():
        sums[data.given_rows[rows]] += values
        n_tests[data.given_rows[rows]] += 1
    means = sums / np.where(n_tests, n_tests, np.nan)
    return data.target.for_users(means)


def _search_scores(history: dict[str, Any]) -> Floats:
    return np.where(history["abandoned"], np.nan, history["score"])


def _details(nested: NestedCV, selection: Selection) -> dict[str, str]:
    """The run's settings, in words."""
    data = nested.data
    selector = unfitted_copy(nested.selector)
    if settings_of(selector).keeps_journal:
        selector.checkpoint = None  # A path of one machine means nothing to the page's reader.
    with config_context(print_changed_only=True):
        settings = {
            "table": f"{data.n_rows:,} rows, {data.table.n_columns:,} columns, {data.task}",
            "selector": " ".join(repr(selector).split()),
            "evaluation model": nested.model.describe(),
            "folds": nested.outer.describe(data),
            "scoring": nested.model.metric_name,
            "random_state": str(nested.outer.seed),
        }
        if isinstance(selector, FixedColumns):
            settings["selector"] = "a fixed list of columns"
        if nested.construction:
            settings["feature construction"] = " ".join(repr(nested.construction.steps).split())
    if search := selection.search:
        settings["search"] = f"{search.n_evals:,} subsets scored; {search.stop_reason}"
    return settings | provenance(data)
