"""Find rows that depend on their neighbours in time, on which shuffled folds mislead.

A model learns to find a test row's neighbours by a date, or by any column that changes slowly, and
copies their target. That needs a target that is autocorrelated. A file that is merely sorted, by
its target or by a feature, has one too, so the effect of what it is sorted by is taken out first.
"""

from typing import NamedTuple

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.table import Origin, Table, read_table
from featwalk._plan.variables import (
    beyond_target,
    column_scores,
    curve_terms,
    level_means,
    numbered,
    residuals,
    target_scores,
    word_set,
    words_of,
)
from featwalk._utils.arrays import Floats, Indices, Mask

# The last word in the name of a numeric column that may tell the time.
TIME_WORDS = word_set(
    "date datetime time timestamp ts t epoch step period hour day week month quarter year"
)
STAMP_WORDS = word_set("date datetime timestamp ts epoch")  # These tell it even if unsorted.
BIRTH_WORDS = word_set("birth born dob birthdate birthday")
MIN_ROWS = 30  # With fewer, any pattern may be chance.
MIN_TIMES = 8
MIN_NUMERIC_TIMES = 60  # Outside a panel, fewer years or hours are more likely a feature.
MAX_MISSING_SHARE = 0.1

# An autocorrelation counts if it is so many standard errors above zero, and at least so high.
MIN_Z = 3.3
MIN_TARGET_CORRELATION = 0.03
MIN_COLUMN_CORRELATION = 0.4
MIN_CORRELATION_BEYOND_TARGET = 0.2
REACHES = (1, 8)  # In rows. The longer one sees a slow drift under much noise.

MAX_SORT_KEYS = 12  # A designed experiment is sorted by all its factors.
MAX_RUNS_PER_LEVEL = 1.25  # A few classes may have been merged, or added to later.
MIN_LEVEL_ROWS = 3  # On average, for a sort key whose effect is taken out level by level.
MIN_RESIDUAL_SHARE = 0.02  # Less of the variance is only what a fitted curve failed to follow.
MIN_SERIES_ROWS = 8
# A target that never turns back may still be a machine's failure, if so many sensors are slow.
MIN_SLOW_SHARE_IF_SORTED = 0.5
MIN_METER_SHARE = 0.25

# To bound the time.
MAX_ROWS = 50_000
MAX_CELLS = 5_000_000
MAX_COLUMNS = 200
MAX_CLOCKS = 3
MAX_SERIES_KEYS = 10


def find_time_column(data: Dataset) -> int | None:
    """A date, or a number named as a time, along which the target depends on its neighbours."""
    table = data.table
    if data.n_rows < MIN_ROWS:
        return None
    is_date = table.came_from(Origin.DATE)
    is_named = np.array([_has_time_name(table, column) for column in range(table.n_columns)])
    clocks = {}
    for column in np.flatnonzero(is_date | (is_named & ~table.categorical)).tolist():
        values = table.column(column)
        is_usable = np.isnan(values).mean() <= MAX_MISSING_SHARE
        if is_usable and not BIRTH_WORDS & set(words_of(table, column)):
            clocks[column] = times_of(values)
    usable = [column for column, times in clocks.items() if times.max() + 1 >= MIN_TIMES]
    for column in sorted(usable, key=lambda each: not _is_sorted(clocks[each]))[:MAX_CLOCKS]:
        is_stamp = is_date[column] or words_of(table, column)[-1] in STAMP_WORDS
        if _orders_in_time(data, clocks[column], bool(is_stamp)):
            return column
    return None


def times_of(values: Floats) -> Floats:
    """Number the times from 0. A missing one follows its row if they are sorted, or comes first."""
    is_known = ~np.isnan(values)
    known = values[is_known]
    filled = known[np.maximum(np.cumsum(is_known) - 1, 0)]
    return numbered(np.where(is_known | _is_sorted(known), filled, known.min())).astype(float)


def acts_smoothly(data: Dataset, column: int) -> bool:
    """Whether a curve in this time explains all that the target's neighbours share."""
    times = times_of(data.table.column(column))
    return not find_series(data.table, times) and not _follows_neighbours(data, times, True)


