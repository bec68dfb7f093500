"""Tell whole numbers that are codes from those that are quantities, by what their order carries.

Each distinct value is a *level*. A one-way analysis of variance shows whether the levels differ in
some *response*: the target for a column, and the columns for a target. A quantity's level means
follow a curve, so that neighbours are alike. Those of codes jump about.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special
from scipy.optimize import isotonic_regression

from featwalk._data.dataset import Dataset
from featwalk._data.table import Origin, Table
from featwalk._data.targets.base import MAX_WHOLE_NUMBER_CLASSES, REGRESSION
from featwalk._data.targets.classes import MAX_CLASSES, RARE_CLASS_ROWS
from featwalk._stats.ranks import normal_scores
from featwalk._utils.arrays import Floats, Indices, Mask

# The chance of finding differences between levels in a table of noise.
FALSE_ALARM_RATE = 1e-4
# The chance that shuffled codes seem to be in a meaningful order.
CHANCE_ORDER_RATE = 2e-3
# Of the variance between levels, the share that no parabola explains, if they are codes.
MIN_ROUGH_SHARE = 1 / 3
# A rising or falling staircase that explains this share of it shows a quantity, such as a rating.
MAX_MONOTONE_SHARE = 0.8
# The least von Neumann ratio of codes. It is about 1 for shuffled levels, and 0 for a smooth curve.
MIN_JUMPINESS = 0.5
MIN_JUMPINESS_IF_HINTED = 0.3
# Class codes usually run on without gaps. They take this share of the numbers in their range.
MIN_DENSITY = 0.8
MAX_COUNT_LIKENESS = 0.6  # The autocorrelation of their counts.
# Counts have one peak if that leaves at most this share of their variance. Fewer levels often do.
MAX_PEAK_MISFIT = 0.05
MIN_LEVELS_OF_A_PEAK = 7
MIN_COLUMNS_OF_ONE_SCALE = 20  # So many with one range are measurements, as pixels are.
YEARS = (1800, 2100)

# These bound the time on a large table.
MAX_ROWS = 50_000
MAX_UNHINTED_COLUMNS = 2000
MAX_RESPONSE_CELLS = 2_000_000
MAX_INDICATORS = 20  # Of a category's or a target's commonest classes.
MAX_COVARIATES = 20
N_ROWS_TO_PEEK = 50

_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(code|cd|id|key|type|kind|category|cat|zip|zipcode|postcode|region)$)"
    r"|[a-z](Code|Id|ID|Type)$"
)


def code_columns(data: Dataset) -> Mask:
    """Mark the numeric columns whose whole numbers tell of the target as levels, and not by order.

    A name such as ``region_code``, or digits held as text, lowers the bar but is never enough.
    A sparse table holds counts, so it has none.
    """
    table = data.table
    found = np.zeros(table.n_columns, bool)
    if table.is_sparse:
        return found
    rows = _sample(data.n_rows)
    numeric = np.flatnonzero(table.quantities()).tolist()
    has_code_name = [bool(_CODE_NAME.search(name)) for name in table.column_names()]
    is_hinted = table.came_from(Origin.TEXT) | has_code_name
    sought = [each for each in numeric if is_hinted[each] or len(numeric) <= MAX_UNHINTED_COLUMNS]
    candidates = [each for each in sought if _may_be_codes(table, each, rows, is_hinted[each])]
    ranges = [(np.nanmin(table.numbers[i]), np.nanmax(table.numbers[i])) for i in candidates]
    n_alike = Counter(ranges)
    candidates = [
        each
        for each, its_range in zip(candidates, ranges, strict=True)
        if is_hinted[each] or n_alike[its_range] < MIN_COLUMNS_OF_ONE_SCALE
    ]
    if not candidates:
        return found
    target = _target_responses(data, rows)
    others = sorted(set(numeric) - set(candidates))
    residuals = _residuals(target, _column_responses(table, others, rows))
    blocks = _shared_blocks(data, rows)
    rate = FALSE_ALARM_RATE / len(candidates)
    for index in candidates:
        values = np.asarray(table.numbers[index][rows], float)
        levels = _Levels.of(values, residuals, blocks)
        if levels is None or (levels.are_years and not has_code_name[index]):
            continue
        found[index] = _jump_about(levels, is_hinted[index], rate) and (
            is_hinted[index] or not _is_like_a_quantity(levels, _Levels.of(values, target, blocks))
        )
    return found


def target_is_codes(data: Dataset) -> bool | None:
    """Whether a regression's whole numbers are class codes. None if they may be, without proof."""
    if data.task != REGRESSION or len(data.target.parts) > 1 or (data.y % 1).any():
        return False
    counts = np.unique(data.y, return_counts=True)[1]
    is_plausible = MAX_WHOLE_NUMBER_CLASSES < len(counts) <= MAX_CLASSES
    if not is_plausible or np.median(counts) < RARE_CLASS_ROWS / 2:
        return False
    table = data.table
    rows = _sample(data.n_rows)
    numeric = np.flatnonzero(~table.categorical).tolist()
    of_numbers = _column_responses(table, numeric, rows)
    categories = np.flatnonzero(table.categorical)[: _n_affordable(rows) // MAX_INDICATORS + 1]
    indicators = [_indicators(table.column(index)[rows]) for index in categories]
    # The squares show a target that grows towards both ends of a column.
    responses = np.hstack([of_numbers, of_numbers**2, *indicators])
    levels = _Levels.of(data.y[rows], responses, _shared_blocks(data, rows))
    if levels is None:
        return False

    rate = FALSE_ALARM_RATE / responses.shape[1]
    is_rough = levels.p_values(degree=2) < rate
    is_ordered = levels.order_p_values() < CHANCE_ORDER_RATE / responses.shape[1]
    is_numbered = levels.are_consecutive and levels.values[0] in (0, 1)
    if is_ordered.any():
        is_jumpy = is_rough.any() and levels.jumpiness(is_ordered) > MIN_JUMPINESS_IF_HINTED
        return None if is_numbered and is_jumpy else False
    if not is_rough.any():
        return None if is_numbered else False
    if levels.jumpiness(is_rough) < MIN_JUMPINESS:
        return False
    # Each product's price has gaps, and goes with the product's columns just as a code would.
    varies_within_levels = levels.noise > 0.001
    shows_in_numbers = (is_rough & varies_within_levels)[: of_numbers.shape[1]].any()
    return True if levels.are_consecutive or (shows_in_numbers and levels.are_common) else None


def _jump_about(levels: "_Levels", is_hinted: bool, rate: float) -> bool:
    """Whether a column's level means differ, and in a way that no simple curve explains."""
    degree = 1 if is_hinted else 2
    if len(levels.counts) < degree + 2:
        return False
    telling = levels.p_values(degree) < rate / levels.means.shape[1]
    if not telling.any() or levels.monotone_share(telling) > MAX_MONOTONE_SHARE:
        return False
    if is_hinted:
        return levels.jumpiness(telling) > MIN_JUMPINESS_IF_HINTED
    is_rough = levels.rough_share(telling) > MIN_ROUGH_SHARE
    return is_rough and levels.jumpiness(telling) > MIN_JUMPINESS


def _is_like_a_quantity(of_residuals: "_Levels", of_target: "_Levels | None") -> bool:
    """Whether its order tells of the target, or its values gather around a typical one."""
    return of_residuals.have_one_peak or any(
        (each.order_p_values() < CHANCE_ORDER_RATE / each.means.shape[1]).any()
        for each in (of_residuals, of_target)
        if each is not None
    )


@dataclass(frozen=True)
class _Levels:
    """The analysis of variance. Where a method takes ``responses``, it pools over that mask."""

    values: Floats  # Sorted.
    counts: Floats
    means: Floats  # As (level, response). Each response has a mean of zero.
    noise: Floats  # Each response's variance within levels.
    kurtosis: Floats  # Each response's excess kurtosis, which is large for a rare class.

    @classmethod
    def of(cls, values: Floats, responses: Floats, blocks: Indices | None) -> "_Levels | None":
        """None if too few rows share a level.

        A block's rows at one level count once. Otherwise a patient's age would seem to be a code,
        for all that sets the patient apart.
        """
        known = ~np.isnan(values)
        distinct, levels = np.unique(values[known], return_inverse=True)
        responses = responses[known]
        if blocks is not None and len(distinct):
            cells, of_row = np.unique(blocks[known] * len(distinct) + levels, return_inverse=True)
            responses, levels = _means_by(of_row, responses), cells % len(distinct)
        if len(distinct) < 3 or len(levels) < 2 * len(distinct) or not responses.size:
            return None
        responses = responses - responses.mean(axis=0)
        means = _means_by(levels, responses)
        variances = np.maximum(np.mean(responses**2, axis=0), 1e-12)
        noise = np.sum((responses - means[levels]) ** 2, axis=0) / (len(levels) - len(distinct))
        kurtosis = np.mean(np.square(responses**2), axis=0) / variances**2 - 3
        counts = np.bincount(levels).astype(float)
        return cls(distinct, counts, means, np.maximum(noise, 1e-6 * variances), kurtosis)

    @property
    def are_years(self) -> bool:
        """Each year has shocks of its own, and is still no code."""
        return bool(YEARS[0] <= self.values[0] and self.values[-1] <= YEARS[1])

    @property
    def are_common(self) -> bool:
        """Whether nearly all levels have several rows, as a quantity's tails do not."""
        return bool(np.quantile(self.counts, 0.1) >= RARE_CLASS_ROWS)

    @property
    def are_consecutive(self) -> bool:
        """Whether they run on with few gaps, and their counts have no smooth peak or tail."""
        is_dense = len(self.values) >= MIN_DENSITY * (np.ptp(self.values) + 1)
        deviations = np.sqrt(self.counts) - np.sqrt(self.counts).mean()
        likeness = deviations[1:] @ deviations[:-1]
        return bool(is_dense and likeness <= MAX_COUNT_LIKENESS * (deviations @ deviations))

    @property
    def have_one_peak(self) -> bool:
        """Whether the counts rise from rare levels and fall again, as those of a rating do.

        Counts that only fall prove nothing, since codes are often numbered by frequency.
        """
        roots = np.sqrt(self.counts)
        peak = int(roots.argmax())
        if len(roots) < MIN_LEVELS_OF_A_PEAK or max(roots[0], roots[-1]) > roots[peak] / 2:
            return False
        sides = (roots[: peak + 1], roots[peak:][::-1])
        misfit = sum(np.sum((side - isotonic_regression(side).x) ** 2) for side in sides)
        return bool(misfit < MAX_PEAK_MISFIT * len(roots) * roots.var())

    def p_values(self, degree: int) -> Floats:
        """For each response, of the F-test that a polynomial in the ranks explains its means."""
        n_rows, n_levels = self.counts.sum(), len(self.counts)
        freedom = n_levels - 1 - degree
        # Heavy tails in small levels widen the statistic's distribution, as fewer degrees would.
        smallness = np.sum(1 / self.counts)
        widening = 1 + np.maximum(self.kurtosis, 0) * smallness / (2 * freedom)
        ratios = self._squares_off_curve(degree) / freedom / self.noise
        return np.asarray(special.fdtrc(freedom / widening**2, n_rows - n_levels, ratios))

    def order_p_values(self) -> Floats:
        """For each response, of a trend or of like neighbours, if the levels were shuffled."""
        errors = np.sqrt(self._variances + self.noise / self.counts[:, None])
        scores = self.means / errors
        scores /= np.maximum(np.sqrt(np.mean(scores**2, axis=0)), 1e-12)
        slopes = self._ranks[:, None] / errors
        trend = np.sum(slopes * scores, axis=0) / np.linalg.norm(slopes, axis=0)
        likeness = np.sum(scores[1:] * scores[:-1], axis=0) / np.sqrt(len(scores))
        return np.asarray(special.ndtr(-np.maximum(np.abs(trend), likeness)))

    def jumpiness(self, responses: Mask) -> float:
        """The von Neumann ratio of the means, less what noise adds to it."""
        weights = 1 / (1 / self.counts[1:] + 1 / self.counts[:-1])
        jumps = weights @ np.diff(self.means, axis=0) ** 2 - len(weights) * self.noise
        expected = 2 * weights.sum() * self._variances
        return float(jumps[responses].sum() / max(expected[responses].sum(), 1e-12))

    def rough_share(self, responses: Mask) -> float:
        rough = self._squares_off_curve(2) - (len(self.counts) - 3) * self.noise
        return float(rough[responses].sum() / max(self._signal[responses].sum(), 1e-12))

    def monotone_share(self, responses: Mask) -> float:
        explained = 0.0
        for means in self.means.T[responses]:
            fits = (isotonic_regression(sign * means, weights=self.counts).x for sign in (1, -1))
            explained += max(self.counts @ fit**2 for fit in fits)
        return float(explained / max(self._signal[responses].sum(), 1e-12))

    @cached_property
    def _ranks(self) -> Floats:
        """Each level's middle rank among the rows, from -0.5 to 0.5."""
        return np.asarray((np.cumsum(self.counts) - self.counts / 2) / self.counts.sum() - 0.5)

    @cached_property
    def _signal(self) -> Floats:
        """Each response's sum of squares between levels, less what noise adds to it."""
        squares = self.counts @ self.means**2
        return np.asarray(np.maximum(squares - (len(self.counts) - 1) * self.noise, 0))

    @cached_property
    def _variances(self) -> Floats:
        """Of each response's true level means."""
        n_rows = self.counts.sum()
        return np.asarray(self._signal / (n_rows - self.counts @ self.counts / n_rows))

    def _squares_off_curve(self, degree: int) -> Floats:
        roots = np.sqrt(self.counts)[:, None]
        basis = np.linalg.qr(roots * np.vander(self._ranks, degree + 1)).Q
        weighted = roots * self.means
        return np.asarray(np.sum((weighted - basis @ (basis.T @ weighted)) ** 2, axis=0))


def _sample(n_rows: int) -> Indices:
    """Always the same rows, so that the answer does not depend on the seed."""
    if n_rows <= MAX_ROWS:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, MAX_ROWS, replace=False))


