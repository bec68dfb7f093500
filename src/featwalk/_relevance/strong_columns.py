"""Fit the clearest columns first, so that a weak effect is not lost in their variance."""

from typing import NamedTuple

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._core.table import Table
from featwalk._relevance.adjustment import Adjustment, ColumnTerms
from featwalk._relevance.score_tests import ScoreTests
from featwalk._relevance.terms import N_NUMERIC_TERMS, Terms, are_used, chunks_of

MAX_CANDIDATES = 100
MIN_CANDIDATES = 10
MAX_CANDIDATE_CELLS = 20_000_000  # Of their terms, which are all held at once: 80 MB.
MAX_STRONG = 40
ROWS_PER_TERM = 10  # That is fitted. More terms would start to fit the noise.
MAX_CATEGORY_CANDIDATES = 5  # Each may have hundreds of terms.


class StrongColumns(NamedTuple):
    residuals: Terms  # Of the target, once they are all fitted.
    evidence: dict[int, float]  # Of each of them, once the others are.
    fit: Adjustment  # With their terms.


class _Strong(NamedTuple):
    column: int
    terms: ColumnTerms
    fitted: Terms  # (term, row) Its trend, or all its shape if that had more evidence.


def fit_strong_columns(
    table: Table,
    best_first: Indices,
    target: Terms,
    adjustment: Adjustment,
    tests: ScoreTests,
) -> StrongColumns:
    """Forward selection among the best columns. About one column of noise would get in."""
    candidates = _candidate_terms(table, best_first, adjustment)
    min_evidence = max(np.log(len(best_first)), np.log(MAX_CANDIDATES))
    strong: dict[int, _Strong] = {}
    fit = adjustment
    residuals = tests.residuals(target, fit)
    while len(strong) < MAX_STRONG:
        evidence, best = max(
            (_best_of(columns, terms, residuals, tests, strong) for columns, terms in candidates),
            key=lambda found: found[0],
        )
        n_terms = len(fit.basis) - len(adjustment.basis) + len(best.fitted)
        if evidence < min_evidence or n_terms > table.n_rows / ROWS_PER_TERM:
            break
        widened = fit.with_terms(best.fitted)
        left = tests.residuals(target, widened)
        if not len(left):  # It is the target itself.
            break
        strong[best.column] = best
        fit = widened
        residuals = left

    def evidence_given_others(one: _Strong) -> float:
        others = [each.fitted for each in strong.values() if each is not one]
        without_it = adjustment.with_terms(np.vstack(others)) if others else adjustment
        return float(tests.evidence(one.terms, tests.residuals(target, without_it)).max())

    given_others = {key: evidence_given_others(one) for key, one in strong.items()}
    return StrongColumns(residuals, given_others, fit)


def _candidate_terms(
    table: Table, best_first: Indices, adjustment: Adjustment
) -> list[tuple[Indices, ColumnTerms]]:
    n_affordable = MAX_CANDIDATE_CELLS // (N_NUMERIC_TERMS * table.n_rows)
    chunks = chunks_of(table, best_first[: np.clip(n_affordable, MIN_CANDIDATES, MAX_CANDIDATES)])
    numeric = [chunk for chunk in chunks if not chunk.has_levels]
    categories = [chunk for chunk in chunks if chunk.has_levels][:MAX_CATEGORY_CANDIDATES]
    return [(each.columns, adjustment.column_terms(table, each)) for each in numeric + categories]


def _best_of(
    columns: Indices,
    terms: ColumnTerms,
    residuals: Terms,
    tests: ScoreTests,
    strong: dict[int, _Strong],
) -> tuple[float, _Strong]:
    """Of these columns, the one with most evidence that is not yet among the strong."""
    evidence: Floats = tests.evidence(terms, residuals)
    evidence[:, np.isin(columns, list(strong))] = -np.inf
    test, place = np.unravel_index(evidence.argmax(), evidence.shape)
    own = ColumnTerms(terms.trend[place, None], terms.shape[place, None])
    # Censoring would turn any curve that is left into a signal of the columns that predict it.
    fitted = (own[test] if tests.survival is None else own.shape)[0]
    return float(evidence[test, place]), _Strong(int(columns[place]), own, fitted[are_used(fitted)])
