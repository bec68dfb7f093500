"""`Assessment`, which `assess` returns.

Pickles hold its fields by name, so a change to them needs a step in `featwalk._migrations`. Its
page and charts are imported only when they are wanted, because matplotlib loads slowly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from featwalk._migrations import upgrade_assessment
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.files import plain, write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The selection or a baseline, by name; or the selection cut or filled to a number of columns.
Subset = str | int

NESTED_CV = "nested_cv"
TEST_SET = "test_set"


class ScoreInterval(NamedTuple):
    """A held-out score, with its 95% confidence interval."""

    mean: float
    low: float
    high: float


ScoreTable = dict[str, dict[Subset, ScoreInterval]]  # By metric, the user's first.


def no_findings(n_columns: int) -> dict[str, Any]:
    """The evidence's part of ``Assessment.columns``, where nothing was measured."""
    no_names = np.empty(n_columns, object)
    no_names.fill(())
    return {
        "status": np.full(n_columns, "dropped"),
        "rank": np.full(n_columns, np.nan),
        "removal_loss": np.full(n_columns, np.nan),
        "removal_margin": np.full(n_columns, np.nan),
        "addition_gain": np.full(n_columns, np.nan),
        "addition_margin": np.full(n_columns, np.nan),
        "barred_by": np.full(n_columns, ""),
        "barred_reason": np.full(n_columns, ""),
        "stand_ins": no_names,
        "redundant_with": np.full(n_columns, ""),
        "likeness": np.full(n_columns, np.nan),
        "twins": no_names.copy(),
        "joint_loss": np.full(n_columns, np.nan),
        "joint_margin": np.full(n_columns, np.nan),
    }


def no_sizes(n_budgets: int = 0) -> dict[str, Any]:
    """``Assessment.sizes``, where nothing was measured."""
    no_intervals = np.empty(n_budgets, object)
    no_intervals.fill((np.nan, np.nan))
    figures = ("score", "low", "high", "difference", "raw_gain")
    return {
        "size": np.zeros(n_budgets, int),
        "cost": np.full(n_budgets, np.nan),
        "columns": np.empty(n_budgets, object),
        **{key: np.full(n_budgets, np.nan) for key in figures},
        "difference_interval": no_intervals,
        "raw_gain_interval": no_intervals.copy(),
    }


def no_new_features() -> dict[str, Any]:
    """``Assessment.new_features``, where none is kept."""
    return {
        **{key: np.empty(0, str) for key in ("name", "formula")},
        "inputs": np.empty(0, object),
        **{key: np.empty(0) for key in ("gain", "margin", "frequency")},
    }


def no_periods() -> dict[str, Any]:
    """``Assessment.periods``, where the folds are not in time order."""
    return {
        "name": np.empty(0, str),
        "period": np.empty(0, int),
        **{key: np.empty(0, str) for key in ("start", "end")},
        **{key: np.empty(0) for key in ("drift", "removal_loss", "removal_margin")},
    }


def no_targets() -> dict[str, Any]:
    """``Assessment.targets``, where there is just one."""
    scores = ("score", "low", "high", "all_features_score", "no_features_score")
    return {
        "name": np.empty(0, str),
        "metric": np.empty(0, str),
        **{key: np.empty(0) for key in scores},
        "is_worse": np.empty(0, bool),
    }