def _shared_blocks(data: Dataset, rows: Indices) -> Indices | None:
    """None if every row stands alone."""
    blocks = data.blocks[rows]
    return blocks if len(np.unique(blocks)) < len(rows) else None


def _may_be_codes(table: Table, index: int, rows: Indices, is_hinted: bool) -> bool:
    """Whether it holds whole numbers, and enough. A parabola passes through any three means."""
    cells = table.numbers[index]
    if (np.asarray(cells[:N_ROWS_TO_PEEK], float) % 1 > 0).any():
        return False
    values = np.asarray(cells[rows], float)
    values = values[~np.isnan(values)]
    if not len(values) or (values != np.floor(values)).any():
        return False
    return bool(values.max() >= values.min() + (2 if is_hinted else 3))


def _means_by(levels: Indices, responses: Floats) -> Floats:
    shares = 1 / np.bincount(levels)[levels]
    return np.asarray(sparse.csc_array((shares, levels, np.arange(len(levels) + 1))) @ responses)


def _target_responses(data: Dataset, rows: Indices) -> Floats:
    responses = [
        _indicators(part.as_column()[rows])
        if part.is_categorical
        else normal_scores(part.as_column()[rows, None])
        for part in data.target.parts[:MAX_INDICATORS]
    ]
    return np.hstack(responses)


