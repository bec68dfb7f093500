"""The candidates for new features. Generators yield them one by one, and compute none in full."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, Self

import numpy as np

from featwalk._data.dataset import Dataset
from featwalk._data.table import Origin, Table
from featwalk._data.table.integers import exceeds_float_precision
from featwalk._data.targets import Classes, Target
from featwalk._utils.arrays import Floats, Indices, Mask
from featwalk._utils.checks import InputError
from featwalk.construction._expressions import DATE_PARTS, Expression, apply, minus, number
from featwalk.construction._formulas import FUNCTIONS, PAIRS, Formula, functions_of, pair_formulas
from featwalk.construction._history import Panel
from featwalk.construction._values import Order, Sample

OPERATIONS = ("arithmetic", "functions", "categories", "dates", "history")

# How many of the most important columns each kind of candidate is built on.
N_PAIRED = 14  # With each other.
# For trees, the first round pairs more columns, up to so many, where the rows are few enough.
MAX_PAIRED, PAIRED_ROWS = 40, 1000
N_MULTIPLIED = 22  # For a linear model, which needs fewer operations.
N_LEADING = 3  # With each of the `N_SINGLE`.
N_SINGLE = 50
N_NESTED = 6  # In a function of a pair, such as log(a+b).
N_CROSSED = 8
N_AVERAGED = 5  # Numbers, by as many categories.
N_SUBTRACTED_DATES = 6
N_LAGGED = 100

KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
LAGS = (1, 2, 3, 4, 5, 6, 7, 12, 14, 24, 28)
WINDOWS = (3, 7, 14, 28)
SERIES_PER_LAG = 4  # A typical unit has at least this many times the rows of the longest lag.
MIN_ROWS_PER_LEVEL = 10  # On average, for whole numbers to be tried as categories too.
MAX_CROSSED_LEVELS = 50_000  # Nor may a cross have more possible levels than the table has rows.
MAX_ENCODED_OUTPUTS = 3  # Of a target with many classes, the commonest get a target mean.
MAX_COLUMNS_IN_OPERAND = 2  # A longer feature is not built on, so that names stay readable.
# In standard deviations. A column whose mean is further from zero is also multiplied centred.
FAR_FOR_LINEAR, FAR_FOR_TREES = 4.0, 0.5

_KNOTTED = ("hinge", "greater", "is_missing")
_FUNCTIONS = (*FUNCTIONS, *_KNOTTED)


@dataclass(frozen=True)
class Ingredients:
    """What a table offers to build on. Numbers and categories are by the column's index."""

    numbers: dict[int, Expression]
    categories: dict[int, Expression]
    dates: dict[Expression, bool]  # Whether each may be used whole, and not only by its parts.
    order: Order | None  # None if no lags can be built.
    operations: Collection[str]

    @classmethod
    def of(
        cls,
        data: Dataset,
        whole: Table,
        places: Indices,
        *,
        offered: Mask,
        allowed: Mask,
        operations: Collection[str],
        named: Order,
    ) -> Self:
        """``data`` has the rows at these ``places`` in ``whole``, as the plan read them.

        A column that is ``allowed`` but not ``offered`` can still give a date, or order the rows.
        ``named`` has the names under which the user gave the time and the groups, if any.
        """
        table = data.table
        names = table.column_names().tolist()
        is_date = table.came_from(Origin.DATE)
        numbers, categories = {}, {}
        for index in np.flatnonzero(offered & ~is_date).tolist():
            if table.codebook(index) is not None:
                categories[index] = Expression("text", value=names[index])
                continue
            values, given = table.column(index), whole.column(index)[places]
            missing_codes = np.unique(given[np.isnan(values) & ~np.isnan(given)])
            column = number(names[index], tuple(missing_codes.tolist()))
            if not whole.categorical[index]:
                numbers[index] = column
            if table.categorical[index] and not exceeds_float_precision(values):
                categories[index] = column
        dated = np.flatnonzero(allowed & is_date)
        dates = {Expression("date", value=names[index]): bool(offered[index]) for index in dated}
        has_lags = "history" in operations
        order = _find_order(data, whole, places, allowed, named) if has_lags else None
        return cls(numbers, categories, dates, order, operations)


