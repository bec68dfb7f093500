"""Each kept column's drift and usefulness by period. The periods are those of ``max_drift``."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from featwalk._data.drift import drift_by_period, periods
from featwalk._data.vectors import read_vector
from featwalk._utils.arrays import Indices
from featwalk.assessment._fold_results import UNCHANGED, Change, FoldResults
from featwalk.assessment._intervals import Estimate
from featwalk.assessment._result import no_periods

MIN_PARTS = 3  # Of the test sets, in one period. Fewer give no useful margin of error.

# From the number of one of the user's rows to its time, as text.
TimeLabel = Callable[[int], str]


def time_label(X: Any, time: Any, time_column: int | None, n_rows: int) -> TimeLabel:
    """From ``time``, or else the column that the times were found in, or else the row's number."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if time is None and time_column is not None and isinstance(frame, nw.DataFrame):
        time = frame[:, time_column].to_native()

    def label(row: int) -> str:
        if time is None:
            return f"row {row + 1:,}"
        value = read_vector(time, "time", n_rows).values[row]
        if isinstance(value, np.datetime64):
            value = np.datetime_as_string(value, unit="auto").replace("T", " ")
        return f"{value:.12g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")

    return label


def evidence_by_period(results: FoldResults, kept: list[int], label: TimeLabel) -> dict[str, Any]:
    """``Assessment.periods``. It needs no fits beyond the removals that the folds have made."""
    data = results.nested.data
    outer = results.nested.outer
    if data.times is None and outer.look_ahead and not outer.is_test_set:
        data = replace(data, times=np.arange(data.n_rows, dtype=float))
    if data.times is None or not kept:
        return no_periods()
    period_of_row = periods(data)
    spans = [data.given_rows[period_of_row == each] for each in range(period_of_row.max() + 1)]
    is_kept = np.isin(np.arange(data.table.n_columns), kept)
    drift = drift_by_period(data, is_kept)[np.argsort(np.argsort(kept))]
    period_of_part = _periods_of_parts(results, period_of_row)
    # The first period is mostly training rows, and its last few would not speak for it.
    losses = [
        _removal_loss(results, column, [(each == period) & (each > 0) for each in period_of_part])
        for column in kept
        for period in range(len(spans))
    ]
    return {
        "name": np.repeat(data.table.column_names()[kept], len(spans)),
        "period": np.tile(1 + np.arange(len(spans)), len(kept)),
        "start": np.tile([label(int(rows[0])) for rows in spans], len(kept)),
        "end": np.tile([label(int(rows[-1])) for rows in spans], len(kept)),
        "drift": drift.ravel(),
        "removal_loss": np.array([loss.mean for loss in losses]),
        "removal_margin": np.array([loss.margin(widening=1) for loss in losses]),
    }


def _periods_of_parts(results: FoldResults, period_of_row: Indices) -> list[Indices]:
    """For each part of each fold's test set, the period that holds most of its rows."""
    by_fold = []
    for number, fold in enumerate(results.folds):
        part = results.nested.outer.parts(results.nested.data, number)[fold.rows]
        period = period_of_row[fold.rows]
        counts = [np.bincount(period[part == each]) for each in np.unique(part)]
        by_fold.append(np.array([each.argmax() for each in counts]))
    return by_fold


def _removal_loss(results: FoldResults, column: int, is_in_period: list[Any]) -> Estimate:
    """The mean over those parts of the test sets that lie in one period."""
    with_it, without = (results.refit_values(each) for each in (UNCHANGED, Change((column,))))
    losses = [
        loss
        for own, other, is_in in zip(with_it, without, is_in_period, strict=True)
        if len(own) == len(other) == len(is_in)
        for loss in (own - other)[is_in]
        if not np.isnan(loss)
    ]
    loss = Estimate.of([np.array(losses)])
    return loss if len(losses) >= MIN_PARTS else loss._replace(standard_error=np.nan)
