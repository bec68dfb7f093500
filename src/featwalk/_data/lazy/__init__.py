"""Tables that are not in memory, and the samples that are drawn from them."""

from featwalk._data.lazy.engines import as_lazy, select_lazily
from featwalk._data.lazy.files import check_schemas
from featwalk._data.lazy.sampling import Sample, Sampler, draw_together
from featwalk._data.lazy.table import LazyTable
from featwalk._data.table.reading import is_lazy

__all__ = [
    "LazyTable",
    "Sample",
    "Sampler",
    "as_lazy",
    "check_schemas",
    "draw_together",
    "is_lazy",
    "select_lazily",
]