def find_time_index(data: Dataset) -> Floats | None:
    """The dates in a pandas frame's index, if the target depends on its neighbours along them."""
    index = getattr(data.table.source, "index", None)
    if data.n_rows < MIN_ROWS or type(index).__name__ not in ("DatetimeIndex", "PeriodIndex"):
        return None
    times = read_table(index.to_frame(name="time")).column(0)  # type: ignore[union-attr]
    is_usable = not np.isnan(times).any() and len(np.unique(times)) >= MIN_TIMES
    return times if is_usable and _orders_in_time(data, times, is_date=True) else None


def rows_depend_on_neighbours(data: Dataset, offered: Mask) -> bool:
    """Whether the target and an offered column both change slowly from row to row."""
    if data.n_rows < MIN_ROWS:
        return False
    rows = np.arange(min(data.n_rows, MAX_ROWS))
    groups = None if data.groups is None else data.groups[rows]
    target = target_scores(data, rows)
    if not _is_autocorrelated(target, MIN_TARGET_CORRELATION, groups=groups):
        return False

    table = data.table
    n_columns = min(MAX_COLUMNS, MAX_CELLS // len(rows))
    columns = np.random.default_rng(0).permutation(np.flatnonzero(offered))[:n_columns].tolist()
    sorting = _find_sorting(data, columns, rows)
    without_target = beyond_target(data, rows)

    def is_slow(scores: Floats, least: float, whole: Floats) -> bool:
        rest = sorting.taken_out_of(scores)
        is_left = np.sum(rest**2) > MIN_RESIDUAL_SHARE * np.sum(whole**2)
        return bool(is_left) and _is_autocorrelated(rest, least, sorting.segments, groups)

    def is_slow_column(column: int) -> bool:
        scores = column_scores(table, column, rows)
        rest = without_target(scores)
        # In rows sorted by the target, what a curve leaves of a close relative is slow too.
        whole = scores if sorting.is_by_target else rest
        return is_slow(scores, MIN_COLUMN_CORRELATION, scores) and is_slow(
            rest, MIN_CORRELATION_BEYOND_TARGET, whole
        )

    if not sorting.is_by_target:
        return is_slow(target, MIN_TARGET_CORRELATION, target) and any(map(is_slow_column, columns))
    # Meters that only ever rise are sorted by time, and so by the target too.
    cells = (table.column(column)[rows] for column in columns)
    n_meters = sum(_is_sorted(values) and values[0] != values[-1] for values in cells)
    if not data.target.is_categorical and n_meters >= max(2, MIN_METER_SHARE * len(columns)):
        return True
    return sum(map(is_slow_column, columns)) >= max(2, MIN_SLOW_SHARE_IF_SORTED * len(columns))


def find_series(table: Table, times: Floats) -> list[Indices]:
    """For each column that parts the rows into series, such as a store's, each row's series.

    A series has each time once. If no time repeats, the whole table is one, and this finds none.
    """
    moments = numbered(times)
    if moments.max() >= 0.7 * table.n_rows:
        return []
    found = []
    likeliest_first = np.argsort(~table.categorical, kind="stable")[:MAX_COLUMNS]
    for column in likeliest_first.tolist():
        values = table.column(column)
        if (values[:MIN_ROWS] % 1 > 0).any():
            continue
        series = numbered(values)
        is_long = 0 < series.max() < table.n_rows / MIN_SERIES_ROWS
        if is_long and len(np.unique(series * table.n_rows + moments)) >= 0.95 * table.n_rows:
            found.append(series)
        if len(found) == MAX_SERIES_KEYS:
            break
    return found


def _has_time_name(table: Table, column: int) -> bool:
    words = [word for word in words_of(table, column) if word not in ("id", "index", "no", "num")]
    return bool(words) and words[-1] in TIME_WORDS


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _by_time(times: Floats) -> Indices:
    """Ties are shuffled, since the file may be sorted by the target within them."""
    shuffled = np.random.default_rng(0).permutation(len(times))
    return np.asarray(shuffled[np.argsort(times[shuffled], kind="stable")])


def _follows_neighbours(data: Dataset, times: Floats, beyond_curve: bool) -> bool:
    rows = _by_time(times)[:: -(-data.n_rows // (4 * MAX_ROWS))]
    target = target_scores(data, rows)
    rest = residuals(target, curve_terms(times[rows])) if beyond_curve else target
    groups = None if data.groups is None else data.groups[rows]
    is_left = np.sum(rest**2) > MIN_RESIDUAL_SHARE * np.sum(target**2)
    return bool(is_left) and _is_autocorrelated(rest, MIN_TARGET_CORRELATION, groups=groups)


def _orders_in_time(data: Dataset, times: Floats, is_date: bool) -> bool:
    is_sorted = _is_sorted(times)
    is_running = is_sorted and len(np.unique(times)) >= MIN_NUMERIC_TIMES
    # A date of signing up may act smoothly, as any feature does. So may a year that sorts the file.
    if (is_date or is_running) and _follows_neighbours(data, times, not (is_date and is_sorted)):
        return True
    by_time = _by_time(times)
    if data.groups is not None:  # The folds keep each series whole already.
        return False
    for series in find_series(data.table, times):
        rows = by_time[np.argsort(series[by_time], kind="stable")][:MAX_ROWS]
        target = target_scores(data, rows)
        within = target - level_means(target, series[rows])[series[rows]]
        if _is_autocorrelated(within, MIN_TARGET_CORRELATION, series[rows]):
            return True
    return False


def _is_autocorrelated(
    scores: Floats, least: float, segments: Indices | None = None, groups: Floats | None = None
) -> bool:
    """Only pairs of rows within a segment count, and none within a group."""
    variance = np.sum(scores**2) / len(scores)
    products = np.zeros(len(scores))
    n_pairs = 0
    for lag in range(1, max(REACHES) + 1):
        counts = np.ones(len(scores) - lag, bool)
        if segments is not None:
            counts &= segments[lag:] == segments[:-lag]
        if groups is not None:
            counts &= groups[lag:] != groups[:-lag]
        products[lag:] += counts * np.sum(scores[lag:] * scores[:-lag], axis=1)
        n_pairs += int(counts.sum())
        # The error comes from the products, so that one pair of rare events proves nothing.
        floor = max(MIN_Z * np.linalg.norm(products), least * variance * n_pairs)
        if lag in REACHES and products.sum() > floor:
            return True
    return False


class _Sorting(NamedTuple):
    """What the rows are sorted by."""

    segments: Indices  # Runs of rows that agree in every sort key of few levels.
    curve: Floats | None = None  # The terms of a last sort key, of many values.
    is_by_target: bool = False

    def taken_out_of(self, scores: Floats) -> Floats:
        def centred(values: Floats) -> Floats:
            return np.asarray(values - level_means(values, self.segments)[self.segments])

        rest = centred(scores)
        return rest if self.curve is None else residuals(rest, centred(self.curve))


def _find_sorting(data: Dataset, columns: list[int], rows: Indices) -> _Sorting:
    table = data.table
    target = numbered(data.target.as_column()[rows])
    levels = {column: numbered(table.column(column)[rows]) for column in columns}
    segments = unsorted = np.zeros(len(rows), np.intp)
    n_calendar_keys = 0
    for _ in range(MAX_SORT_KEYS):
        if _sorts(target, segments, data.target.is_categorical):
            return _Sorting(segments, is_by_target=True)
        keys = [key for key in columns if _sorts(levels[key], segments, table.categorical[key])]
        if not keys:
            break
        coarsest = min(keys, key=lambda column: levels[column].max())
        n_calendar_keys += _has_time_name(table, coarsest)
        if n_calendar_keys > 1:  # The year and then the month: that is the order of time.
            return _Sorting(unsorted)
        key = levels[coarsest]
        finer = np.cumsum(np.append(0, (np.diff(key) != 0) | (np.diff(segments) != 0)))
        if len(rows) < MIN_LEVEL_ROWS * (finer[-1] + 1):
            return _Sorting(segments, curve_terms(key.astype(float)))
        segments = finer
    return _Sorting(segments)


def _sorts(levels: Indices, segments: Indices, is_categorical: bool) -> bool:
    """Whether the values rise or fall within every segment, or each category is about one run."""
    steps = np.diff(levels)[np.diff(segments) == 0]
    n_changes = np.count_nonzero(steps)
    if not n_changes or not is_categorical:
        return bool(n_changes and ((steps >= 0).all() or (steps <= 0).all()))
    n_runs = n_changes + segments[-1] + 1
    is_repeated = n_runs * MIN_LEVEL_ROWS <= len(levels)
    return bool(
        is_repeated
        and n_runs <= MAX_RUNS_PER_LEVEL * len(np.unique(segments * len(levels) + levels))
    )
