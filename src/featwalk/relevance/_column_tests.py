"""Two passes over the columns: to find the strong ones, and to test each with those fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from featwalk._data.table import Table
from featwalk._utils.arrays import Floats, Indices
from featwalk.relevance._adjustment import (
    N_NUMERIC_TERMS,
    Adjustment,
    Chunk,
    ColumnTerms,
    Terms,
    are_used,
    chunks_of,
)
from featwalk.relevance._p_values import against_null
from featwalk.relevance._score_tests import Partners, ScoreTests, shuffled_evidence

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


# From a function, its first argument and its second ones, to its results in order.
Map = Callable[[Callable[[Any, Any], Any], Any, Sequence[Any]], list[Any]]

SHUFFLE_STREAM = 6  # Keeps these draws apart from the run's other uses of its seed.
# The shuffles are enough for this many null values in all, within the bounds below.
N_NULL_VALUES = 100_000
MAX_SHUFFLES = 1000
MIN_SHUFFLES = 50
# A large table gets fewer, but at least these. Its tests are also nearer to their theory.
MAX_MULTIPLICATIONS = 20_000_000_000
MAX_SHUFFLED_CELLS = 10_000_000
MIN_SHUFFLES_IF_LARGE = 10


class ColumnResults(NamedTuple):
    alone: Floats  # The p-value of each column's trend and shape.
    in_pairs: Floats
    residuals: Terms  # With the strong columns fitted.


@dataclass(frozen=True)
class _Pass:
    """What the test of a chunk needs. It can be sent to a worker."""

    table: Table
    adjustment: Adjustment
    tests: ScoreTests
    residuals: list[Terms]  # Of the adjustment alone, and then with the strong columns too.
    shuffled: Sequence[Terms] = ()  # The same, as (shuffle, output, row).
    partners: Partners | None = None

    def first(self, chunk: Chunk) -> Floats:
        terms = self.adjustment.column_terms(self.table, chunk)
        return np.asarray(self.tests.evidence(terms, self.residuals[0]).max(axis=0))

    def second(self, chunk: Chunk) -> tuple[Floats, Floats, Floats]:
        """The evidence beside the strong columns, that of the shuffles, and the pairs' test."""
        assert self.partners is not None
        terms = self.adjustment.column_terms(self.table, chunk)
        residuals = self.residuals[-1]
        null = np.max([shuffled_evidence(terms, each) for each in self.shuffled], axis=0)
        return (
            self.tests.evidence(terms, residuals).max(axis=0),
            null.ravel(),
            self.partners.p_values(chunk.columns, terms.trend[:, 0], residuals, self.tests),
        )


def column_p_values(
    table: Table,
    columns: Indices,
    target: Terms,
    adjustment: Adjustment,
    tests: ScoreTests,
    *,
    seed: int,
    run: Map,
) -> ColumnResults:
    """A column's evidence is the greater of that by itself, and that beside the strong columns.

    The first finds a stand-in for a strong column, and the second a weak effect.
    """
    chunks = chunks_of(table, columns)
    order = np.argsort(np.concatenate([chunk.columns for chunk in chunks]))
    residuals = [tests.residuals(target, adjustment)]
    by_itself = np.concatenate(run(_Pass.first, _Pass(table, adjustment, tests, residuals), chunks))
    best_first = columns[np.argsort(-by_itself[order], kind="stable")]
    strong = fit_strong_columns(table, best_first, target, adjustment, tests)
    if strong.evidence:
        residuals.append(strong.residuals)

    partners = Partners.of(table, best_first, adjustment, n_outputs=len(strong.residuals))
    shuffled = _shuffled(residuals, adjustment, len(columns), seed)
    results = run(
        _Pass.second, _Pass(table, adjustment, tests, residuals, shuffled, partners), chunks
    )
    beside_strong, null, in_pairs = map(np.concatenate, zip(*results, strict=True))
    beside_strong = beside_strong[order]
    beside_strong[np.searchsorted(columns, list(strong.evidence))] = list(strong.evidence.values())
    alone = against_null(np.maximum(by_itself[order], beside_strong), null, min_scale=1.0)
    return ColumnResults(alone, in_pairs[order], strong.residuals)


def _shuffled(
    residuals: list[Terms], adjustment: Adjustment, n_columns: int, seed: int
) -> list[Terms]:
    """All the residuals get the same shuffles, since a column's tests of them go together."""
    n_cells = sum(each.size for each in residuals)
    n_affordable = min(
        MAX_MULTIPLICATIONS // (n_cells * n_columns * N_NUMERIC_TERMS),
        MAX_SHUFFLED_CELLS // n_cells,
    )
    n_wanted = np.clip(N_NULL_VALUES // n_columns, MIN_SHUFFLES, MAX_SHUFFLES)
    n_shuffles = min(n_wanted, max(n_affordable, MIN_SHUFFLES_IF_LARGE))
    rng = np.random.default_rng([seed, SHUFFLE_STREAM])
    orders = np.array([rng.permutation(len(adjustment.root_weights)) for _ in range(n_shuffles)])
    return [np.ascontiguousarray(each[:, orders].swapaxes(0, 1)) for each in residuals]
