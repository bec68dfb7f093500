"""Find the columns that tell who is censored, and nothing more of the event.

Our own models learn the null model's residuals, which shrink where rows are censored early. They
would keep such a column for that alone, so it is not offered to them.
"""

import numpy as np
from scipy.stats import chi2

from featwalk._data.dataset import Dataset
from featwalk._data.targets.survival import Survival
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk.relevance._adjustment import Adjustment, Terms, chunks_of
from featwalk.relevance._column_tests import fit_strong_columns
from featwalk.relevance._cox import fit_cox
from featwalk.relevance._score_tests import Partners, ScoreTests, residuals_of

CENSORING_LEVEL = 0.01  # The chance that any column is suspected if none predicts the censoring.
# A suspect is cleared by a p-value under this in any test of the event.
EVENT_LEVEL = 0.01


def predict_only_censoring(data: Dataset, offered: Mask) -> Mask:
    """Those of the offered columns that clearly predict the censoring, but not the event.

    The event is tested beside the strong columns, so one that only follows those is among them.
    """
    target, table = data.target, data.table
    found = np.zeros(table.n_columns, bool)
    columns = np.flatnonzero(offered & table.varying_columns())
    if not isinstance(target, Survival) or target.has_event.all() or len(columns) < 2:
        return found
    centring = Adjustment.of(data, np.empty(0, np.intp))
    tests = ScoreTests.of(data, is_adjusted=False)

    def evidence(among: Indices, fit: Adjustment, residuals: Terms) -> Floats:
        by_column = np.zeros(table.n_columns)
        for chunk in chunks_of(table, among):
            terms = fit.column_terms(table, chunk)
            by_column[chunk.columns] = tests.evidence(terms, residuals).max(axis=0)
        return by_column[among]

    of_censoring = residuals_of(fit_cox(target.of_censoring(), centring).residuals, centring)
    suspects = columns[
        evidence(columns, centring, of_censoring) > np.log(len(columns) / CENSORING_LEVEL)
    ]
    if not len(suspects):
        return found

    of_event = residuals_of(fit_cox(target, centring).residuals, centring)
    best_first = columns[np.argsort(-evidence(columns, centring, of_event), kind="stable")]
    strong = fit_strong_columns(table, best_first, of_event, centring, tests)
    beside_strong = np.zeros(table.n_columns)
    beside_strong[suspects] = evidence(suspects, strong.fit, strong.residuals)
    beside_strong[list(strong.evidence)] = list(strong.evidence.values())
    suspects = suspects[beside_strong[suspects] < -np.log(EVENT_LEVEL)]
    partners = Partners.of(table, best_first, centring, n_outputs=1)
    without_suspect = fit_cox(target, strong.fit).log_likelihood
    for chunk in chunks_of(table, suspects):
        trends = centring.column_terms(table, chunk).trend[:, 0]
        in_pairs = partners.p_values(chunk.columns, trends, strong.residuals, tests)
        # A score test loses power on the very columns that the censoring skews.
        with_trend = [fit_cox(target, strong.fit.with_terms(each[None])) for each in trends]
        ratios = 2 * (np.array([each.log_likelihood for each in with_trend]) - without_suspect)
        found[chunk.columns] = np.minimum(in_pairs, chi2.sf(ratios, 1)) > EVENT_LEVEL
    return found if found.sum() < len(columns) else np.zeros_like(found)
