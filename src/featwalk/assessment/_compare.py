"""`compare`: several searches at equal evaluations, under the same nested cross-validation."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from featwalk._data.folds import reusable_cv
from featwalk._data.roles import with_named_columns
from featwalk._data.table import read_table
from featwalk._engine.history import Columns
from featwalk._migrations import upgrade_comparison
from featwalk._plan import make_plan
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import InputError, check_count, counted, printable
from featwalk._utils.estimators import unfitted_copy
from featwalk._utils.formats import share_text, shown_as
from featwalk._utils.seeding import N_SEEDS, resolve_seed
from featwalk.assessment._fold import catching_warnings, warn_once
from featwalk.assessment._fold_results import (
    ALL_COLUMNS,
    NO_COLUMNS,
    SELECTION,
    FoldResults,
    nogueira_stability,
)
from featwalk.assessment._intervals import Estimate
from featwalk.assessment._nested_cv import NestedCV, folds_like, outer_cv, settings_of
from featwalk.assessment._result import ScoreInterval, ScoreTable
from featwalk.assessment._scheduler import FoldScheduler
from featwalk.extend._trial import Status
from featwalk.selectors import SubsetSelector
from featwalk.selectors._base import BaseSelector, log_task
from featwalk.selectors._search_run import resolve_search

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASELINES = {"all columns": ALL_COLUMNS, "no columns": NO_COLUMNS}
# The last columns of the printed table: each one's key in `Comparison.table`, title and format.
MEANS = {
    "size": ("columns", ".1f"),
    "stability": ("stability", ".2f"),
    "n_evals": ("evaluations", ".0f"),
    "seconds": ("seconds", ".2f"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`: several methods, run on the same folds with the same seeds.

    Higher scores are better. ``print`` gives the table as text.

    Attributes
    ----------
    metric : str
        The name of the score.
    table : dict of arrays
        A row for each ``method``. Its held-out ``score`` is a mean over folds and seeds, with a
        95% confidence interval from ``low`` to ``high``. ``lead`` is that score less the first
        method's, from ``lead_low`` to ``lead_high``: paired, and so the better test of a
        difference. ``size``, ``n_evals`` and ``seconds`` are means for one selection.
        ``stability`` is Nogueira's index.
    seed_scores : ndarray of shape (n_methods, n_seeds)
        The held-out score for each seed.
    curves : dict from method to ndarray of shape (n_seeds, n_evals)
        The search's best own score after each evaluation, as a mean over the folds. It is
        optimistic. A run that ended early keeps its last value.
    curve_metric : str
        The name of that score. It is ``metric``, unless the objective is a filter or your own.
    all_features_score, no_features_score : float
        The baselines, on the same test sets.
    seed : int
        Pass it as ``random_state`` to repeat the comparison.
    scores : dict of dicts
        ``scores[metric][method]`` is the held-out ``(mean, low, high)``, in ``metric`` and then in
        familiar ones such as accuracy. "all columns" and "no columns" are among the methods.
    folds : str
        The outer folds in words, such as "5 grouped folds".
    n_features : int
        The number of columns that the methods could choose from.
    """

    metric: str
    table: Columns
    seed_scores: Floats
    curves: dict[str, Floats]
    curve_metric: str
    all_features_score: float
    no_features_score: float
    seed: int
    scores: dict[str, dict[str, ScoreInterval]]
    folds: str
    n_features: int

    __setstate__ = upgrade_comparison

    def plot(self) -> "Figure":
        """Draw the best-so-far curves with their range over the seeds, and the held-out scores.

        Returns
        -------
        figure : matplotlib.figure.Figure
            A new figure, which ``savefig`` writes to a file.
        """
        from featwalk._report.charts import draw_comparison  # matplotlib loads slowly.

        return draw_comparison(self)

    def __repr__(self) -> str:
        rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        n_seeds = counted(self.seed_scores.shape[1], "seed")
        title = f"Held-out scores ({self.folds}, {n_seeds}), with 95% confidence intervals:"
        legend = "Columns, evaluations and seconds are means for one selection."
        return "\n".join([title, *lines, legend])

    def _cells(self) -> list[list[str]]:
        shown = shown_as(self.metric)
        table = self.table
        methods = table["method"].tolist()
        (_, scores), *familiar = self.scores.items()

        def scores_of(name: str) -> list[str]:
            others = [share_text(by_name[name].mean) for _, by_name in familiar]
            return [printable(name), shown.interval_text(*scores[name]), *others]

        header = ["method", shown.name, *(shown_as(metric).name for metric, _ in familiar)]
        header += [f"against {printable(methods[0])}", *(title for title, _ in MEANS.values())]
        rows = [header]
        for row, name in enumerate(methods):
            means = [format(table[key][row], form) for key, (_, form) in MEANS.items()]
            rows.append([*scores_of(name), _lead_text(self, row), *means])
        rows += [[*scores_of(name), *[""] * (1 + len(MEANS))] for name in BASELINES]
        return rows


