"""Compute expressions on a table, with lookup tables that are given or learned out of fold."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.table import Origin, Table
from featwalk._utils.arrays import Floats, Indices
from featwalk._utils.checks import InputError
from featwalk.construction._expressions import (
    HISTORY,
    LEAVES,
    LOOKUPS,
    Expression,
    defined,
    number,
    row_wise,
)
from featwalk.construction._history import ROLLING, HistoryFeatures, Panel
from featwalk.construction._spellings import respelled

N_LOOKUP_FOLDS = 5
N_LOOKUP_PERIODS = 20  # With times, a row's lookups are learned from the periods before its own.
PRIOR_ROWS = 10  # A level's target mean is shrunk as if it had so many more rows of average target.
LOOKUP_STREAM = 4  # Keeps the folds of the lookups apart from the run's other uses of its seed.


class Order(NamedTuple):
    """The columns by which lags and windows go. Without them, rows are one series as they stand."""

    time: str | None = None
    unit: str | None = None


class Lookup(NamedTuple):
    """A number for each tuple of keys, in which a missing key is None."""

    table: dict[tuple[Any, ...], float]
    default: float  # For keys that it lacks.


class Levels(NamedTuple):
    """The distinct tuples of some keys, and each row's place among them."""

    codes: Indices
    keys: list[tuple[Any, ...]]


class Evaluator(ABC):
    """Computes expressions on all the rows of a table, whose columns it knows by name."""

    def __init__(self, table: Table, order: Order) -> None:
        self.table = table
        self.order = order
        self.places = {name: index for index, name in enumerate(table.column_names().tolist())}
        self._levels: dict[Expression, Levels] = {}

    def feature(self, expression: Expression) -> Floats:
        """Its values as an output: finite, or else missing."""
        with np.errstate(all="ignore"):
            return defined(np.broadcast_to(self.of(expression), self.table.n_rows))

    def of(self, expression: Expression) -> Floats:
        op, args, value = expression
        if op in LEAVES:
            return self._numbers(value, are_dates=op == "date")
        if op in LOOKUPS:
            return self._looked_up(expression)
        if op in HISTORY:
            if value > self.table.n_rows:
                return np.full(self.table.n_rows, np.nan)
            lags, windows = ([value], []) if op == "lag" else ([], [value])
            history = HistoryFeatures(lags, windows, [op.removeprefix("rolling_")], n_bands=0)
            return next(history.of(self.of(args[0]), self.panel))
        values: Floats = row_wise(expression, [self.of(arg) for arg in args])
        return values

    @abstractmethod
    def _looked_up(self, expression: Expression) -> Floats: ...

    @cached_property
    def panel(self) -> Panel:
        time, unit = (None if name is None else self.places[name] for name in self.order)
        return Panel.of(self.table, unit, time)

    def levels(self, keys: tuple[Expression, ...]) -> Levels:
        if len(keys) == 1:
            if keys[0] not in self._levels:
                self._levels[keys[0]] = self._levels_of(keys[0])
            return self._levels[keys[0]]
        first, second = (self.levels((key,)) for key in keys)
        n_second = len(second.keys)
        codes = first.codes * n_second + second.codes
        if len(first.keys) * n_second <= len(codes):  # Few enough to list, which spares a sort.
            joint = np.arange(len(first.keys) * n_second)
        else:
            joint, codes = np.unique(codes, return_inverse=True)
        pairs = (divmod(each, n_second) for each in joint.tolist())
        return Levels(codes, [first.keys[i] + second.keys[j] for i, j in pairs])

    def _levels_of(self, key: Expression) -> Levels:
        is_text = key.op == "text"
        values = self.table.column(self.places[key.value]) if is_text else self.of(key)
        distinct, codes = np.unique(values, return_inverse=True)
        cells = [None if np.isnan(each) else each for each in distinct.tolist()]
        if is_text:
            if (codebook := self.table.codebook(self.places[key.value])) is not None:
                cells = [None if each is None else codebook[int(each)] for each in cells]
            cells = self._spelled(key, cells)
        return Levels(codes, [(cell,) for cell in cells])

    def _spelled(self, key: Expression, cells: list[Any]) -> list[Any]:
        """The distinct cells of a column of categories, as the lookups spell them."""
        return cells

    def _numbers(self, name: str, are_dates: bool) -> Floats:
        table, index = self.table, self.places[name]
        values = table.column(index)
        is_known = ~np.isnan(values)
        if not is_known.any():
            return values
        is_date = bool(table.origins and table.origins[index] & Origin.DATE)
        if is_date != are_dates:
            then, now = ("dates", "other values") if are_dates else ("numbers", "dates")
            raise InputError(f"In fit {table.name(index)} held {then}, but now it has {now}.")
        if (codebook := table.codebook(index)) is not None:  # A category dtype may hold numbers.
            try:
                values[is_known] = np.array(codebook, float)[values[is_known].astype(np.intp)]
            except ValueError:
                raise InputError(
                    f"In fit {table.name(index)} held numbers, but now it has text."
                ) from None
        return values


class Fitted(Evaluator):
    """For new rows."""

    def __init__(self, table: Table, order: Order, lookups: Mapping[Expression, Lookup]) -> None:
        super().__init__(table, order)
        self._lookups = lookups

    def _looked_up(self, expression: Expression) -> Floats:
        table, default = self._lookups[expression]
        codes, keys = self.levels(expression.args)
        return np.array([table.get(key, default) for key in keys])[codes]

    def _spelled(self, key: Expression, cells: list[Any]) -> list[Any]:
        categories = {
            keys[expression.args.index(key)]
            for expression, (table, _) in self._lookups.items()
            if key in expression.args
            for keys in table
        }
        return cells if categories.issuperset(cells) else respelled(cells, categories - {None})


