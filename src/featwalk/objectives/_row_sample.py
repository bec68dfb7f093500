"""On a tall table a model sees a sample of the rows, so that its cost stops growing."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.folds import Fold
from featwalk._data.targets.base import REGRESSION
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import check_count

MAX_ROWS = 30_000
MIN_SAMPLE_ROWS = 100
RARE_SHARE = 0.25  # Of the sample: the most that is set aside for the rare rows.
# A number is rare if it differs from one that this share of the rows have, such as zero...
USUAL_SHARE = 0.9
EXTREME_LOSS = 25  # ...or if its squared error is this many times the mean: five deviations.
# They keep these draws apart from each other, and from the run's other uses of its seed.
TRAIN_STREAM = 2
TEST_STREAM = 3


class RowSample(NamedTuple):
    """Some of a fold's training rows, or of its test rows."""

    rows: Indices
    factors: Floats  # On each row's weight. They are below 1 for rows that were oversampled.


@dataclass(frozen=True)
class RowSampler:
    """Draws about ``max_rows`` rows from each side of a fold that has more."""

    strata: Indices
    max_rows: int | None
    seed: int
    tests_every_row: bool = False  # If so only the training rows are sampled.

    @classmethod
    def of(cls, data: Dataset, max_rows: int | None, seed: int) -> "RowSampler":
        is_sampled = max_rows is not None and data.n_rows > max_rows
        if is_sampled and data.task == REGRESSION:
            strata = np.max([_rarity(part.y, data.weights) for part in data.target.parts], axis=0)
            return cls(np.unique(strata, return_inverse=True)[1], max_rows, seed)
        return cls(data.target.strata, max_rows, seed)

    def takes_all(self, fold: Fold) -> bool:
        return self.max_rows is None or max(len(fold.train), len(fold.test)) <= self.max_rows

    def draw(self, fold: Fold, replicate: int) -> tuple[RowSample, RowSample]:
        """Each replicate learns from other rows, but all are tested on the same ones."""
        train = self._draw(fold.train, [self.seed, TRAIN_STREAM, replicate])
        if self.tests_every_row:
            return train, RowSample(fold.test, np.ones(len(fold.test)))
        return train, self._draw(fold.test, [self.seed, TEST_STREAM])

    def _draw(self, rows: Indices, entropy: list[int]) -> RowSample:
        """Rare rows get more than their share, and are weighted down to match."""
        if self.max_rows is None or len(rows) <= self.max_rows:
            return RowSample(rows, np.ones(len(rows)))
        strata = self.strata[rows]
        counts = np.maximum(np.bincount(strata), 1)
        share = self.max_rows / len(rows)
        min_rows = RARE_SHARE * self.max_rows / len(counts)
        chances = np.clip(min_rows / counts, share, 1)
        is_drawn = np.random.default_rng(entropy).random(len(rows), np.float32) < chances[strata]
        return RowSample(rows[is_drawn], share / chances[strata[is_drawn]])


def _rarity(y: Floats, weights: Floats) -> Indices:
    """0 for most rows, 1 where a mostly constant target differs, and 2 for an extreme value."""
    differs = y != np.median(y)
    losses = weights * (y - np.average(y, weights=weights)) ** 2
    is_unusual = differs & (differs.mean() <= 1 - USUAL_SHARE)
    return np.where(losses > EXTREME_LOSS * losses.mean(), 2, is_unusual).astype(np.intp)


def check_max_rows(max_rows: int | None) -> None:
    if max_rows is not None:
        check_count("max_rows", max_rows, MIN_SAMPLE_ROWS)


def is_uneven(*samples: RowSample) -> bool:
    """Whether some rows had a better chance to be drawn than others."""
    return bool(np.ptp(np.concatenate([each.factors for each in samples])) > 1e-9)
