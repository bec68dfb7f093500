"""`assess`: run a nested cross-validation or, on a large table, score a test set."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from featwalk._data.lazy import is_lazy
from featwalk._data.roles import order_names
from featwalk._engine.engine import Progress
from featwalk._engine.journal import Journal
from featwalk._migrations import journal_name
from featwalk._utils.checks import FeatwalkWarning, check_flag
from featwalk._utils.seeding import resolve_seed
from featwalk.assessment._arguments import Arguments, last_step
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
from featwalk.assessment._setup import Setup
from featwalk.assessment._test_set import read_lazy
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

    A large lazy table needs no folds. The selector runs once, without a fifth of the rows, and the
    columns that it keeps are scored on a sample of that test set.

    Parameters
    ----------
    selector : selector, FeatureSearch or list
        Any scikit-learn selector, a `featwalk.construction.FeatureSearch`, or a pipeline that ends
        in either. If it constructs features, every fold constructs its own, and the verdict
        compares them with the raw columns. Or a plain list of columns, by name, by index or as a
        mask, which every fold then uses as it is.
    X : array-like, sparse matrix, data frame or lazy table of shape (n_rows, n_columns)
        The table, in any form that the selector takes.
    y : array-like of shape (n_rows,) or (n_rows, n_targets), str or list of str
        The target, with nothing missing: class labels, numbers, several columns of either, or a
        structured array of event and time. This, ``groups``, ``time`` and ``sample_weight`` may be
        names of columns of ``X``. With a lazy table they must be.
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
    groups : array-like of shape (n_rows,), str or None, default=None
        Rows that share a value are never on both sides of a fold. A selector that takes
        ``groups`` is given them too.
    time : array-like of shape (n_rows,), str or None, default=None
        A date or number for each row. Each fold is then tested on later rows than it learns from.
        With neither ``groups`` nor ``time``, both are sought in the table.
    sample_weight : array-like of shape (n_rows,), str or None, default=None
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
        A large lazy table needs True, unless the fit left a test set unread.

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
    arguments = Arguments.of(
        selector,
        estimator=estimator,
        cv=cv,
        scoring=scoring,
        task=task,
        checkpoint=checkpoint,
        n_jobs=n_jobs,
        random_state=random_state,
        keep_identifiers=keep_identifiers,
        fit_params=fit_params or {},
        refit=refit,
    )
    by_row = {"groups": groups, "time": time, "sample_weight": sample_weight}
    with catching_warnings() as caught:
        if is_lazy(X):
            arguments, rows, split = read_lazy(arguments, X, y, **by_row)
        else:
            rows, split = arguments.rows(X, y, **by_row), None
        setup = Setup.of(arguments, rows, split, order_names(by_row))
    # The weights that undo a sample's oversampling matter to the scores, and not to a selector.
    idle_codes = ("weights_unused",) if split and sample_weight is None else ()
    assessment = _run(setup, caught, evidence, idle_codes)
    name = y if isinstance(y, str) else getattr(y, "name", None)
    return replace(assessment, target=", ".join(setup.data.target.names) or str(name or ""))


def _run(
    setup: Setup, earlier: list[Warning], evidence: bool, idle_codes: tuple[str, ...]
) -> Assessment:
    """Select on all the rows, run the folds, and conclude.

    ``earlier`` holds the warnings that were drawn on the way here.
    """
    arguments = setup.arguments
    progress, folder = arguments.progress(), arguments.checkpoint
    seed = resolve_seed(arguments.random_state)
    with catching_warnings() as caught, ExitStack() as stack:
        journal = None
        if folder is not None and not setup.split:
            identity = setup.identity(None if arguments.random_state is None else seed)
            journal = Journal(folder, journal_name(folder, setup.data, identity), seed)
            seed = stack.enter_context(journal).seed  # A resumed run keeps the seed that it drew.
        nested = setup.nested_cv(seed, progress)
        stored = Checkpoint(nested, journal)
        scheduler = stack.enter_context(FoldScheduler(nested, arguments.n_jobs, stored, progress))
        selection = nested.made_selection or setup.held_selection()
        selection = selection or _select_on_all_rows(nested, stored, progress)
        support = selection.support
        barriers = Barriers(nested)
        plan = EvidencePlan.of(nested, support, barriers) if evidence else None
        request = EvidenceRequest.of(nested, support)
        scheduler.start(plan.extend(request) if plan else request)
        # On a cluster, the folds run meanwhile.
        flagged = suspect_columns(nested, support, plan)
        results = scheduler.results()
    drawn = without_codes([*earlier, *caught], idle_codes)
    warn_once(drawn, stacklevel=3)
    records = getattr(last_step(arguments.fitted), "warnings_", [])
    of_fit = without_codes([FeatwalkWarning(**record) for record in records], ABOUT_THE_RESULT)
    warned = [each for each in distinct([*of_fit, *drawn]) if isinstance(each, FeatwalkWarning)]
    return conclude(results, selection, plan, barriers, flagged, warned, setup.label)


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