def _column_responses(table: Table, columns: list[int], rows: Indices) -> Floats:
    """The normal scores of as many of these columns as are affordable, and 0 where missing."""
    columns = columns[:: len(columns) // _n_affordable(rows) + 1]
    responses = np.zeros((len(rows), len(columns)))
    for place, index in enumerate(columns):
        values = table.column(index)[rows]
        known = ~np.isnan(values)
        if known.any():
            responses[known, place] = normal_scores(values[known])
    return responses


def _n_affordable(rows: Indices) -> int:
    return min(MAX_RESPONSE_CELLS // len(rows), 2000)


def _indicators(values: Floats) -> Floats:
    """Of the commonest values. Of two, one says it all."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else MAX_INDICATORS]
    return np.asarray(levels[:, None] == commonest, float)


def _residuals(responses: Floats, covariates: Floats) -> Floats:
    """Take out what the most correlated covariates explain, so that a weaker column shows."""
    responses = responses - responses.mean(axis=0)
    strengths = np.linalg.norm(covariates.T @ responses, axis=1)
    n_used = min(MAX_COVARIATES, len(responses) // 20)
    used = covariates[:, np.argsort(-strengths, kind="stable")[:n_used]]
    return np.asarray(responses - used @ np.linalg.lstsq(used, responses)[0])
