"""Find values that lie far beyond all the others: slips, and codes that stand for "missing"."""

import re

import numpy as np
from scipy.stats import binom, norm, rankdata

from featwalk._data.dataset import Dataset
from featwalk._data.table import Origin, Table
from featwalk._data.targets import Numbers
from featwalk._plan.identifiers import find_identifiers
from featwalk._plan.variables import target_scores
from featwalk._utils.arrays import Floats, Indices, Mask

WILD_FACTOR = 8  # A wild value lies this many times as far from the median as any other.
FEW_ROWS = 5  # So many may be wild in any table...
MAX_WILD_SHARE = 0.05  # ...and this share in a long one.
MAX_CODED_SHARE = 0.3  # Of the rows, if they all hold a code.
MIN_ORDINARY_ROWS = 20  # That differ from the median, so that they show a spread.
# A column explains wild rows if, over all the columns, chance would set them so far apart this
# rarely.
MAX_CHANCE = 0.005
MAX_EXPLAINING_CELLS = 50_000_000

CODE_FACTOR = 3  # As WILD_FACTOR, for a value that is spelled like a code.
MIN_Z = 3  # Standard errors by which the target differs on the rows of a code that tells of it.
HUGE = 1e30  # Raster files mark an empty cell with the largest or smallest 32-bit float.
_CODE = re.compile(r"-99|-?9{2,}[789](\.9+)?|-?99\.9+|-8{3,}|-32768|32767|65535|-?214748364[78]")


def find_wild_rows(data: Dataset, excluded: Mask) -> Indices:
    """The rows whose target is wild: a code, or a far-out value that no column explains."""
    wild = np.zeros(data.n_rows, bool)
    for part in data.target.parts:
        if isinstance(part, Numbers) and (is_far := _far_out(part.y)).any():
            is_code = all(map(_is_code, np.unique(part.y[is_far]).tolist()))
            if is_code or not _is_explained(data.table, is_far, excluded):
                wild |= is_far
    return np.flatnonzero(wild)


def find_missing_codes(table: Table) -> dict[int, list[float]]:
    """By column, the values such as -9999 that lie apart from all its others."""
    if table.is_sparse or table.n_rows < MIN_ORDINARY_ROWS:
        return {}
    codes = {}
    for column in np.flatnonzero(table.quantities()).tolist():
        cells = table.numbers[column]
        ends = {float(np.fmin.reduce(cells)), float(np.fmax.reduce(cells))}
        if any(map(_is_code, ends)) and (found := _codes_in(table.column(column))):
            codes[column] = found
    return codes


def tells_of_target(is_coded: Mask, data: Dataset) -> bool:
    """Whether the target differs on the coded rows, as it may where 999 stands for "never"."""
    scores = target_scores(data, np.arange(data.n_rows))
    flags = is_coded - is_coded.mean()
    errors = np.linalg.norm(flags) * scores.std(axis=0)
    return bool(is_coded.sum() >= FEW_ROWS and (np.abs(flags @ scores) > MIN_Z * errors).any())


def _is_code(value: float) -> bool:
    size = abs(value)
    return size >= HUGE or (size >= 99 and bool(_CODE.fullmatch(f"{value:.10g}")))


def _codes_in(values: Floats) -> list[float]:
    distinct = np.unique(values[~np.isnan(values)])
    at_ends = np.unique([*distinct[:3], *distinct[-3:]]).tolist()
    spelled = [value for value in at_ends if _is_code(value)]
    others = distinct[~np.isin(distinct, spelled)]
    if len(others) < 2:
        return []
    low, high = others[0], others[-1]
    margin = CODE_FACTOR * (high - low)
    # A negative code stands out from amounts that cannot be negative, however widely they spread.
    return [
        code for code in spelled if not low - margin <= code <= high + margin or code < 0 <= low
    ]


def _far_out(values: Floats) -> Mask:
    """The values beyond the last wide gap in their distances from the median."""
    distances = np.abs(values - np.median(values))
    furthest = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances)]
    ordered = distances[furthest]
    most = max(FEW_ROWS, MAX_WILD_SHARE * len(values))
    is_far = np.zeros(len(values), bool)
    for n_wild in (1 + np.flatnonzero(ordered[:-1] > WILD_FACTOR * ordered[1:])).tolist():
        if len(ordered) - n_wild < MIN_ORDINARY_ROWS or n_wild > MAX_CODED_SHARE * len(values):
            break
        if n_wild <= most or all(map(_is_code, np.unique(values[furthest[:n_wild]]).tolist())):
            is_far[furthest[:n_wild]] = True
    return is_far


def _is_explained(table: Table, is_wild: Mask, excluded: Mask) -> bool:
    """Whether some feature sets these rows apart. An id or a date marks any run of slips."""
    features = ~(excluded | find_identifiers(table) | table.came_from(Origin.DATE))
    columns = np.flatnonzero(features)[: max(1, MAX_EXPLAINING_CELLS // table.n_rows)].tolist()
    n_columns = len(columns)
    for column in columns:
        values = table.column(column)
        is_categorical = bool(table.categorical[column])
        if n_columns * _chance_so_apart(values, is_categorical, is_wild) < MAX_CHANCE:
            return True
        is_known = ~np.isnan(values)
        if not is_categorical and is_known[is_wild].all():  # One row is enough, if wild in both.
            is_far = _far_out(values[is_known])
            if is_far[is_wild[is_known]].all() and not any(map(_is_code, values[is_wild].tolist())):
                return True
    return False


def _chance_so_apart(values: Floats, is_categorical: bool, is_wild: Mask) -> float:
    """That random rows would share one value as often or, of numbers, lie as high, low or close."""
    n_rows, n_wild = len(values), int(is_wild.sum())
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    hits = np.bincount(levels[is_wild], minlength=len(counts))
    shared = hits > 1
    tails = binom.sf(hits[shared] - 1, n_wild, counts[shared] / n_rows) * len(counts)
    chances = [tails.min(initial=1)]
    if not is_categorical and len(counts) > 1:
        ranks = rankdata(levels) / n_rows
        ends = np.cumsum(counts) / n_rows
        low, high = levels[is_wild].min(), levels[is_wild].max()
        span = ends[high] - ends[low] + counts[low] / n_rows
        chances.append(n_wild * span ** (n_wild - 1))
        for scores in (ranks, np.abs(ranks - 0.5)):
            if scores.std() > 1e-9:
                z = (scores[is_wild].mean() - scores.mean()) * n_wild**0.5 / scores.std()
                chances.append(2 * norm.sf(abs(z)))
    return float(len(chances) * min(chances))