@dataclass(frozen=True, repr=False, eq=False)
class Assessment:
    """The result of `assess`: how well a selection does on held-out rows.

    Higher scores are better, so a loss is negated, as in scikit-learn. In a notebook, an
    assessment displays as its report.

    Attributes
    ----------
    verdict : {"better", "as_good", "keep_everything", "no_signal"}
        How the selection compares with all the columns or, if features are constructed, with the
        raw columns.
    summary : str
        The verdict in a sentence, followed by the warnings.
    warnings : list of dict
        Every reason to doubt the verdict, each with a stable ``"code"`` and a ``"message"``.
    selected : list of str
        The names of the columns that the selector keeps when it is given all the rows.
    support : ndarray of bool of shape (n_columns,)
        The same columns, as a mask.
    method : {"nested_cv", "test_set"}
        How the scores were measured. A large lazy table has a test set, which counts as the one
        fold. ``selected`` is then chosen without it, ``stability`` and each column's ``frequency``
        are NaN, and ``predictions`` is None.
    n_test_rows : int or None
        The number of rows that were scored. None if an earlier release stored the assessment.
    metric : str
        The name of the metric that the scores are in.
    score : float
        The held-out score that ``selected`` can expect: the mean of ``fold_scores``.
    interval : tuple of (float, float)
        A 95% confidence interval for the score on new data.
    difference : float
        ``score`` less ``all_features_score``, so a negative one is a loss. The summary and the
        report give it in the metric as they show it, in which a higher error is worse.
    difference_interval : tuple of (float, float)
        Its 95% confidence interval. Both are scored on the same rows, so this paired interval is
        much narrower than ``interval``.
    tolerance : dict or None
        If the selector has a ``tolerance``: the loss that it ``"allowed"``, and its ``"status"``
        on held-out rows. That is "met" if all of ``difference_interval`` is within it, "unproven"
        if only ``difference`` is, and else "broken".
    current_score : float
        The score of the selector's ``current`` columns, on the same folds. NaN if it has none.
    current_gain : float
        ``score`` less ``current_score``.
    current_gain_interval : tuple of (float, float)
        Its paired 95% confidence interval.
    raw_score : float
        If features are constructed, the score of the raw columns, on the same folds. NaN otherwise,
        and if the evaluation model fails on them.
    raw_gain : float
        ``score`` less ``raw_score``.
    raw_gain_interval : tuple of (float, float)
        Its paired 95% confidence interval.
    last_value_score : float
        If the rows are a time series or a panel, the score of repeating the target's last value
        within each unit. NaN otherwise.
    last_value_gain : float
        ``score`` less ``last_value_score``.
    last_value_gain_interval : tuple of (float, float)
        Its paired 95% confidence interval.
    new_features : dict of arrays
        A row for each constructed feature that is kept, the most important first: its ``name``,
        its ``formula``, the raw columns that are its ``inputs``, and as in ``columns`` its
        ``frequency``. Its ``gain`` and ``margin`` are the ``removal_loss`` and ``removal_margin``.
    all_features_score : float
        The score of all the columns, constructed ones included, on the same folds.
        NaN if the evaluation model fails on them.
    ranking_score : float
        The score of the mutual-information baseline, which keeps as many columns as the selection.
        NaN if the evaluation model fails on them.
    no_features_score : float
        The score of the null model, which uses no columns. NaN if the metric cannot score it.
    included_score : float
        The score of the selector's ``include`` columns alone. NaN if it has none.
    scores : dict
        All of these, also in familiar metrics such as accuracy: ``scores[metric][subset]`` is
        ``(mean, low, high)``. The subsets are "selection", "all", "ranking", "none" and, where they
        apply, "raw", "last", "included" and "current".
    predictions : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        Each row's out-of-fold prediction: a number, a risk, or a probability for
        each class in sorted order. Several targets stand side by side, and a label of two classes
        has only the second's probability. NaN for a row that was not tested.
    targets : dict of arrays
        A row for each of several targets, and none for one: its ``name``, its ``score`` in its own
        ``metric`` from ``low`` to ``high``, its ``all_features_score`` and ``no_features_score``,
        and whether the selection ``is_worse`` for it than all the columns.
    sizes : dict of arrays
        A row for each of several budgets: the names of the ``columns`` to keep, their ``size``
        and ``cost`` (NaN without costs), their held-out ``score`` from ``low`` to ``high``, and
        its ``difference`` from all the columns, with the paired ``difference_interval``. So too
        its ``raw_gain`` and ``raw_gain_interval``. Empty without the evidence.
    periods : dict of arrays
        With folds in time order, a row for each kept column's ``name`` and each ``period``,
        from ``start`` to ``end``: its ``drift`` from the first period as a population stability
        index, and its ``removal_loss`` and ``removal_margin``, which the first period lacks.
    fold_scores : ndarray of shape (n_folds,)
        The score on each fold's test set of that fold's own selection, cut or filled to the size
        and the cost of ``selected``.
    stability : float
        Nogueira's index: 1 if every fold chose the same columns, about 0 if they chose at random.
    columns : dict of arrays
        The evidence, with a row for each column. ``pandas.DataFrame`` takes it.

        - ``name``.
        - ``status``: "kept", "redundant", "related", "noise", "constant", "excluded" or
          "identifier". Without the evidence, "dropped" stands for the second to the fourth.
          An "input" is not kept itself, but a kept feature is computed from it.
        - ``flag``: "leak", "dominant", "identifier", "drifting", "harmful" or "".
        - ``rank``: its place in the order of importance, from 1. The kept columns come first, and
          each budget of ``sizes`` holds the first so many.
        - ``frequency``: the share of the folds that chose it.
        - ``removal_loss``, ``removal_margin``: how much worse the evaluation model does without
          this kept column, and half the width of that estimate's 95% confidence interval. It is
          optimistic if the same rows chose the column, as in folds. NaN where not measured.
        - ``addition_gain``, ``addition_margin``: how much better it does with this dropped column
          added back, and that estimate's margin. On a wide table only the most promising are tried.
        - ``barred_by``, ``barred_reason``: the selector's limit that forbids adding it back, such
          as "max_correlation", and the figures in words. Otherwise "".
        - ``twins``, ``joint_loss``, ``joint_margin``: the kept columns that are highly correlated
          with this one and, unless one is needed on its own, the loss from removing them all.
        - ``stand_ins``: the dropped columns that can take a kept column's place.
        - ``redundant_with``, ``likeness``: the kept column that a redundant one is most
          associated with, and how strongly, from 0 to 1.
    evidence_metric : str
        The metric of the figures in ``columns``. It is ``metric``, unless the assessment was
        stored by an earlier release.
    seed : int
        Pass it to `assess` as ``random_state`` to repeat the run.
    target : str
        The name of ``y``, or "" if it has none. Several names are joined by commas.

    See Also
    --------
    assess : Makes an assessment.

    References
    ----------
    Nogueira, Sechidis and Brown (2018). On the stability of feature selection algorithms. JMLR 18.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featwalk import RankSelector, assess
    >>> X, y = load_iris(return_X_y=True)
    >>> assessment = assess(RankSelector("f-score", k=2), X, y, random_state=0)
    >>> assessment.selected, assessment.stability
    (['x2', 'x3'], 1.0)
    """

    verdict: str
    summary: str
    selected: list[str]
    support: Mask
    metric: str
    score: float
    interval: tuple[float, float]
    all_features_score: float
    ranking_score: float
    no_features_score: float
    fold_scores: Floats
    stability: float
    columns: dict[str, Any]
    seed: int
    target: str
    _details: dict[str, str]  # Of the run, in words: the table, the selector, the folds and so on.
    warnings: list[dict[str, str]] = field(default_factory=list)
    sizes: dict[str, Any] = field(default_factory=no_sizes)
    included_score: float = np.nan
    predictions: Floats | None = None
    targets: dict[str, Any] = field(default_factory=no_targets)
    scores: ScoreTable = field(default_factory=dict)
    evidence_metric: str = ""
    difference: float = np.nan
    difference_interval: tuple[float, float] = (np.nan, np.nan)
    tolerance: dict[str, Any] | None = None
    current_score: float = np.nan
    current_gain: float = np.nan
    current_gain_interval: tuple[float, float] = (np.nan, np.nan)
    periods: dict[str, Any] = field(default_factory=no_periods)
    raw_score: float = np.nan
    raw_gain: float = np.nan
    raw_gain_interval: tuple[float, float] = (np.nan, np.nan)
    last_value_score: float = np.nan
    last_value_gain: float = np.nan
    last_value_gain_interval: tuple[float, float] = (np.nan, np.nan)
    new_features: dict[str, Any] = field(default_factory=no_new_features)
    method: str = NESTED_CV
    n_test_rows: int | None = None
    # The rest serves only the report.
    _chosen: Mask = field(default_factory=lambda: np.empty((0, 0), bool))  # (fold, column)
    _n_other_features: Indices | int = 0  # Kept by each fold, and not among the final columns.
    _size_scores: ScoreTable = field(default_factory=dict)  # Of each budget, and of "selection".
    _evidence_score: float = np.nan  # The baseline of the refits.
    _search_scores: Floats | None = None  # Of each evaluation, or NaN if it was abandoned.
    _search_metric: str = ""
    _review: dict[str, Any] = field(default_factory=dict)  # As in the selector's `Selection`.

    __setstate__ = upgrade_assessment

    def to_dict(self) -> dict[str, Any]:
        """Give every attribute as plain data, which ``json.dumps`` takes.

        Returns
        -------
        fields : dict
            By attribute. Arrays are lists, and NaN is None.
        """
        names = [each.name for each in fields(self) if not each.name.startswith("_")]
        return {name: plain(getattr(self, name)) for name in names}

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        command: str | None = None,
        notes: Sequence[str] = (),
    ) -> str:
        """Make the report: one page that needs no network.

        Parameters
        ----------
        path : str, path or None, default=None
            A file to write the page to as well.
        command : str or None, default=None
            The command line that repeats the run, to show beside its settings.
        notes : list of str, default=()
            Remarks for the foot of the page, such as where the table came from.

        Returns
        -------
        page : str
            The page's HTML.
        """
        from featwalk._report.page import render

        page = render(self, command, notes)
        if path is not None:
            write_atomically(Path(path), page.encode())
        return page

    def plot_scores(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the selection's score beside those of its baselines, with confidence intervals.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            The axes to draw on. None makes new ones.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return self._plot("scores", ax)

    def plot_sizes(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the held-out score against the number of columns, and mark the selection.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            The axes to draw on. None makes new ones.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If the assessment was made with ``evidence=False``.
        """
        return self._plot("sizes", ax)

    def plot_stability(self, ax: "Axes | None" = None) -> "Axes":
        """Draw how many folds chose each column.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            The axes to draw on. None makes new ones.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If the assessment was made on a test set, and so has no folds.
        """
        return self._plot("stability", ax)

    def plot_progress(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the search's own, optimistic scores, in the order of its evaluations.

        Parameters
        ----------
        ax : matplotlib.axes.Axes or None, default=None
            The axes to draw on. None makes new ones.

        Returns
        -------
        ax : matplotlib.axes.Axes
            The axes that were drawn on.

        Raises
        ------
        InputError
            If the selector made no search, as only a `SubsetSelector` does.
        """
        return self._plot("progress", ax)

    def _plot(self, name: str, ax: "Axes | None") -> "Axes":
        from matplotlib import pyplot

        from featwalk._report.charts import CHARTS

        if ax is None:
            _, ax = pyplot.subplots(layout="constrained")
        CHARTS[name](self, ax)
        return ax

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and ids apart from the notebook's.
        frame = 'title="featwalk report" sandbox="allow-scripts"'
        style = "width:100%;height:44rem;border:0"
        return f'<iframe {frame} style="{style}" srcdoc="{escape(self.to_html())}"></iframe>'

    def __repr__(self) -> str:
        return f"<Assessment: {self.summary}>"
