"""Any array, sparse matrix or data frame, seen as columns of numbers.

``reading`` makes a ``Table`` of the user's X, and ``encoding`` turns one column into numbers.
``text`` reads numbers and dates from text, and ``integers`` keeps long codes distinct. ``names``
finds the columns that a parameter such as ``include`` refers to.
"""

from featwalk._data.table.base import Origin, Table
from featwalk._data.table.encoding import is_missing, number_categories, standard_spelling
from featwalk._data.table.integers import distinct_floats, exact_cells, has_long_integers
from featwalk._data.table.reading import check_shape, read_table

__all__ = [
    "Origin",
    "Table",
    "check_shape",
    "distinct_floats",
    "exact_cells",
    "has_long_integers",
    "is_missing",
    "number_categories",
    "read_table",
    "standard_spelling",
]