def _find_order(
    data: Dataset, whole: Table, places: Indices, allowed: Mask, named: Order
) -> Order | None:
    """The columns in which ``transform`` will find each row's time and unit.

    A meter reading may order these rows as the time does, and a size may tell these units apart,
    but neither need do so for new rows. So the named columns come first, then dates and labels.
    """
    if data.times is None:
        return None
    table = data.table
    names = table.column_names().tolist()
    is_date = table.came_from(Origin.DATE)

    def precedence(index: int) -> tuple[bool, ...]:
        is_label = table.codebook(index) is not None
        is_whole = not (table.column(index) % 1).any()
        return names[index] not in named, not is_date[index], not is_label, not is_whole

    columns = sorted(np.flatnonzero(allowed).tolist(), key=precedence)
    steps = np.sign(np.diff(data.times))
    times = [
        index
        for index in columns
        if not table.categorical[index]
        and np.array_equal(np.sign(np.diff(table.column(index))), steps)
    ]
    time = times[0] if times else None
    if time is None and (np.diff(places) < 0).any():
        return None
    units: list[int | None] = [None]
    if data.groups is not None:
        n_groups = _n_distinct(data.groups)
        units = [
            index
            for index in columns
            if _n_distinct(table.column(index)) == n_groups
            and _n_distinct(table.column(index), data.groups) == n_groups
        ]
    elif not steps.all():  # Rows share their times, so some column should tell them apart.
        n_levels = {index: _n_distinct(table.column(index)) for index in columns}
        few = [i for i in columns if n_levels[i] * SERIES_PER_LAG <= data.n_rows and i != time]
        units = [*sorted(few, key=n_levels.__getitem__)]
    for unit in units:
        if unit is None or _n_distinct(table.column(unit), data.times) == data.n_rows:
            try:
                Panel.of(whole, unit, time)
            except InputError:  # A unit or a time is missing, or repeats on a row of weight zero.
                continue
            return Order(*(None if index is None else names[index] for index in (time, unit)))
    return None


def _n_distinct(first: Floats, second: Floats | None = None) -> int:
    """Of values, or of pairs of values. ``second`` holds whole numbers from 0."""
    distinct, codes = np.unique(first, return_inverse=True)
    return len(distinct if second is None else np.unique(codes + second * len(distinct)))


def rounded(value: Any, scale: Any, digits: int = 3) -> float:
    """To so many digits of itself or of the scale, whichever is finer."""
    size = min(abs(value), scale) or abs(value)
    if not 0 < size < math.inf:
        return float(value)
    return round(float(value), digits - 1 - math.floor(math.log10(size)))


