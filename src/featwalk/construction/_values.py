"""Compute expressions on a table, with lookup tables that are given or learned out of fold."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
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
from featwalk.construction._history import HistoryFeatures, Panel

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
        self._places = {name: index for index, name in enumerate(table.column_names().tolist())}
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
        time, unit = (None if name is None else self._places[name] for name in self.order)
        return Panel.of(self.table, unit, time)

    def levels(self, keys: tuple[Expression, ...]) -> Levels:
        if len(keys) == 1:
            if keys[0] not in self._levels:
                self._levels[keys[0]] = self._levels_of(keys[0])
            return self._levels[keys[0]]
        first, second = (self.levels((key,)) for key in keys)
        n_second = len(second.keys)
        joint, codes = np.unique(first.codes * n_second + second.codes, return_inverse=True)
        pairs = (divmod(each, n_second) for each in joint.tolist())
        return Levels(codes, [first.keys[i] + second.keys[j] for i, j in pairs])

    def _levels_of(self, key: Expression) -> Levels:
        is_text = key.op == "text"
        values = self.table.column(self._places[key.value]) if is_text else self.of(key)
        distinct, codes = np.unique(values, return_inverse=True)
        cells = [None if np.isnan(each) else each for each in distinct.tolist()]
        if is_text:
            codebook = self.table.codebook(self._places[key.value])
            spellings = self._spellings(key) if codebook is None else dict(enumerate(codebook))
            cells = [None if each is None else spellings.get(each, str(each)) for each in cells]
        return Levels(codes, [(cell,) for cell in cells])

    def _spellings(self, key: Expression) -> Mapping[float, str]:
        """For a column that held categories in fit, and has now come as numbers or booleans."""
        return {}

    def _numbers(self, name: str, are_dates: bool) -> Floats:
        table, index = self.table, self._places[name]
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

    def _spellings(self, key: Expression) -> Mapping[float, str]:
        spellings = {}
        for expression, (table, _) in self._lookups.items():
            for keys in table if key in expression.args else ():
                text = keys[expression.args.index(key)]
                with suppress(TypeError, ValueError):
                    spellings[float({"True": 1, "False": 0}.get(text, text))] = text
        return spellings


class Learning(Evaluator):
    """For a table some of whose rows are training rows, from which it learns the lookups.

    No training row's value depends on its own target, or on that of its group or its copies. With
    times, it depends on no later row. The other rows get the lookups of all the training rows.

    ``places`` says where each row of ``data`` is in ``table``, and ``train`` indexes ``data``.
    """

    def __init__(
        self, table: Table, order: Order, data: Dataset, places: Indices, train: Indices, seed: int
    ) -> None:
        super().__init__(table, order)
        self._data = data
        self._train = train
        self._rows = places[train]
        self._weights = data.weights[train] / data.weights[train].mean()
        self._is_timed = data.times is not None
        if data.times is not None:
            times = data.times[train]
            self._parts = np.searchsorted(np.sort(times), times) * N_LOOKUP_PERIODS // len(train)
        else:
            blocks = np.unique(data.blocks[train], return_inverse=True)[1]
            shuffled = np.random.default_rng([seed, LOOKUP_STREAM]).permutation(blocks.max() + 1)
            self._parts = shuffled[blocks] % N_LOOKUP_FOLDS

    def lookup(self, expression: Expression) -> Lookup:
        """Learned from all the training rows."""
        codes, keys = self.levels(expression.args)
        trained = codes[self._rows]
        by_level, default = _statistic(expression.op, trained, len(keys), *self._terms(expression))
        seen = np.unique(trained).tolist()
        return Lookup({keys[code]: float(by_level[code]) for code in seen}, default)

    def _looked_up(self, expression: Expression) -> Floats:
        op = expression.op
        codes, keys = self.levels(expression.args)
        trained = codes[self._rows]
        weights, summed = self._terms(expression)
        values = _statistic(op, trained, len(keys), weights, summed)[0][codes]
        if op != "target_mean" and not self._is_timed:
            return values
        for part in np.unique(self._parts):
            is_own = self._parts == part
            is_known = self._parts < part if self._is_timed else ~is_own
            by_level, _ = _statistic(op, trained, len(keys), weights * is_known, summed)
            values[self._rows[is_own]] = by_level[trained[is_own]] if is_known.any() else np.nan
        return values

    def _terms(self, expression: Expression) -> tuple[Floats, Floats]:
        """The training rows' weights, and what is averaged over a level."""
        if expression.op == "group_mean":
            values = self.feature(number(*expression.value))[self._rows]
            return self._weights * ~np.isnan(values), np.nan_to_num(values)
        if expression.op == "target_mean":
            return self._weights, self._truth[:, expression.value[0]]
        return self._weights, self._weights

    @cached_property
    def _truth(self) -> Floats:
        return self._data.target.truth(self._train)


def _statistic(
    op: str, codes: Indices, n_levels: int, weights: Floats, summed: Floats
) -> tuple[Floats, float]:
    """Its value for each level, and for a level without rows."""
    counts = np.bincount(codes, weights, n_levels)
    total = counts.sum() or 1.0
    if op == "frequency":
        return counts / total, 0.0
    sums = np.bincount(codes, weights * summed, n_levels)
    mean = float(sums.sum() / total)
    prior = PRIOR_ROWS if op == "target_mean" else 0
    means = np.full(n_levels, mean)
    np.divide(sums + prior * mean, counts + prior, out=means, where=counts > 0)
    return means, mean


class Sample:
    """Computes expressions on some rows of an evaluator's table, and remembers those asked to."""

    def __init__(self, whole: Evaluator, rows: Indices) -> None:
        self.whole = whole
        self.rows = rows
        self._remembered: dict[Expression, Floats] = {}

    def remember(self, expression: Expression) -> Floats:
        """Its values, which then cost nothing in a candidate that is built on it."""
        if expression not in self._remembered:
            self._remembered[expression] = defined(self.of(expression))
        return self._remembered[expression]

    def of(self, expression: Expression) -> Floats:
        """Call it under ``np.errstate(all="ignore")``."""
        if (known := self._remembered.get(expression)) is not None:
            return known
        if expression.op in (*LEAVES, *LOOKUPS, *HISTORY):
            return self.whole.of(expression)[self.rows]
        values: Floats = row_wise(expression, [self.of(arg) for arg in expression.args])
        return values
