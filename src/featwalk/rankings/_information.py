"""Rankings by the information that a column shares with the target, in bits."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._data.dataset import Dataset
from featwalk._stats.discrete import (
    DEFAULT_BINS,
    MAX_LEVELS,
    MISSING_OPTIONS,
    Discrete,
    by_mdl,
    in_equal_bins,
    require_classes,
    require_one_target,
)
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import check_count, check_number, check_option
from featwalk.extend._protocols import RankingContext
from featwalk.rankings._several import for_each_target

# Added to the redundancy that mRMR's quotient divides by, in bits. It is the value in Peng's code.
QUOTIENT_OFFSET = 0.01
# mRMR's picks when k is not a number. Each pick takes a pass over the table.
DEFAULT_PICKS = 200
# In FCBF, symmetrical uncertainties this close are equal: they differ only by rounding.
TIE_TOLERANCE = 1e-12


@dataclass(eq=False, repr=False)
class MutualInfo(BaseEstimator):  # type: ignore[misc]
    """Mutual information with the target, on bins of equal counts. Missing is a value.

    Parameters
    ----------
    n_bins : int, default=10
        The bins for each numeric column, and for a numeric target. Categories past the commonest
        ``sqrt(rows)`` (or ``n_bins``, or the number of classes, if more) are put together.
    """

    n_bins: int = DEFAULT_BINS

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        return _discretise_equally(data, self.n_bins).with_target().mutual_information


@dataclass(eq=False, repr=False)
class InfoGain(BaseEstimator):  # type: ignore[misc]
    """Mutual information with the classes, as in Weka. For classes only.

    A numeric column is first cut where that pays by the minimum description length (MDL).

    Parameters
    ----------
    missing : {"spread", "separate"}, default="spread"
        Share missing cells among the values, or make them a value of their own.
    """

    missing: str = "spread"

    @for_each_target(np.mean)
    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        discrete = _discretise_by_mdl(data, self.missing, ranking="info-gain")
        return discrete.with_target().mutual_information


@dataclass(eq=False, repr=False)
class GainRatio(BaseEstimator):  # type: ignore[misc]
    """`InfoGain` over the column's entropy, so that many values are no advantage. For classes only.

    Parameters
    ----------
    missing : {"spread", "separate"}, default="spread"
        Share missing cells among the values, or make them a value of their own.
    """

    missing: str = "spread"

    @for_each_target(np.mean)
    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        discrete = _discretise_by_mdl(data, self.missing, ranking="gain-ratio")
        return discrete.with_target().gain_ratio


@dataclass(eq=False, repr=False)
class SymmetricalUncertainty(BaseEstimator):  # type: ignore[misc]
    """`InfoGain` over the mean entropy of the column and the target. For classes only.

    Parameters
    ----------
    missing : {"spread", "separate"}, default="spread"
        Share missing cells among the values, or make them a value of their own.
    """

    missing: str = "spread"

    @for_each_target(np.mean)
    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        discrete = _discretise_by_mdl(data, self.missing, ranking="symmetrical-uncertainty")
        return discrete.with_target().symmetrical_uncertainty


@dataclass(eq=False, repr=False)
class MRMR(BaseEstimator):  # type: ignore[misc]
    """Pick columns in turn, for most relevance and least redundancy (Peng et al. 2005).

    Relevance is mutual information with the target, and redundancy its mean with the earlier picks.
    ``k`` columns are picked, or 200 if ``k`` is no number; the rest follow by the last criterion.
    A score is the criterion at the pick, lowered where needed to keep the order.

    Parameters
    ----------
    criterion : {"difference", "quotient"}, default="difference"
        Relevance minus redundancy (MID), or over redundancy plus 0.01 (MIQ).
    n_bins : int, default=10
        The bins of equal counts for each numeric column and a numeric target, as in `MutualInfo`.

    Examples
    --------
    The second column is as relevant as the first, but is its copy:

    >>> import numpy as np
    >>> from featwalk import RankSelector
    >>> from featwalk.rankings import MRMR
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 1000))
    >>> X = np.column_stack([a, a, b, noise])
    >>> RankSelector(MRMR(), k=2).fit(X, 2 * a + b).get_support(indices=True)
    array([0, 2])
    """

    criterion: str = "difference"
    _: KW_ONLY
    n_bins: int = DEFAULT_BINS

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        check_option("criterion", self.criterion, ("difference", "quotient"))
        discrete = _discretise_equally(data, self.n_bins)
        relevances = discrete.with_target().mutual_information
        scores = relevances.copy()
        shared_with_picks = np.zeros(len(relevances))
        unpicked = np.flatnonzero(context.varying)
        n_picks = min(context.n_wanted or DEFAULT_PICKS, len(unpicked))
        # The criterion can rise from one pick to the next, but the scores must fall.
        ceiling = np.inf
        for n_picked in range(1, n_picks + 1):
            pick = int(unpicked[scores[unpicked].argmax()])
            scores[pick] = min(scores[pick], ceiling)
            ceiling = np.nextafter(scores[pick], -np.inf)
            unpicked = unpicked[unpicked != pick]

            shared_with_picks[unpicked] += discrete.with_column(pick, unpicked).mutual_information
            redundancies = shared_with_picks[unpicked] / n_picked
            if self.criterion == "difference":
                scores[unpicked] = relevances[unpicked] - redundancies
            else:
                scores[unpicked] = relevances[unpicked] / (redundancies + QUOTIENT_OFFSET)

        # Shift the rest below the last pick, in their order.
        excess = scores[unpicked].max(initial=-np.inf) - ceiling
        if excess > 0:
            scores[unpicked] = np.minimum(scores[unpicked] - excess, ceiling)
        scores[~context.varying] = min(scores.min(), 0)
        return scores


@dataclass(eq=False, repr=False)
class FCBF(BaseEstimator):  # type: ignore[misc]
    """The fast correlation-based filter (Yu and Liu 2003), after MDL discretisation.

    Columns are accepted by falling symmetrical uncertainty (SU) with the classes. Each removes the
    later ones whose SU with it is at least their own. An accepted column scores its SU and any
    other its SU minus 1, so ``k="positive"`` keeps FCBF's own choice. For classes only.

    Parameters
    ----------
    threshold : float from 0 to 1, default=0.0
        Only a column with an SU above this can be accepted.
    missing : {"spread", "separate"}, default="spread"
        Share missing cells among the values, or make them a value of their own.
    """

    threshold: float = 0.0
    _: KW_ONLY
    missing: str = "spread"

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        """Return a score for each column, higher for better. The selector calls this."""
        check_number("threshold", self.threshold, low=0, high=1)
        require_one_target(data, "fcbf", instead="mrmr")
        discrete = _discretise_by_mdl(data, self.missing, ranking="fcbf", alternative="mrmr")
        relevances = discrete.with_target().symmetrical_uncertainty
        scores = np.minimum(relevances - 1, 0)
        best_first = np.argsort(-relevances, kind="stable")
        queue = best_first[relevances[best_first] > self.threshold]
        while len(queue):
            accepted = queue[0]
            scores[accepted] = relevances[accepted]
            later = queue[1:]
            shared = discrete.with_column(accepted, later).symmetrical_uncertainty
            queue = later[shared < relevances[later] - TIE_TOLERANCE]
        return scores


def _discretise_equally(data: Dataset, n_bins: int) -> Discrete:
    check_count("n_bins", n_bins, low=2, high=MAX_LEVELS)
    return in_equal_bins(data, n_bins)


def _discretise_by_mdl(
    data: Dataset, missing: str, *, ranking: str, alternative: str = "mutual-info"
) -> Discrete:
    """A numeric target is refused in the name of ``ranking``, with the advice to use another."""
    check_option("missing", missing, MISSING_OPTIONS)
    require_classes(data, ranking, alternative)
    return by_mdl(data, missing)
