"""The wiring of one test of relevance: its journal, its workers and its progress."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from featwalk._core.arrays import Floats, Indices, Mask
from featwalk._core.checks import InputError
from featwalk._core.dataset import Dataset
from featwalk._core.trial import Status
from featwalk._engine.engine import Progress
from featwalk._engine.journal import Journal, from_text, to_text
from featwalk._engine.workers import Workers
from featwalk._relevance.adjustment import Adjustment
from featwalk._relevance.decoys import N_RUNS, DecoyForests
from featwalk._relevance.p_values import combined
from featwalk._relevance.prewhitening import Prewhitening
from featwalk._relevance.score_tests import ScoreTests, target_terms
from featwalk._relevance.single_columns import column_p_values
from featwalk._relevance.terms import Terms
from featwalk._stats.ranks import normal_scores

COLUMNS_KEY = "columns"  # The journal's entry for the tests of single columns and of pairs.
# Bonferroni's weight of the test of filtered columns. It is one test beside the other three.
FILTERED_WEIGHT = 0.25
PASS_SHARE = 0.2  # Of the progress bar, for each of the two passes over the columns.


@dataclass
class RelevanceRun:
    """Runs the three kinds of test. Each part that finishes goes into the journal."""

    data: Dataset
    adjusting: Indices
    is_tested: Mask
    seed: int
    workers: Workers
    journal: Journal | None
    progress: Progress | None
    _done: float = 0.0

    def p_values(self) -> Floats:
        """Of the tested columns, before any floor."""
        data = self.data
        adjustment = Adjustment.of(data, self.adjusting)
        if not data.is_ordered:
            return self._all_tests(target_terms(data, adjustment), adjustment)
        whitening = Prewhitening.of(data)
        as_given = self._all_tests(whitening.target_terms(adjustment), adjustment)
        if data.table.is_sparse:  # Filtered, it would be dense.
            return as_given
        filtered = replace(
            self, data=whitening.with_filtered_columns(), journal=None, progress=None
        )
        adjustment = Adjustment.of(filtered.data, self.adjusting)
        of_changes = filtered._test_columns(whitening.target_terms(adjustment), adjustment)[0]
        least = np.minimum(as_given / (1 - FILTERED_WEIGHT), of_changes / FILTERED_WEIGHT)
        return np.asarray(np.minimum(least, 1))

    def _all_tests(self, target: Terms, adjustment: Adjustment) -> Floats:
        data = self.data
        if not len(target):
            raise InputError("adjust_for explains all of the target, so nothing is left to test.")
        alone, in_pairs, residuals = self._test_columns(target, adjustment)

        explained = None
        if len(self.adjusting):
            scores = normal_scores(data.target.as_column()) * adjustment.root_weights
            explained = (scores - adjustment.without(scores)) / adjustment.root_weights
        # The forests read only the numbers, so the user's own table need not be copied.
        numbers_only = replace(
            data.table, source=sparse.csc_array((data.n_rows, len(self.is_tested)))
        )
        tested = replace(data, table=numbers_only.take_columns(self.is_tested))
        unweighted = (residuals.reshape(-1, data.n_rows) / adjustment.root_weights).T
        forests = DecoyForests.of(tested, unweighted, explained, self.seed)
        return combined(alone, in_pairs, forests.p_values(self._run_forests(forests)))

    def _test_columns(self, target: Terms, adjustment: Adjustment) -> list[Floats]:
        entry = self.journal.recall(COLUMNS_KEY) if self.journal else None
        if entry is None:
            results = column_p_values(
                self.data.table,
                np.flatnonzero(self.is_tested),
                target,
                adjustment,
                ScoreTests.of(self.data, is_adjusted=len(self.adjusting) > 0),
                seed=self.seed,
                run=self._run_pass,
            )
            entry = {name: to_text(values) for name, values in results._asdict().items()}
            if self.journal:
                self.journal.write(COLUMNS_KEY, entry)
        self._done = 2 * PASS_SHARE
        return [from_text(entry[name]) for name in ("alone", "in_pairs", "residuals")]

    def _run_pass(
        self, function: Callable[[Any, Any], Any], shared: Any, chunks: Sequence[Any]
    ) -> list[Any]:
        results = {}
        for place, result in self.workers.map(function, shared, chunks, "threads"):
            results[place] = result
            self._advance("testing", PASS_SHARE / len(chunks))
        return [results[place] for place in range(len(chunks))]

    def _run_forests(self, forests: DecoyForests) -> list[Floats]:
        keys = [f"forest:{number}" for number in range(N_RUNS)]
        entries = [self.journal.recall(key) if self.journal else None for key in keys]
        runs = {i: from_text(entry["importances"]) for i, entry in enumerate(entries) if entry}
        missing = [number for number in range(N_RUNS) if number not in runs]
        share = (1 - self._done) / max(len(missing), 1)
        for place, importances in self.workers.map(DecoyForests.run, forests, missing, "threads"):
            runs[missing[place]] = importances
            if self.journal:
                self.journal.write(keys[missing[place]], {"importances": to_text(importances)})
            self._advance("decoys", share)
        return [runs[number] for number in range(N_RUNS)]

    def _advance(self, stage: str, share: float) -> None:
        self._done = min(1.0, self._done + share)
        if self.progress:
            self.progress(Status(stage, self._done), 0)
