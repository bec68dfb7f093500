"""Notice columns that only name or count the rows."""

import re

import numpy as np

from featwalk._core.arrays import Floats, Mask
from featwalk._core.table import Table

MIN_ROWS, GLANCE = 20, 200
DISTINCT = 0.95  # Of the rows; a file may hold a few twice.
_WORDS = "id|uid|uuid|guid|key|index|idx|no|nr|num|number|code|ref|serial|row"
_NAME = re.compile(rf"(?i:(^|[\W_])({_WORDS})\.?$|^(id|row)[\W_]|^unnamed)|[a-z](Id|ID)$|#$")


def find_identifiers(table: Table) -> Mask:
    """Nearly every row has its own value, and that is text, a running count or a named number."""
    found = np.zeros(table.n_columns, bool)
    if table.n_rows < MIN_ROWS:
        return found
    suspects = table.categorical | table.quantities()
    if table.is_sparse:
        suspects &= np.diff(table.numbers.indptr) >= DISTINCT * table.n_rows
    for index in np.flatnonzero(suspects).tolist():
        glance = table.stored(index)[1] if table.is_sparse else table.numbers[index]
        if (np.asarray(glance[:GLANCE], float) % 1 > 0).any():
            continue
        is_named = bool(table.names and _NAME.search(str(table.names[index])))
        found[index] = _names_rows(table.column(index), is_named or table.categorical[index])
    return found


def _names_rows(values: Floats, is_a_label: bool) -> bool:
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) < DISTINCT * len(values) or (distinct % 1).any():
        return False
    # A count has few gaps, unless rows were filtered out, and then it is still in order.
    density = len(distinct) / (np.ptp(distinct) + 1)
    return bool(is_a_label or density >= (0.25 if (np.diff(known) > 0).all() else 0.9))
