"""Features of ordered rows. Each uses its row and earlier ones, and is NaN until it has enough."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featwalk._data.table import Table
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError, counted, warn

# Rows with too little history draw a warning if their share is this much greater than in fit,
SHORT_SHARE_MARGIN = 0.02
# or above this.
MAX_SHORT_SHARE = 0.5


class Panel(NamedTuple):
    """A table's rows, unit after unit, and within each in the order of time."""

    order: Indices
    n_earlier: Indices  # For each place in ``order``, the rows of its unit before it.

    @classmethod
    def of(cls, table: Table, unit: int | None, time: int | None) -> "Panel":
        """Without a ``unit`` column all rows are of one, and without ``time`` they are in order."""
        places = np.arange(table.n_rows)
        units = np.zeros(table.n_rows) if unit is None else _complete(table, unit, "unit")
        times = places if time is None else _complete(table, time, "time")
        if time is not None and table.categorical[time]:
            raise InputError(
                f"time must hold numbers or dates, but {table.name(time)} has text. Convert it."
            )
        order = np.lexsort((times, units))
        starts_unit = np.append(True, np.diff(units[order]) != 0)
        n_repeats = int(np.sum(~starts_unit[1:] & (np.diff(times[order]) == 0)))
        if time is not None and n_repeats:
            remedy = "Name the unit's column with unit=" if unit is None else "Merge those rows"
            raise InputError(
                f"In {counted(n_repeats, 'row')}, {table.name(time)} repeats a time of the same "
                f"unit, so their order is unknown. {remedy}."
            )
        return cls(order, places - np.maximum.accumulate(places * starts_unit))


def warn_of_short_history(
    panel: Panel, n_needed: int, fitted_share: float, has_unit: bool, is_filled: bool = False
) -> None:
    """A log's first rows always lack history, so only a greater share than in fit is news."""
    is_short = panel.n_earlier < n_needed
    if is_short.mean() > min(fitted_share + SHORT_SHARE_MARGIN, MAX_SHORT_SHARE):
        of_unit = " of their unit" if has_unit else ""
        outcome = "take their training mean" if is_filled else "are missing"
        warn(
            "short_history",
            f"{is_short.sum():,} of {counted(len(is_short), 'row')} came with too little "
            f"history, so lags or windows {outcome} there. Pass the {counted(n_needed, 'row')}"
            f"{of_unit} before them in the same call, and drop those afterwards.",
        )


def column_named(table: Table, given: Any, parameter: str) -> int | None:
    """The index of the one column that a parameter names, if it is set."""
    return None if given is None else int(table.indices([given], parameter)[0])


def _complete(table: Table, index: int, parameter: str) -> Any:
    values = table.column(index)
    n_missing = int(np.isnan(values).sum())
    if n_missing:
        raise InputError(
            f"The {parameter}, {table.name(index)}, is empty in {counted(n_missing, 'row')}. Drop "
            "or mend those."
        )
    return values


ROLLING: dict[str, Callable[..., Floats]] = {
    "mean": np.mean,
    "std": np.std,
    "min": np.min,
    "max": np.max,
}
# The cells of the windows that are summarised at once: 16 MB. A summary may copy them all.
MAX_CELLS_PER_CHUNK = 2_000_000


class HistoryFeatures(NamedTuple):
    """The lags and window summaries to make of each column. Both methods keep the same order."""

    lags: list[int]
    windows: list[int]  # Their lengths, in rows.
    rolling: list[str]  # Keys of `ROLLING`.
    n_bands: int

    def names(self, column_name: str, separator: str) -> Iterator[str]:
        """The name of each feature of one column."""
        for lag in self.lags:
            yield f"lag({column_name}{separator}{lag})"
        for window in self.windows:
            for statistic in self.rolling:
                yield f"{statistic}({column_name}{separator}{window})"
            for band in _frequency_bands(window, self.n_bands):
                arguments = (column_name, str(window), f"{band[0]}..{band[-1]}")
                yield f"power({separator.join(arguments)})"

    @property
    def n_needed(self) -> int:
        """The earlier rows that a row needs for all its features."""
        windows = self.windows if self.rolling or self.n_bands else []
        return max([0, *self.lags, *(window - 1 for window in windows)])

    def of(self, values: Floats, panel: Panel) -> Iterator[Floats]:
        """The values of each feature of one column. None reaches back into another unit."""
        for n_needed, ordered in self._of_ordered(values[panel.order]):
            feature = np.empty(len(values))
            feature[panel.order] = np.where(panel.n_earlier >= n_needed, ordered, np.nan)
            yield feature

    def _of_ordered(self, values: Floats) -> Iterator[tuple[int, Floats]]:
        """Each feature of rows that are in order, with the number of earlier rows that it reads."""
        for lag in self.lags:
            yield lag, np.roll(values, lag)
        for window in self.windows:
            for statistic in self.rolling:
                summarise = partial(ROLLING[statistic], axis=1)
                yield window - 1, _summarise_windows(values, window, summarise, n_outputs=1)[0]
            if self.n_bands:
                summarise = partial(_band_powers, bands=_frequency_bands(window, self.n_bands))
                for powers in _summarise_windows(values, window, summarise, self.n_bands):
                    yield window - 1, powers


def _frequency_bands(window: int, n_bands: int) -> list[range]:
    """Frequencies in cycles a window, from 1 to the highest, in bands of about equal width."""
    highest = window // 2
    return [
        range(1 + band * highest // n_bands, 1 + (band + 1) * highest // n_bands)
        for band in range(n_bands)
    ]


def _band_powers(windows: Floats, bands: list[range]) -> Floats:
    """Each window's power in each band, scaled so that the bands add up to its variance."""
    length = windows.shape[1]
    # Doubled, since a real FFT leaves out each frequency's negative twin.
    power = 2 * np.abs(np.fft.rfft(windows) / length) ** 2
    if length % 2 == 0:
        power[:, -1] /= 2  # The highest frequency is its own twin.
    return np.add.reduceat(power, [band.start for band in bands], axis=1)


def _summarise_windows(
    values: Floats, window: int, summarise: Callable[[Floats], Floats], n_outputs: int
) -> Floats:
    """Summarise the window that ends at each row. The result is (output, row)."""
    summaries = np.full((len(values), n_outputs), np.nan)
    rows_per_chunk = max(1, MAX_CELLS_PER_CHUNK // window)
    for first_row in range(window - 1, len(values), rows_per_chunk):
        end = first_row + rows_per_chunk
        windows = sliding_window_view(values[first_row - window + 1 : end], window)
        summaries[first_row:end] = summarise(windows).reshape(-1, n_outputs)
    return summaries.T
