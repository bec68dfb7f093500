"""Rankings by the information that a column shares with the target, in bits."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.base import BaseEstimator

from featwalk._core.arrays import Floats
from featwalk._core.checks import check_count, check_number, check_option
from featwalk._core.dataset import Dataset
from featwalk._core.protocols import RankingContext
from featwalk._stats.discrete import DEFAULT_BINS, MAX_LEVELS, Discrete, in_equal_bins
from featwalk._stats.mdl import MISSING_OPTIONS, by_mdl, require_classes

QUOTIENT_OFFSET = 0.01  # As in Peng's code.
PICKS_IF_UNKNOWN = 200


@dataclass(eq=False, repr=False)
class MutualInfo(BaseEstimator):  # type: ignore[misc]
    """Mutual information with the target, on bins of equal counts. Missing is a value.

    Parameters
    ----------
    n_bins : int, default=10
        For each numeric column, and for a numeric target. Categories past the commonest
        ``sqrt(rows)`` (or ``n_bins``, or the number of classes, if more) are put together.
    """

    n_bins: int = DEFAULT_BINS

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        return _binned(data, self.n_bins).with_target().mutual_information


@dataclass(eq=False, repr=False)
class InfoGain(BaseEstimator):  # type: ignore[misc]
    """Mutual information with the classes after MDL discretisation, as in Weka.

    Parameters
    ----------
    missing : {"spread", "separate"}, default="spread"
        Share missing cells among the values, or make them a value of their own.
    """

    missing: str = "spread"

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        return _by_mdl(data, "info-gain", self.missing).with_target().mutual_information


@dataclass(eq=False, repr=False)
class GainRatio(BaseEstimator):  # type: ignore[misc]
    """`InfoGain` over the column's entropy, with the same parameter."""

    missing: str = "spread"

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        return _by_mdl(data, "gain-ratio", self.missing).with_target().gain_ratio


@dataclass(eq=False, repr=False)
class SymmetricalUncertainty(BaseEstimator):  # type: ignore[misc]
    """`InfoGain` over the mean entropy of the column and the target, with the same parameter."""

    missing: str = "spread"

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        discrete = _by_mdl(data, "symmetrical-uncertainty", self.missing)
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
        As in `MutualInfo`.
    """

    criterion: str = "difference"
    _: KW_ONLY
    n_bins: int = DEFAULT_BINS

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        check_option("criterion", self.criterion, ("difference", "quotient"))
        discrete = _binned(data, self.n_bins)
        relevance = discrete.with_target().mutual_information
        scores, shared = relevance.copy(), np.zeros(len(relevance))
        left, ceiling = np.flatnonzero(context.varying), np.inf
        for n_picked in range(1, min(context.n_wanted or PICKS_IF_UNKNOWN, len(left)) + 1):
            pick = int(left[scores[left].argmax()])
            scores[pick] = min(scores[pick], ceiling)
            left, ceiling = left[left != pick], np.nextafter(scores[pick], -np.inf)
            shared[left] += discrete.with_column(pick, left).mutual_information
            if self.criterion == "difference":
                scores[left] = relevance[left] - shared[left] / n_picked
            else:
                scores[left] = relevance[left] / (shared[left] / n_picked + QUOTIENT_OFFSET)
        if len(left) and (excess := scores[left].max() - ceiling) > 0:
            scores[left] = np.minimum(scores[left] - excess, ceiling)
        scores[~context.varying] = min(scores.min(), 0)
        return scores


@dataclass(eq=False, repr=False)
class FCBF(BaseEstimator):  # type: ignore[misc]
    """The fast correlation-based filter (Yu and Liu 2003), after MDL discretisation.

    Columns are accepted by falling symmetrical uncertainty (SU) with the classes. Each removes the
    later ones whose SU with it is at least their own. An accepted column scores its SU and any
    other its SU minus 1, so ``k="positive"`` keeps FCBF's own choice.

    Parameters
    ----------
    threshold : float from 0 to 1, default=0
        Only a column with an SU above this can be accepted.
    missing : {"spread", "separate"}, default="spread"
        As in `InfoGain`.
    """

    threshold: float = 0.0
    _: KW_ONLY
    missing: str = "spread"

    def rank(self, data: Dataset, context: RankingContext) -> Floats:
        check_number("threshold", self.threshold, 0, 1)
        discrete = _by_mdl(data, "fcbf", self.missing, instead="mrmr")
        relevance = discrete.with_target().symmetrical_uncertainty
        scores, left = np.minimum(relevance - 1, 0), np.argsort(-relevance, kind="stable")
        left = left[relevance[left] > self.threshold]
        while len(left):
            accepted, left = left[0], left[1:]
            scores[accepted] = relevance[accepted]
            shared = discrete.with_column(accepted, left).symmetrical_uncertainty
            left = left[shared < relevance[left] - 1e-12]
        return scores


def _binned(data: Dataset, n_bins: int) -> Discrete:
    check_count("n_bins", n_bins, 2, MAX_LEVELS)
    return in_equal_bins(data, n_bins)


def _by_mdl(data: Dataset, name: str, missing: str, instead: str = "mutual-info") -> Discrete:
    check_option("missing", missing, MISSING_OPTIONS)
    require_classes(data, name, instead)
    return by_mdl(data, missing)
