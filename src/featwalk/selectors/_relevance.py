"""``RelevanceSelector``: run the tests of `featwalk.relevance`, with workers and a checkpoint."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import false_discovery_control

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._engine.engine import Progress
from featwalk._engine.journal import Journal, from_text, to_text
from featwalk._engine.workers import Workers
from featwalk._migrations import journal_name
from featwalk._stats.ranks import normal_scores
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError, counted, warn
from featwalk._utils.seeding import resolve_seed
from featwalk._utils.threads import one_thread
from featwalk.extend._trial import Status
from featwalk.relevance._adjustment import Adjustment, Terms
from featwalk.relevance._column_tests import column_p_values
from featwalk.relevance._decoys import N_RUNS, DecoyForests
from featwalk.relevance._p_values import combined, smallest_p_value
from featwalk.relevance._prewhitening import Prewhitening
from featwalk.relevance._score_tests import ScoreTests, target_terms
from featwalk.selectors._base import BaseSelector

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


class RelevanceSelector(BaseSelector):
    """Keep every column that carries signal, at a stated false discovery rate.

    A column is relevant if it is not independent of the target and of the columns that act on it.
    So highly correlated columns are all kept, and so is a mere correlate of a cause. For a small
    set that predicts well, use `SubsetSelector`.

    Parameters
    ----------
    fdr : float, default=0.1
        The false discovery rate, above 0 and below 1: the share of the kept columns that may be
        noise, on average. The p-values and q-values do not depend on it.
    adjust_for : mask, list of indices or names, or None, default=None
        Ask what a column tells beyond these, such as a batch or an age. They are not kept.
    task : {"auto", "classification", "regression"}, default="auto"
        With "auto", text, booleans, categories or at most 20 distinct whole numbers mean
        classification, unless those look like grades.
    categorical_features : "from_dtype", mask, or list of indices or names, default="from_dtype"
        Columns to treat as categories, besides those of text or category dtype.
    keep_identifiers : bool, or list of indices or names, default=False
        True offers every column, even one that only names the rows, their groups or their time.
        A list offers just those columns as they are, and never takes their numbers for categories.
    checkpoint : path or None, default=None
        A folder in which to keep each finished part. The same call then resumes from there.
    n_jobs : int or None, default=None
        Workers; -1 uses every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the shuffles and the forests. None draws one, and keeps it in ``seed_``.
    verbose : int, default=0
        Above 0, print progress to standard error.

    Attributes
    ----------
    p_values_ : ndarray
        One for each column, of at least 1e-12. It is 1 for a column that is constant or adjusted
        for, which is not tested.
    q_values_ : ndarray
        For each column, the least ``fdr`` at which it is kept (Benjamini and Hochberg).
    scores_ : ndarray
        Minus the base-10 logarithm of the p-value before its floor, so that the clearest columns
        have an order too. It measures evidence, not the size of an effect.
    tested_ : ndarray of bool
        The columns that were tested: those not constant, adjusted for or left out.
    support_ : ndarray of bool
        The discoveries: the columns whose q-value is at most ``fdr``. There may be none.
    task_ : {"classification", "regression", "survival"}
        The task, as given or inferred.
    seed_ : int
        Pass it as ``random_state`` to repeat the run.
    warnings_ : list of dict
        What ``fit`` found in the data and what it did about it, each as ``code`` and ``message``.
    data_summary_ : dict
        How ``fit`` used the table: its ``n_rows``, the names of the columns that were ``left_out``,
        and those of the columns in which it found the ``groups`` and the ``time``, or None. For a
        lazy table it also has ``n_table_rows``, and the size of each of the ``samples``.
    n_features_in_ : int
        The number of columns that ``fit`` saw.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` was a data frame whose names are all text.

    Examples
    --------
    >>> import numpy as np
    >>> from featwalk import RelevanceSelector
    >>> X = np.random.default_rng(0).normal(size=(500, 30))
    >>> X[:, 9] = X[:, 0] + 0.1 * X[:, 9]
    >>> y = X[:, 0] + X[:, 2] * X[:, 7]
    >>> RelevanceSelector(fdr=0.05, random_state=0).fit(X, y).get_support(indices=True)
    array([0, 2, 7, 9])
    """

    def __init__(
        self,
        *,
        fdr: float = 0.1,
        adjust_for: Any = None,
        task: str = "auto",
        categorical_features: Any = "from_dtype",
        keep_identifiers: Any = False,
        checkpoint: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.fdr = fdr
        self.adjust_for = adjust_for
        self.task = task
        self.categorical_features = categorical_features
        self.keep_identifiers = keep_identifiers
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_dataset(self, data: Dataset, left_out: Mask, progress: Progress | None) -> None:
        check_fdr("fdr", self.fdr)
        is_adjusting = self._named_columns(data.table)
        is_tested = data.table.varying_columns() & ~is_adjusting & ~left_out
        seed = resolve_seed(self.random_state)
        floor = smallest_p_value(data)
        p_values = np.ones(len(is_tested))
        q_values = np.ones(len(is_tested))
        if is_tested.any():
            self._warn_if_too_few(data, floor * is_tested.sum())
        if is_tested.any() and floor < 1:
            p_values[is_tested], seed = self._test(data, is_adjusting, is_tested, seed, progress)
        self.scores_ = np.abs(np.log10(p_values))
        self.p_values_ = np.maximum(p_values, floor)
        q_values[is_tested] = false_discovery_control(self.p_values_[is_tested])
        self.q_values_ = q_values
        self.tested_ = is_tested
        self.support_ = q_values <= self.fdr
        self.task_ = data.task
        self.seed_ = seed

    def _test(
        self,
        data: Dataset,
        is_adjusting: Mask,
        is_tested: Mask,
        seed: int,
        progress: Progress | None,
    ) -> tuple[Floats, int]:
        """The tested columns' p-values, and the seed that they have: a resumed run's first."""
        with ExitStack() as stack:
            journal = None
            if self.checkpoint is not None:
                given_seed = None if self.random_state is None else seed
                settings = ("relevance", is_adjusting, is_tested, given_seed)
                journal = stack.enter_context(
                    Journal(self.checkpoint, journal_name(self.checkpoint, data, settings), seed)
                )
                seed = journal.seed
            stack.enter_context(one_thread())
            workers = stack.enter_context(Workers(self.n_jobs))
            adjusting = np.flatnonzero(is_adjusting)
            run = RelevanceRun(data, adjusting, is_tested, seed, workers, journal, progress)
            return run.p_values(), seed

    def _warn_if_too_few(self, data: Dataset, least_lone_q_value: float) -> None:
        if least_lone_q_value <= self.fdr:
            return
        n_blocks = len(np.unique(data.blocks))
        have = counted(n_blocks, "row" if n_blocks == data.n_rows else "independent group")
        warn(
            "too_few_rows",
            f"With {have}, the rows are too few: even a column that followed the target perfectly "
            f"could not be a discovery by itself at fdr={self.fdr}. An empty result is "
            "therefore no evidence against a signal. Get more rows, or test fewer columns.",
        )

    def _named_columns(self, table: Table) -> Mask:
        return table.mask([] if self.adjust_for is None else self.adjust_for, "adjust_for")


def check_fdr(name: str, fdr: Any) -> None:
    if not isinstance(fdr, Real) or not 0 < float(fdr) < 1:
        raise InputError(f"{name} must be a share above 0 and below 1, such as 0.1, not {fdr!r}.")
