"""Any array, sparse matrix or data frame, seen as columns of numbers.

``reading`` makes a ``Table`` of the user's X, and ``encoding`` turns one column into numbers.
``text`` reads numbers and dates from text, and ``text_types`` decides whether a column holds them.
``references`` finds the columns that a parameter such as ``include`` names, and ``integers``
keeps long codes distinct. ``lineage`` knows what a constructed column was built on.
"""

from featwalk._core.table.base import Origin, Table
from featwalk._core.table.encoding import is_missing, number_categories, standard_spelling
from featwalk._core.table.integers import distinct_floats, exact_cells, has_long_integers
from featwalk._core.table.reading import check_shape, read_table, table_of_columns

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
    "table_of_columns",
]