class Learning(Evaluator):
    """For a table some of whose rows are training rows, from which it learns the lookups.

    No training row's value depends on its own target, or on that of its group or its copies. With
    times, it depends on earlier periods instead, whatever their groups. The other rows get the
    lookups of all the training rows.

    ``places`` says where each row of ``data`` is in ``table``, and ``train`` indexes ``data``.
    """

    def __init__(
        self, table: Table, order: Order, data: Dataset, places: Indices, train: Indices, seed: int
    ) -> None:
        super().__init__(table, order)
        self._data = data
        self._train = train
        self.rows = places[train]
        self._weights = data.weights[train] / data.weights[train].mean()
        if data.times is not None:
            times = data.times[train]
            self._parts = np.searchsorted(np.sort(times), times) * N_LOOKUP_PERIODS // len(train)
        else:
            blocks = np.unique(data.blocks[train], return_inverse=True)[1]
            shuffled = np.random.default_rng([seed, LOOKUP_STREAM]).permutation(blocks.max() + 1)
            self._parts = shuffled[blocks] % N_LOOKUP_FOLDS
        n_parts = int(self._parts.max()) + 1
        # The parts that each part learns from. A last row, of all the parts, serves other rows.
        own = 1 - np.eye(n_parts) if data.times is None else np.tri(n_parts, k=-1)
        self._learns_from = np.vstack([own, np.ones(n_parts)])

    def lookup(self, expression: Expression) -> Lookup:
        """Learned from all the training rows."""
        codes, keys = self.levels(expression.args)
        by_level, defaults = self._statistics(expression, codes, len(keys))
        seen = np.unique(codes[self.rows]).tolist()
        return Lookup({keys[code]: float(by_level[-1, code]) for code in seen}, float(defaults[-1]))

    def _looked_up(self, expression: Expression) -> Floats:
        codes, keys = self.levels(expression.args)
        by_level, _ = self._statistics(expression, codes, len(keys))
        values: Floats = by_level[-1, codes]
        if expression.op == "target_mean" or self._data.times is not None:
            by_level[~self._learns_from.any(axis=1)] = np.nan
            values[self.rows] = by_level[self._parts, codes[self.rows]]
        return values

    def _statistics(
        self, expression: Expression, codes: Indices, n_levels: int
    ) -> tuple[Floats, Floats]:
        """For each row of ``_learns_from``: the value of each level, and of one without rows."""
        weights, averaged = self._terms(expression)
        n_parts = self._learns_from.shape[1]
        cells = self._parts * n_levels + codes[self.rows]

        def by_level(values: Floats) -> Floats:
            by_part = np.bincount(cells, values, n_parts * n_levels).reshape(n_parts, n_levels)
            return np.asarray(np.einsum("ij,jk->ik", self._learns_from, by_part))

        counts = by_level(weights)
        totals = np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        if expression.op == "frequency":
            return counts / totals, np.zeros(len(counts))
        sums = by_level(weights * averaged)
        means = sums.sum(axis=1, keepdims=True) / totals
        prior = PRIOR_ROWS if expression.op == "target_mean" else 0
        values = np.repeat(means, n_levels, axis=1)
        np.divide(sums + prior * means, counts + prior, out=values, where=counts > 0)
        return values, means[:, 0]

    def _terms(self, expression: Expression) -> tuple[Floats, Floats]:
        """The training rows' weights, and what is averaged over a level."""
        if expression.op == "group_mean":
            values = self.feature(number(*expression.value))[self.rows]
            return self._weights * ~np.isnan(values), np.nan_to_num(values)
        if expression.op == "target_mean":
            return self._weights, self._truth[:, expression.value[0]]
        return self._weights, self._weights

    @cached_property
    def _truth(self) -> Floats:
        return self._data.target.truth(self._train)


class Sample:
    """Computes expressions on some rows of an evaluator's table, and remembers those asked to."""

    def __init__(self, whole: Evaluator, rows: Indices) -> None:
        self.whole = whole
        self.rows = rows
        self._remembered: dict[Expression, Floats] = {}
        self._series: dict[Expression, Floats] = {}  # The last column that was lagged, in order.

    def remember(self, expression: Expression) -> Floats:
        """Its values, which then cost nothing in a candidate that is built on it."""
        if expression not in self._remembered:
            self._remembered[expression] = defined(self.of(expression))
        return self._remembered[expression]

    def of(self, expression: Expression) -> Floats:
        """Call it under ``np.errstate(all="ignore")``."""
        if (known := self._remembered.get(expression)) is not None:
            return known
        if expression.op in HISTORY:
            return self._history(expression)
        if expression.op in (*LEAVES, *LOOKUPS):
            return self.whole.of(expression)[self.rows]
        values: Floats = row_wise(expression, [self.of(arg) for arg in expression.args])
        return values

    def _history(self, expression: Expression) -> Floats:
        """Only the sample's own windows are summarised, so that a tall table takes no longer."""
        op, (column,), length = expression
        panel = self.whole.panel
        if column not in self._series:
            self._series = {column: self.whole.of(column)[panel.order]}
        offsets = np.array([length]) if op == "lag" else np.arange(length)
        windows = self._series[column].take(self._steps[:, None] - offsets, mode="clip")
        values = windows[:, 0] if op == "lag" else ROLLING[op.removeprefix("rolling_")](windows, 1)
        return np.where(panel.n_earlier[self._steps] >= offsets[-1], values, np.nan)

    @cached_property
    def _steps(self) -> Indices:
        """Each row's place in the panel's order."""
        return np.argsort(self.whole.panel.order)[self.rows]
