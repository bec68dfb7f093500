"""Features of ordered rows. Each uses its row and earlier ones, and is NaN until it has enough."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featwalk._core.arrays import Floats

ROLLING: dict[str, Callable[..., Floats]] = {
    "mean": np.mean,
    "std": np.std,
    "min": np.min,
    "max": np.max,
}
CELLS_PER_CHUNK = 2_000_000


def history_names(
    name: str,
    lags: Collection[int],
    windows: Collection[int],
    rolling: Collection[str],
    n_bands: int,
) -> Iterator[str]:
    yield from (f"lag({name},{lag})" for lag in lags)
    for window in windows:
        yield from (f"{statistic}({name},{window})" for statistic in rolling)
        yield from (f"power({name},{window},{b[0]}..{b[-1]})" for b in _bands(window, n_bands))


def history_features(
    values: Floats,
    lags: Collection[int],
    windows: Collection[int],
    rolling: Collection[str],
    n_bands: int,
) -> Iterator[Floats]:
    for lag in lags:
        yield np.concatenate([np.full(min(lag, len(values)), np.nan), values[:-lag]])
    for window in windows:
        for statistic in rolling:
            yield from _over_windows(values, window, partial(ROLLING[statistic], axis=1), 1)
        if bands := _bands(window, n_bands):
            yield from _over_windows(values, window, partial(_band_power, bands=bands), len(bands))


def _bands(window: int, n_bands: int) -> list[range]:
    """Frequencies in cycles a window, from 1 to the highest, in bands of about equal width."""
    edges = 1 + np.arange(n_bands + 1) * (window // 2) // max(n_bands, 1)
    return [range(edges[band], edges[band + 1]) for band in range(n_bands)]


def _band_power(windows: Floats, bands: list[range]) -> Floats:
    """Scaled so that the bands add up to the window's variance."""
    length = windows.shape[1]
    power = 2 * np.abs(np.fft.rfft(windows) / length) ** 2
    if length % 2 == 0:
        power[:, -1] /= 2  # The highest frequency is its own mirror image.
    return np.add.reduceat(power, [band.start for band in bands], axis=1)


def _over_windows(
    values: Floats, window: int, summarise: Callable[[Floats], Floats], n_outputs: int
) -> Floats:
    """(output, row)"""
    summaries, step = np.full((len(values), n_outputs), np.nan), max(1, CELLS_PER_CHUNK // window)
    for end in range(window - 1, len(values), step):
        windows = sliding_window_view(values[end - window + 1 : end + step], window)
        summaries[end : end + step] = summarise(windows).reshape(-1, n_outputs)
    return summaries.T
