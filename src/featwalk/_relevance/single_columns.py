"""Two passes over the columns: to find the strong ones, and to test each with those fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from featwalk._core.arrays import Floats, Indices
from featwalk._core.table import Table
from featwalk._relevance.adjustment import Adjustment
from featwalk._relevance.p_values import against_null
from featwalk._relevance.pairs import Partners
from featwalk._relevance.score_tests import ScoreTests, shuffled_evidence
from featwalk._relevance.strong_columns import fit_strong_columns
from featwalk._relevance.terms import N_NUMERIC_TERMS, Chunk, Terms, chunks_of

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
