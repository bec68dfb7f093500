"""A plain list of columns, in the shape of a selector, so that `assess` can take it."""

from typing import Any

from sklearn.base import BaseEstimator

from featwalk._data.dataset import Dataset
from featwalk._data.table import Table
from featwalk._engine.engine import Progress
from featwalk._utils.arrays import Mask
from featwalk._utils.checks import InputError
from featwalk.selectors._interface import Selection, Selector, SelectorSettings


class FixedColumns(Selector, BaseEstimator):  # type: ignore[misc]
    """Keeps the same columns on any rows. They are given by name, by index or as a mask."""

    def __init__(self, columns: list[Any]) -> None:
        self.columns = columns

    def _select(
        self, data: Dataset, *, left_out: Mask | None = None, progress: Progress | None = None
    ) -> Selection:
        return Selection(self._named_columns(data.table))

    def _settings(self) -> SelectorSettings:
        return SelectorSettings()

    def _named_columns(self, table: Table) -> Mask:
        columns = table.mask(self.columns, "The list of columns")
        if not columns.any():
            raise InputError("The list of columns is empty. Name at least one.")
        return columns
