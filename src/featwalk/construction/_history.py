"""Features of ordered rows. Each uses its row and earlier ones, and is NaN until it has enough."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featwalk._core.arrays import Floats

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

    def names(self, column_name: str) -> Iterator[str]:
        """The name of each feature of one column."""
        for lag in self.lags:
            yield f"lag({column_name},{lag})"
        for window in self.windows:
            for statistic in self.rolling:
                yield f"{statistic}({column_name},{window})"
            for band in _frequency_bands(window, self.n_bands):
                yield f"power({column_name},{window},{band[0]}..{band[-1]})"

    def of(self, values: Floats) -> Iterator[Floats]:
        """The values of each feature of one column."""
        for lag in self.lags:
            padding = np.full(min(lag, len(values)), np.nan)
            yield np.concatenate([padding, values[:-lag]])
        for window in self.windows:
            for statistic in self.rolling:
                summarise = partial(ROLLING[statistic], axis=1)
                yield from _summarise_windows(values, window, summarise, n_outputs=1)
            if self.n_bands:
                summarise = partial(_band_powers, bands=_frequency_bands(window, self.n_bands))
                yield from _summarise_windows(values, window, summarise, n_outputs=self.n_bands)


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
