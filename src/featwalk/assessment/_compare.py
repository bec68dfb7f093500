"""``compare``: several searches at equal evaluations, over seeds, judged on unseen rows."""

from collections.abc import Iterable, Mapping
from typing import Any

from featwalk._data.folds import reusable_cv
from featwalk._data.table import read_table
from featwalk._plan import make_plan
from featwalk._report.comparison import Comparison
from featwalk._utils.checks import InputError, check_count
from featwalk._utils.estimators import unfitted_copy
from featwalk._utils.seeding import resolve_seed
from featwalk.assessment._caught_warnings import catching_warnings, warn_once
from featwalk.assessment._method_runs import MethodRuns, comparison_of
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._outer import folds_like, outer_cv
from featwalk.assessment._selection import judge_for
from featwalk.selectors import SubsetSelector
from featwalk.selectors._search_run import resolve_search


def compare(
    searches: Any,
    X: Any,
    y: Any,
    *,
    selector: Any = None,
    max_evals: int | None = 200,
    n_seeds: int = 3,
    cv: Any = 5,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Comparison:
    """Run each search in every fold with every seed, and judge its columns on the fold's test rows.

    All get the same folds, seeds, objective and budget. A search may end before its budget is
    spent, and the guided search also fits advisors, which are not counted. So read ``n_evals`` and
    ``seconds`` beside the score.

    Parameters
    ----------
    searches : list of searches or names, or dict from name to search
        As for a selector's ``search``. The others' leads are measured against the first.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The table. It may hold categories, text, dates and missing values.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        The target, of any kind that `SubsetSelector` takes.
    selector : SubsetSelector or None, default=None
        The settings that all share, such as the objective, ``scoring``, constraints and a
        ``checkpoint``. Its objective's model is the judge too; for a filter, the forest is.
    max_evals : int or None, default=200
        The most subsets that one run may score. None leaves the selector's own limit, if any.
    n_seeds : int, default=3
        How many times each search is run in each fold.
    cv : int, splitter or list of splits, default=5
        The outer folds, as in `assess`.
    groups : array-like of shape (n_rows,) or None, default=None
        Rows that share a value are never on both sides of a fold.
    time : array-like of shape (n_rows,) or None, default=None
        A date or number for each row. Each fold is then tested on later rows than it learns from.
    sample_weight : array-like of shape (n_rows,) or None, default=None
        A weight for each row, zero or more. Rows of weight zero have no effect.
    n_jobs : int or None, default=None
        Workers; -1 uses every core, and None is the selector's. The scores do not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the folds and of the first run. None is the selector's, or else draws one.

    Returns
    -------
    comparison : Comparison
        The scores with their intervals, and the best-so-far curves. Print it, or call ``plot``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featwalk import compare
    >>> X, y = load_wine(return_X_y=True)
    >>> result = compare(["random", "genetic"], X, y, max_evals=30, n_seeds=2, cv=2)
    >>> result.table["n_evals"], result.curves["genetic"].shape
    (array([30., 30.]), (2, 30))
    """
    by_name = _named(searches)
    check_count("n_seeds", n_seeds)
    shared = _shared_selector(selector, max_evals=max_evals, n_jobs=n_jobs)
    seed = resolve_seed(shared.random_state if random_state is None else random_state)
    with catching_warnings() as caught:
        table = read_table(X, shared.categorical_features)
        data = shared._dataset(table, y, groups=groups, time=time, sample_weight=sample_weight)
        cv = reusable_cv(cv)
        if shared.cv is None:
            shared.cv = folds_like(cv, data)
        cv = outer_cv(cv, shared.cv, data)
        plan = make_plan(data, shared._stated(table))
        nested = NestedCV.of(
            shared, plan.data, judge=judge_for(shared), scoring=shared.scoring, cv=cv, seed=seed
        ).without(plan.left_out)
        runs = {
            name: MethodRuns.of(nested, shared.set_params(search=search), n_seeds, shared.n_jobs)
            for name, search in by_name.items()
        }
    warn_once(caught)
    return comparison_of(runs)


def _named(searches: Any) -> dict[str, Any]:
    """Each search is checked now, so that a slip in the last does not waste the others' runs."""
    if isinstance(searches, str) or not isinstance(searches, Iterable):
        raise InputError(f"searches must be a list or a dict, such as [{searches!r}, 'random'].")
    if isinstance(searches, Mapping):
        pairs = [(str(name), search) for name, search in searches.items()]
    else:
        pairs = [(_name_of(search), search) for search in searches]
    if not pairs:
        raise InputError("searches is empty. Name at least one.")
    if len(dict(pairs)) < len(pairs):
        raise InputError("Two of the searches have one name. Pass a dict from name to search.")
    for _, search in pairs:
        resolve_search(search)
    return dict(pairs)


def _name_of(search: Any) -> str:
    """A search with settings is named by them, as "ESMCRFS(threshold=0.9)" is."""
    if isinstance(search, str):
        return search
    is_plain_object = repr(search) == object.__repr__(search)
    return type(search).__name__ if is_plain_object else " ".join(repr(search).split())


def _shared_selector(selector: Any, **overrides: Any) -> SubsetSelector:
    """A copy of the user's selector, or the default one, with those overrides that are not None."""
    if selector is None:
        selector = SubsetSelector()
    if not isinstance(selector, SubsetSelector):
        raise InputError(f"selector must be a SubsetSelector, not {selector!r}.")
    shared: SubsetSelector = unfitted_copy(selector)
    shared.set_params(**{name: value for name, value in overrides.items() if value is not None})
    return shared