def _lead_text(comparison: Comparison, row: int) -> str:
    """What the confidence interval of a method's lead over the first one shows."""
    if row == 0:
        return ""
    if comparison.table["lead_low"][row] > 0:
        return "better"
    return "worse" if comparison.table["lead_high"][row] < 0 else "cannot tell"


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
    """Compare several searches by nested cross-validation, at equal numbers of evaluations.

    Each search runs in every fold with every seed, and its columns are scored on the fold's test
    set. All get the same folds, seeds, objective and budget. A search may end before its budget is
    spent, and the guided search also fits models to rank the columns, which are not counted. So
    read ``n_evals`` and ``seconds`` beside the score.

    Parameters
    ----------
    searches : list of searches or names, or dict from name to search
        As for a selector's ``search``. An entry may also be a whole featwalk selector, such as
        ``RankSelector("mrmr")``, which then runs with its own settings and limits. The others'
        leads are measured against the first. One that cannot take the table is skipped with a
        warning.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        The table. It may hold categories, text, dates and missing values.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        The target, of any kind that `SubsetSelector` takes. This, ``groups``, ``time`` and
        ``sample_weight`` may be names of columns of ``X``.
    selector : SubsetSelector or None, default=None
        The settings that all share, such as the objective, ``scoring``, constraints and a
        ``checkpoint``. Its objective is also the evaluation model; for a filter, the forest is.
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
        The scores with their confidence intervals, and the best-so-far curves. Print it, or call
        ``plot``.

    See Also
    --------
    assess : Assess one selector in depth.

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
    rows = with_named_columns(
        X, y, task=shared.task, groups=groups, time=time, sample_weight=sample_weight
    )
    table = read_table(rows.X, shared.categorical_features)
    data = shared._dataset(table, rows.y, **rows.by_row)
    cv = reusable_cv(cv)
    if shared.cv is None:
        shared.cv = folds_like(cv, data)
    cv = outer_cv(cv, shared.cv, data)
    plan = make_plan(data, shared._stated(table))
    log_task(plan.data, shared.task)
    with catching_warnings() as caught:
        nested = NestedCV.of(
            shared, plan.data, scoring=shared.scoring, cv=cv, seed=seed, left_out=plan.left_out
        )
        runs = _run_methods(by_name, shared, nested, n_seeds)
    warn_once(caught)
    return comparison_of(runs)


def _run_methods(
    by_name: dict[str, Any], shared: SubsetSelector, nested: NestedCV, n_seeds: int
) -> dict[str, "MethodRuns"]:
    """Neither a method that cannot take this table nor Ctrl-C costs the others' results."""
    runs: dict[str, MethodRuns] = {}
    refusals: dict[str, InputError] = {}
    for place, (name, method) in enumerate(by_name.items()):
        if progress := shared._verbose_progress():
            progress(Status(name, place / len(by_name)), 0)
        try:
            runs[name] = MethodRuns.of(nested, _selector_of(method, shared), n_seeds, shared.n_jobs)
        except InputError as error:
            refusals[name] = error
        except KeyboardInterrupt as interruption:
            if runs:
                interruption.add_note(str(comparison_of(runs)))
            raise
    if not runs:
        raise next(iter(refusals.values()))
    for name, refusal in refusals.items():
        warnings.warn(f"Skipped {name}: {refusal}", stacklevel=3)
    return runs


def _selector_of(method: Any, shared: SubsetSelector) -> Any:
    if not isinstance(method, BaseSelector):
        return shared.set_params(search=method)
    own = method.get_params(deep=False)
    unset = {name: getattr(shared, name) for name in ("cv", "n_jobs") if own.get(name, 0) is None}
    return unfitted_copy(method).set_params(**unset)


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
    if len(dict(pairs) | BASELINES) < len(pairs) + len(BASELINES):
        raise InputError("Two of the searches have one name. Pass a dict from name to search.")
    for _, search in pairs:
        if not isinstance(search, BaseSelector):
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


