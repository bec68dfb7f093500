"""What ``assess`` returns: an assessment's data, with methods that draw and write it.

The charts and the page are imported only when they are wanted, because matplotlib loads slowly.
"""

from dataclasses import dataclass, fields
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featwalk._report import data
from featwalk._report.data import AssessmentData
from featwalk._utils.files import plain, write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Pickles of the first release look for these three classes here, under these names.
Details = data.Details
Figure = data.ScoreInterval
SizeCurve = data.SizeCurve


@dataclass(frozen=True, repr=False, eq=False)
class Assessment(AssessmentData):
    """How a selection does on rows that it never saw, as `assess` returns it.

    Scores are higher for better. In a notebook it shows itself as the report.

    Attributes
    ----------
    verdict : {"better", "as_good", "keep_everything", "no_signal"}
        How the selection compares with all the columns.
    summary : str
        The verdict in a sentence, followed by the warnings.
    warnings : list of dict
        Every reason to doubt the verdict, each with a stable ``"code"`` and a ``"message"``.
    selected : list of str
        The names of the columns that the selector keeps when it is given all the rows.
    support : ndarray of bool of shape (n_columns,)
        The same columns, as a mask.
    metric : str
        The name of the metric that the scores are in.
    score : float
        The selection's score on unseen rows: the mean of ``fold_scores``.
    interval : tuple of (float, float)
        A 95% interval for the score on fresh rows.
    all_features_score : float
        The score of all the columns on the same folds. NaN if the judge fails on them.
    ranking_score : float
        The score of as many columns as the selection kept, ranked by mutual information. NaN if
        the judge fails on them.
    no_features_score : float
        The score of the null model, which knows no columns. NaN if the metric cannot score it.
    included_score : float
        The score of the selector's ``include`` columns alone. NaN if it has none.
    predictions : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        Each row's prediction from the fold that tested it: a number, a risk, or a probability for
        each class in sorted order. Several targets stand side by side, and a label of two classes
        has only the second's probability. NaN for a row that was not tested.
    targets : dict of arrays
        A row for each of several targets, and none for one: its ``name``, its ``score`` in its own
        ``metric`` from ``low`` to ``high``, its ``all_features_score`` and ``no_features_score``,
        and whether the selection ``is_worse`` for it than all the columns.
    sizes : dict of arrays
        A row for each of a ladder of budgets: ``size``, the names of the ``columns`` to keep, and
        the ``score`` on unseen rows, from ``low`` to ``high``. Empty without the evidence.
    fold_scores : ndarray of shape (n_folds,)
        The score of each fold's own selection on that fold's test rows.
    stability : float
        Nogueira's index: 1 if every fold chose the same columns, about 0 if they chose at random.
    columns : dict of arrays
        The evidence, with a row for each column. ``pandas.DataFrame`` takes it.

        - ``name``.
        - ``status``: "kept", "redundant", "related", "noise", "constant", "excluded" or
          "identifier". Without the evidence, "dropped" stands for the second to the fourth.
        - ``flag``: "leak", "dominant", "identifier", "drifting", "harmful" or "".
        - ``frequency``: the share of the folds that chose it.
        - ``removal_loss``, ``removal_margin``: how much worse the judge does with the kept
          columns less this one, and half the width of that estimate's 95% interval. It is
          optimistic, since the same rows chose the column. NaN where not measured.
        - ``twins``, ``joint_loss``, ``joint_margin``: the kept columns that are much like this
          one, and the same for removing it together with them.
        - ``stand_ins``: the dropped columns that can take a kept column's place.
        - ``redundant_with``, ``likeness``: the kept column that a redundant one is most like, and
          how much, from 0 to 1.
    seed : int
        Pass it to `assess` as ``random_state`` to repeat the run.
    target : str
        The name of ``y``, or "" if it has none. Several names are joined by commas.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featwalk import RankSelector, assess
    >>> X, y = load_iris(return_X_y=True)
    >>> assessment = assess(RankSelector("f-score", k=2), X, y, random_state=0)
    >>> assessment.selected, assessment.stability
    (['x2', 'x3'], 1.0)
    """

    def to_dict(self) -> dict[str, Any]:
        """Give every attribute as plain data, which ``json.dumps`` takes.

        Returns
        -------
        fields : dict
            By attribute. Arrays are lists, and NaN is None.
        """
        names = [each.name for each in fields(self) if not each.name.startswith("_")]
        return {name: plain(getattr(self, name)) for name in names}

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Make the report: one page that needs no network.

        Parameters
        ----------
        path : str, path or None, default=None
            A file to write the page to as well.

        Returns
        -------
        page : str
            The page's HTML.
        """
        from featwalk._report.page import render

        page = render(self)
        if path is not None:
            write_atomically(Path(path), page.encode())
        return page

    def plot_scores(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the selection's score beside those of its baselines, with 95% intervals.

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
        """Draw the score on unseen rows against the number of columns, with the chosen point.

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
