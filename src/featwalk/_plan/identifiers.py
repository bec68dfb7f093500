"""Notice columns that only name or count the rows."""

import re

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._plan.variables import target_scores
from featwalk._utils.arrays import Mask

# In fewer rows than this, any column may have no value twice.
MIN_ROWS = 20
# A fraction in this many first rows rules a column out, which spares sorting most columns.
N_ROWS_TO_PEEK = 200
# Distinct values as a share of the rows. It is below 1, since a file may hold a few rows twice.
MIN_DISTINCT_SHARE = 0.95
MIN_DISTINCT_SHARE_IF_NAMED = 0.7
# The share of the whole numbers in its range that a running count holds. It has few gaps, unless
# rows were filtered out, and then it still ascends.
MIN_DENSITY = 0.9
MIN_DENSITY_IF_ASCENDING = 0.25
MAX_SAMPLED_DENSITY = 2  # As a sample suggests it. With more, the table must repeat some values.
MAX_GAP = 100  # Between a sample's rows, as a multiple of the mean gap.
MIN_Z = 4  # Standard errors, for a trend in the target.
MAX_RUNS_PER_CLASS = 3  # As after two sorted files are joined.
MAX_SHUFFLED_COUNTS = 1  # Without a name. More are columns that were replaced by their ranks.

_IDENTIFIER_NAME = re.compile(
    r"""
    (?i:
        # The last word, as in "order_id" or "Serial no."
        (^|[\W_]) (id|uid|uuid|guid|key|idx|no|nr|ref|serial|row) \.?$
        # These words also end the names of quantities, such as "reynolds_number".
        | (^|order|account|acct|invoice|serial|phone|ticket|case|policy|customer|client|patient
            |record|claim|loan|card|sample|receipt|transaction|reference|tracking|booking|member
            |employee|student|user|item|product|part|bar|contract|application|document|line|row)
          [\W_]* (id|number|num|code|index) \.?$
        | ^id[\W_]        # The first word.
        | ^unnamed        # An index that pandas wrote and read back.
    )
    | [a-z](Id|ID)$       # As in "customerId".
    | \#$
    """,
    re.VERBOSE,
)


def find_identifiers(table: Table, thinning: float = 1) -> Mask:
    """Mark the identifiers.

    Nearly every row has its own value, and the column is text, or a running count, or whole numbers
    under a name such as ``id``. If this is a sample, each row stands for ``thinning`` rows.
    """
    found = np.zeros(table.n_columns, bool)
    if table.n_rows < MIN_ROWS:
        return found
    candidates = table.categorical | table.quantities()
    if table.is_sparse:
        n_stored = np.diff(table.numbers.indptr)
        candidates &= n_stored >= MIN_DISTINCT_SHARE * table.n_rows
    else:  # A narrow range cannot hold that many whole numbers. This spares a table of counts.
        spans = np.array([float(cells.max()) - float(cells.min()) for cells in table.numbers])
        candidates &= ~(spans + 1 < MIN_DISTINCT_SHARE_IF_NAMED * table.n_rows)
    for index in np.flatnonzero(candidates).tolist():
        found[index] = is_identifier(table, index, thinning)
    shuffled = [
        index for index in np.flatnonzero(found).tolist() if _is_shuffled_count(table, index)
    ]
    if len(shuffled) > MAX_SHUFFLED_COUNTS:
        found[shuffled] = False
    return found


def acts_as_quantity(data: Dataset, index: int, thinning: float = 1) -> bool:
    """Whether a count that need not number the rows, such as a rank or a dose, has a trend.

    One that was given out after the rows were sorted by their target has more: it sorts them.
    """
    table = data.table
    if _has_identifier_name(table, index) or table.categorical[index]:
        return False
    first = 1 + MAX_GAP * (thinning - 1)
    if not _is_shuffled_count(table, index) and np.nanmin(table.column(index)) <= first:
        return False
    rows = np.argsort(data.table.column(index), kind="stable")
    target = data.target.as_column()[rows]
    steps = np.diff(target)
    if data.target.is_categorical:
        is_sorted = int(np.count_nonzero(steps)) < MAX_RUNS_PER_CLASS * len(np.unique(target))
    else:
        is_sorted = bool((steps >= 0).all() or (steps <= 0).all())
    scores = target_scores(data, rows)
    places = np.arange(len(rows))[:, None] - (len(rows) - 1) / 2
    z_scores = (
        (places * scores).sum(axis=0) / np.linalg.norm(places) / scores.std(axis=0).clip(1e-12)
    )
    return bool(not is_sorted and np.abs(z_scores).max() > MIN_Z)


def _is_shuffled_count(table: Table, index: int) -> bool:
    is_named = _has_identifier_name(table, index) or table.categorical[index]
    return not (is_named or (np.diff(table.column(index)) > 0).all())


def _has_identifier_name(table: Table, index: int) -> bool:
    return bool(table.names and _IDENTIFIER_NAME.search(str(table.names[index])))


def is_identifier(table: Table, index: int, thinning: float = 1) -> bool:
    """The same test for one column, whatever its type."""
    if _starts_with_a_fraction(table, index):
        return False
    is_named = _has_identifier_name(table, index)
    values = table.column(index)
    distinct = np.unique(values[~np.isnan(values)])
    least = MIN_DISTINCT_SHARE_IF_NAMED if is_named else MIN_DISTINCT_SHARE
    if len(distinct) < least * len(values) or (distinct % 1).any():
        return False
    if is_named or table.categorical[index]:
        return True
    density = len(distinct) / (np.ptp(distinct) + 1)
    if len(distinct) == len(values) and density * thinning <= MAX_SAMPLED_DENSITY:
        density *= thinning
    is_ascending = (np.diff(values[~np.isnan(values)]) > 0).all()
    return bool(density >= (MIN_DENSITY_IF_ASCENDING if is_ascending else MIN_DENSITY))


def _starts_with_a_fraction(table: Table, index: int) -> bool:
    cells = table.stored(index)[1] if table.is_sparse else table.numbers[index]
    return bool((np.asarray(cells[:N_ROWS_TO_PEEK], float) % 1 > 0).any())