@dataclass(frozen=True)
class MethodRuns:
    """One method, run with each seed. The folds and the evaluation model stay, so all runs pair."""

    nested: NestedCV
    by_seed: list[FoldResults]
    fits_model: bool  # Whether its objective is the evaluation model, and so has the same metric.

    @classmethod
    def of(cls, nested: NestedCV, selector: Any, n_seeds: int, n_jobs: Any) -> "MethodRuns":
        by_seed = []
        for offset in range(n_seeds):
            seed = (nested.outer.seed + offset) % N_SEEDS
            seeded = unfitted_copy(selector).set_params(random_state=seed)
            run = replace(nested, selector=seeded, is_comparison=True)
            with FoldScheduler(run, n_jobs) as scheduler:
                scheduler.start()
                by_seed.append(scheduler.results())
        settings = settings_of(selector)
        fits_model = settings.estimator is not None or settings.model_objective is not None
        return cls(nested, by_seed, fits_model)

    @cached_property
    def scores(self) -> ScoreTable:
        """As an assessment's, from the mean over the seeds."""
        return self._mean_over_seeds.score_table()

    @property
    def seed_scores(self) -> Floats:
        return np.array([results.score(SELECTION).mean for results in self.by_seed])

    @cached_property
    def curves(self) -> Floats | None:
        """The best score so far as (seed, evaluation). None if the method does not search."""
        if not self._searches:
            return None
        longest = max(map(len, self._searches))
        padded = [np.pad(curve, (0, longest - len(curve)), mode="edge") for curve in self._searches]
        return np.asarray(np.reshape(padded, (len(self.by_seed), -1, longest)).mean(axis=1))

    def row(self, first: "MethodRuns") -> dict[str, float]:
        """Its row of `Comparison.table`."""
        score = self.scores[self.nested.model.metric_name][SELECTION]
        lead = self._lead(over=first)
        seconds = [fold.selection.seconds for each in self.by_seed for fold in each.folds]
        return {
            "score": score.mean,
            "low": score.low,
            "high": score.high,
            "lead": lead.mean,
            "lead_low": lead.mean - lead.margin(),
            "lead_high": lead.mean + lead.margin(),
            "size": np.mean([each.chosen.sum(axis=1) for each in self.by_seed]).item(),
            "n_evals": np.mean([len(curve) for curve in self._searches] or [0]).item(),
            "seconds": np.mean(seconds).item(),
            "stability": np.mean([nogueira_stability(each.chosen) for each in self.by_seed]).item(),
        }

    @cached_property
    def _searches(self) -> list[Floats]:
        """The best-so-far curve of each seed's search in each fold."""
        curves = [fold.selection.best_so_far for each in self.by_seed for fold in each.folds]
        return [curve for curve in curves if curve is not None and len(curve)]

    @cached_property
    def _mean_over_seeds(self) -> FoldResults:
        """The first seed's results, with those of the selection averaged over all the seeds."""
        folds = []
        for runs in zip(*(results.folds for results in self.by_seed), strict=True):
            first = runs[0]
            scores = {
                metric: np.mean([run.scores[SELECTION][metric] for run in runs], axis=0)
                for metric in first.scores[SELECTION]
            }
            predictions = np.mean([run.predictions[SELECTION] for run in runs], axis=0)
            folds.append(
                replace(
                    first,
                    scores=first.scores | {SELECTION: scores},
                    predictions=first.predictions | {SELECTION: predictions},
                )
            )
        return FoldResults(self.nested, folds)

    def _lead(self, over: "MethodRuns") -> Estimate:
        """Its error is that of the rows, paired by part, and that of the seeds on top."""
        own, other = self._mean_over_seeds, over._mean_over_seeds
        lead = own.paired(own.jackknife_values(SELECTION), other.jackknife_values(SELECTION))
        by_seed = self.seed_scores - over.seed_scores
        if len(by_seed) == 1:
            return lead
        seeds_error = by_seed.std(ddof=1) / math.sqrt(len(by_seed))
        return lead._replace(standard_error=math.hypot(lead.standard_error, seeds_error))


def comparison_of(runs: dict[str, MethodRuns]) -> Comparison:
    """Leads are over the first method. The best score is optimistic, since it is picked."""
    first = next(iter(runs.values()))
    metric = first.nested.model.metric_name
    rows = [each.row(first) for each in runs.values()]
    table = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    # The curves share an axis, so a filter's are left out where any are in the model's metric.
    by_model = {name: each for name, each in runs.items() if each.fits_model}
    curves = {name: each.curves for name, each in (by_model or runs).items()}
    return Comparison(
        metric=metric,
        table={"method": np.array(list(runs)), **table},
        seed_scores=np.array([each.seed_scores for each in runs.values()]),
        curves={name: each for name, each in curves.items() if each is not None},
        curve_metric=metric if by_model else "objective's score",
        all_features_score=first.scores[metric][ALL_COLUMNS].mean,
        no_features_score=first.scores[metric][NO_COLUMNS].mean,
        seed=first.nested.outer.seed,
        scores={
            each_metric: {name: run.scores[each_metric][SELECTION] for name, run in runs.items()}
            | {name: by_subset[subset] for name, subset in BASELINES.items()}
            for each_metric, by_subset in first.scores.items()
            if all(each_metric in run.scores for run in runs.values())
        },
        folds=first.nested.outer.describe(first.nested.data),
        n_features=int(first.nested.usable.sum()),
    )
