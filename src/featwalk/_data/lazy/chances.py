"""Each row's chance to be drawn, and the seeded numbers that decide whether it is.

Both depend only on a row's position and on its target, group, time and weight. So the features have
no say in a sample, and neither has the way in which the table is cut into files or batches.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from featwalk._utils.arrays import Floats, Indices

RARE_SHARE = 0.25  # Of a sample: about the most that is added for the rare rows.
MAX_LEVELS = 1000  # A target with no more values has a stratum for each.
TAILS = (5, 20)  # In standard deviations from the median. Each starts a stratum.
USUAL_SHARE = 0.5  # A number that so many rows have, such as zero, is a stratum too.
HEAVY_WEIGHT = 4  # Times the mean. A heavier row's chance grows with its weight.
UNSEEN_ROWS = 0.5  # What a stratum counts for if the pilot sample has none of it.


def uniforms(keys: NDArray[Any], seed: int, stream: int) -> Floats:
    """A number from 0 up to 1 for each whole number: the output of SplitMix64 at that step."""
    state = np.random.SeedSequence([seed, stream]).generate_state(1, np.uint64)
    bits = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + state
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53)


def plain_cells(series: Any) -> pa.Array:
    """A column in a form that is the same for every engine and batch. NaN becomes null."""
    cells = series.to_arrow()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_decimal(cells.type) and cells.type.scale:
        cells = cells.cast(pa.float64())
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float64())
        return pc.if_else(pc.is_nan(cells), None, cells)
    return cells.cast(pa.large_string()) if pa.types.is_string(cells.type) else cells


def group_keys(cells: pa.Array, positions: Indices) -> NDArray[np.int64]:
    """A whole number for each row's group. A row without one is a group of its own."""
    encoded = cells.dictionary_encode()
    names = encoded.dictionary
    is_binary = pa.types.is_fixed_size_binary(getattr(names.type, "storage_type", names.type))
    if not (is_binary or names.type in (pa.binary(), pa.large_binary())):
        names = names.cast(pa.large_string())
    keys = np.fromiter(map(zlib.crc32, names.cast(pa.large_binary()).to_pylist()), np.int64)
    places = encoded.indices.fill_null(-1).to_numpy()
    return np.where(places < 0, -1 - positions, np.append(keys, 0)[places])


def as_floats(cells: Any) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False), float)


def is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


@dataclass(frozen=True)
class Strata:
    """A target column's classes, or its usual value, its bulk and its tails."""

    of_cells: Callable[[pa.Array], Indices]
    shares: Floats  # Of the table's rows.
    n_seen: int

    @classmethod
    def of(cls, pilot: pa.Array) -> Self:
        """From a uniform sample of the column."""
        levels = pilot.unique()
        if len(levels) <= MAX_LEVELS:
            of_cells, n_strata = partial(_level_of, levels), len(levels) + 1
        elif is_number(pilot.type):
            values = as_floats(pilot)
            values = values[np.isfinite(values)]
            median = np.median(values)
            usual = [0.0] if np.mean(values == median) >= USUAL_SHARE else []
            edges = np.array([*usual, *(values.std() * np.array(TAILS))])
            of_cells, n_strata = partial(_tail_of, median, edges), len(edges) + 1
        else:
            of_cells, n_strata = partial(_level_of, levels[:0]), 1
        counts = np.bincount(of_cells(pilot), minlength=n_strata)
        shares = np.maximum(counts, UNSEEN_ROWS) / len(pilot)
        return cls(of_cells, shares, int(np.count_nonzero(counts)))

    def boosts(self, cells: pa.Array, rare_share: float) -> Floats:
        """How many times the usual chance each row needs, for its stratum to get its share."""
        return np.asarray(
            np.maximum(rare_share / self.n_seen / self.shares, 1)[self.of_cells(cells)]
        )


def _level_of(levels: pa.Array, cells: pa.Array) -> Indices:
    return np.asarray(pc.index_in(cells, levels).fill_null(len(levels)).to_numpy())


def _tail_of(median: float, edges: Floats, cells: pa.Array) -> Indices:
    return np.searchsorted(edges, np.abs(as_floats(cells) - median))


@dataclass(frozen=True)
class Rarity:
    """Says how much likelier than a usual row each one should be drawn."""

    strata: dict[str, Strata]
    weight: str | None = None
    mean_weight: float = 1.0

    @classmethod
    def of(cls, pilot: pa.Table, targets: Sequence[str], weight: str | None) -> Self:
        strata = {name: Strata.of(pilot[name].combine_chunks()) for name in targets}
        mean_weight = as_floats(pilot[weight]).mean() if weight is not None else 0
        return cls(strata, weight, mean_weight) if mean_weight > 0 else cls(strata)

    def boosts(self, keys: pa.Table) -> Floats:
        boosts = np.ones(len(keys))
        for name, strata in self.strata.items():
            wanted = strata.boosts(keys[name].combine_chunks(), RARE_SHARE / len(self.strata))
            boosts = np.maximum(boosts, wanted)
        if self.weight is not None:
            weights = as_floats(keys[self.weight])
            boosts = np.maximum(boosts, weights / (HEAVY_WEIGHT * self.mean_weight))
        return boosts