@dataclass(frozen=True)
class Candidates:
    """The candidates of one round. ``numbers`` and ``categories`` have the most important first."""

    sample: Sample
    ingredients: Ingredients
    target: Target
    numbers: list[Expression]  # Columns, and features of the earlier rounds.
    categories: list[Expression]
    is_linear: bool
    is_first_round: bool

    def __iter__(self) -> Iterator[Expression]:
        operations = self.ingredients.operations
        if "arithmetic" in operations:
            yield from self._arithmetic()
        if "functions" in operations and self.is_linear:  # They would change no split of a tree.
            yield from self._functions()
        if "categories" in operations:
            yield from self._by_category()
        if "dates" in operations:
            yield from self._of_dates()
        if self.ingredients.order is not None:
            yield from self._history()

    @property
    def n_paired(self) -> int:
        """How many of the most important numbers are combined with each other."""
        if self.is_linear:
            return N_MULTIPLIED
        affordable = round(MAX_PAIRED * math.sqrt(PAIRED_ROWS / len(self.sample.rows)))
        return max(N_PAIRED, min(MAX_PAIRED, affordable)) if self.is_first_round else N_PAIRED

    def _known(self, expression: Expression) -> Floats:
        values = self.sample.remember(expression)
        return values[~np.isnan(values)]

    def _arithmetic(self) -> Iterator[Expression]:
        numbers = self.numbers[:N_SINGLE]
        if len(numbers) < 2:
            return
        variables = np.array([self.sample.remember(each) for each in numbers])
        spreads = np.nanstd(variables, axis=1)
        centred = [self._centred(each) for each in numbers]
        # A linear model adds columns up by itself, and has no use for a ratio that changes sign.
        ops = ["product", "ratio"] if self.is_linear else list(PAIRS)
        is_positive = np.nanmin(variables, axis=1) > 0
        n_paired = self.n_paired
        for pair in combinations(range(len(numbers)), 2):
            if (pair[1] >= n_paired and pair[0] >= N_LEADING) or _overlap(numbers, pair):
                continue
            first, second = sorted(pair, key=lambda place: self._position(numbers[place]))
            a, b = numbers[first], numbers[second]
            if (centred[first], centred[second]) != (a, b):
                yield apply("product", centred[first], centred[second])
            for formula in pair_formulas(variables, [first, second], ops):
                is_ratio = formula.pair == "ratio"
                if not (self.is_linear and is_ratio and not is_positive[formula.columns[1]]):
                    yield _expression_of(formula, numbers)
            factor = rounded(spreads[first] / spreads[second], math.inf, digits=2)
            if not self.is_linear and not 0.5 < factor < 2 and math.isfinite(factor):
                yield apply("sum", a, apply("product", factor, b))
                yield apply("difference", a, apply("product", factor, b))
        if self.is_linear and "functions" in self.ingredients.operations:
            places = [place for place, each in enumerate(numbers) if not each.uses(_FUNCTIONS)]
            nested = sorted(places[:N_NESTED], key=lambda place: self._position(numbers[place]))
            for formula in pair_formulas(variables, nested, PAIRS):
                if not _overlap(numbers, formula.columns):
                    yield from self._functions_of(formula, numbers)

    def _position(self, expression: Expression) -> int:
        """Operands stand in the table's order, so that every fold names a feature alike."""
        return self.sample.whole.places[expression.columns()[0]]

    def _centred(self, expression: Expression) -> Expression:
        """Far from zero, a product would be almost a sum of its factors."""
        known = self._known(expression)
        mean, spread = known.mean(), known.std()
        if abs(mean) <= (FAR_FOR_LINEAR if self.is_linear else FAR_FOR_TREES) * spread:
            return expression
        centred = minus(expression, rounded(mean, spread, digits=2))
        self.sample.remember(centred)
        return centred

    def _functions_of(self, inner: Formula, numbers: list[Expression]) -> Iterator[Expression]:
        values = self.sample.of(_expression_of(inner, numbers))
        if not np.isfinite(values).any():
            return
        functions = ["square", "abs", *(["log", "sqrt"] if np.nanmin(values) >= 0 else [])]
        for formula in functions_of(inner, values, functions):
            yield _expression_of(formula, numbers)

    def _functions(self) -> Iterator[Expression]:
        for place, column in enumerate(self.numbers[:N_SINGLE]):
            if column.uses(_KNOTTED):
                continue
            known = self._known(column)
            if not column.uses(_FUNCTIONS):
                yield from self._functions_of(Formula(None, None, (place,)), self.numbers)
            low, high, spread = known.min(), known.max(), known.std()
            if not ((known > low) & (known < high)).any():
                continue
            if (centred := self._centred(column)) != column:
                yield apply("square", centred)
            # Where most values are the least, as in a count, the knots lie among the others.
            above = known[known > low]
            yield apply("greater", column, value=float(low))
            quantiles = np.quantile(above, KNOT_QUANTILES, method="lower")
            for knot in dict.fromkeys(rounded(each, spread) for each in quantiles):
                yield apply("hinge", minus(column, knot))
                yield apply("hinge", apply("difference", knot, column))
                yield apply("greater", column, value=knot)
        for column in self.ingredients.numbers.values():
            if self.is_first_round and np.isnan(self.sample.of(column)).any():
                yield apply("is_missing", column)

    def _by_category(self) -> Iterator[Expression]:
        columns = set(self.ingredients.numbers.values())
        numbers = [each for each in self.numbers if each in columns]
        counts = [each for each in numbers[:N_SINGLE] if self._has_few_levels(each)]
        categories = self.categories[:N_SINGLE]
        keys: list[tuple[Expression, ...]] = [
            (key,) for key in dict.fromkeys([*categories, *counts])
        ]
        crossed = dict.fromkeys([*categories[:N_CROSSED], *counts[: N_CROSSED // 2]])
        whole = self.sample.whole
        for pair in combinations(sorted(crossed, key=self._position), 2):
            n_cells = math.prod(len(whole.levels((key,)).keys) for key in pair)
            if n_cells <= min(whole.table.n_rows, MAX_CROSSED_LEVELS):
                keys.append(pair)
        for by in keys:
            if all(key in categories for key in by):
                yield apply("frequency", *by)
            yield from self._target_means(*by)
        for key, column in product(categories[:N_AVERAGED], numbers[:N_AVERAGED]):
            if key == column:
                continue
            codes = [node.value for node in column.nodes() if node.op == "null_if"]
            mean = apply("group_mean", key, value=(column.columns()[0], tuple(codes[::-1])))
            yield from (mean, apply("difference", column, mean), apply("ratio", column, mean))
            if self.is_linear:  # It stands in for a slope of the column in each category.
                level = next(self._target_means(key))
                self.sample.remember(level)
                yield apply("product", column, level)

    def _has_few_levels(self, column: Expression) -> bool:
        known = self._known(column)
        if (known % 1).any() or exceeds_float_precision(known):
            return False
        return 2 < len(np.unique(known)) <= len(known) / MIN_ROWS_PER_LEVEL

    def _target_means(self, *keys: Expression) -> Iterator[Expression]:
        target = self.target
        outputs: Sequence[tuple[int, str | None]]
        if isinstance(target, Classes) and target.n_outputs > 2:
            counts = np.bincount(target.strata, minlength=target.n_outputs)
            commonest = np.argsort(-counts, kind="stable")[:MAX_ENCODED_OUTPUTS].tolist()
            outputs = [(output, str(target.classes[output])) for output in commonest]
        elif len(target.parts) > 1:
            outputs = [*enumerate(map(str, target.names))][:MAX_ENCODED_OUTPUTS]
        else:
            outputs = [(target.n_outputs - 1, None)]
        for output in outputs:
            yield apply("target_mean", *keys, value=output)

    def _of_dates(self) -> Iterator[Expression]:
        dates = self.ingredients.dates
        yield from (date for date, is_offered in dates.items() if is_offered)
        for date, part in product(dates, DATE_PARTS):
            yield apply(part, date)
            is_cyclic = part in ("month", "day", "weekday", "hour")
            if is_cyclic and self.is_linear and "categories" in self.ingredients.operations:
                yield from self._target_means(apply(part, date))
        for first, second in combinations(list(dates)[:N_SUBTRACTED_DATES], 2):
            days = apply("days", first, second)
            yield apply("days", second, first) if np.nansum(self.sample.of(days)) < 0 else days

    def _history(self) -> Iterator[Expression]:
        """A column may matter only by its past, so unimportant ones are tried too."""
        columns = set(self.ingredients.numbers.values())
        longest = max(1, 2 * np.median(self.sample.whole.panel.n_earlier) / SERIES_PER_LAG)
        for column in [each for each in self.numbers if each in columns][:N_LAGGED]:
            if column.columns()[0] in self.sample.whole.order:
                continue
            yield from (apply("lag", column, value=lag) for lag in LAGS if lag <= longest)
            if not self.is_linear:
                yield apply("difference", column, apply("lag", column, value=1))
            for window, op in product(WINDOWS, ("rolling_mean", "rolling_std")):
                if window <= longest:
                    yield apply(op, column, value=window)


def _overlap(numbers: list[Expression], pair: tuple[int, ...]) -> bool:
    """Whether both read one column. Such a pair adds little, and has a name like ``b+b-a``."""
    first, second = (numbers[place].columns() for place in pair)
    return not set(first).isdisjoint(second)


def _expression_of(formula: Formula, numbers: list[Expression]) -> Expression:
    args = [numbers[place] for place in formula.columns]
    inner = apply(formula.pair, *args) if formula.pair else args[0]
    return apply(formula.function, inner) if formula.function else inner
