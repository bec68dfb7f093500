"""The steps that make new columns: a `FeatureSearch`, or a pipeline's steps before its selector.

Each fold fits them afresh on its training set, to prevent leakage.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.pipeline import Pipeline

from featwalk._data.constraints import Units
from featwalk._data.dataset import Dataset
from featwalk._data.table import Origin, Table, read_table
from featwalk._data.table.names import lineage_from_names
from featwalk._engine.engine import Progress
from featwalk._utils.arrays import Indices, Mask
from featwalk._utils.estimators import unfitted_copy
from featwalk._utils.seeding import seeded
from featwalk.construction import CandidateFeatures, FeatureSearch
from featwalk.construction._expressions import GUARDS, Expression
from featwalk.construction._history import column_named
from featwalk.selectors._foreign import as_selector
from featwalk.selectors._interface import Selection


@dataclass(frozen=True)
class Construction:
    """The unfitted steps, and the raw table that they start from."""

    steps: list[Any]  # Each is a search, or a pipeline of the other steps between the searches.
    selector: Any  # It chooses among their columns. None if the last step is a search, which does.
    raw: Table
    left_out: Mask  # Only a search is shown these, since it may need a column of times.
    builds_lags: bool  # A search does, as in its own ``fit``, only if the user gave the times.

    @classmethod
    def of(
        cls, selector: Any, table: Table, left_out: Mask, builds_lags: bool
    ) -> "Construction | None":
        """None if the selector has no step that could make a column."""
        named = list(selector.steps) if isinstance(selector, Pipeline) else [("", selector)]
        last = None if is_feature_search(named[-1][1]) else named.pop()[1]
        named = [(name, step) for name, step in named if step not in (None, "passthrough")]
        if not (named and all(hasattr(step, "get_feature_names_out") for _, step in named)):
            return None
        if last is not None and not hasattr(last, "get_support"):
            return None
        steps: list[Any] = []
        for are_searches, run in groupby(named, lambda each: is_feature_search(each[1])):
            part = Pipeline(list(run))
            steps += [step for _, step in part.steps] if are_searches else [seeded(part, 0)]
        if not is_feature_search(steps[0]):
            table = table.take_columns(~left_out) if left_out.any() else table
            left_out = np.zeros(table.n_columns, bool)
            if not (table.names and isinstance(table.names[0], str)):
                table = replace(table, names=None)  # scikit-learn calls them x0, x1 and so on.
        return cls(steps, last, table, left_out, builds_lags)

    @property
    def has_search(self) -> bool:
        return any(map(is_feature_search, self.steps))

    def with_searches(self, change: Callable[[Any], Any]) -> "Construction":
        """The same, with a changed copy of each search."""
        return replace(self, steps=[change(s) if is_feature_search(s) else s for s in self.steps])

    def fit(self, data: Dataset, train: Indices, progress: Progress | None = None) -> "Constructed":
        """Fit copies of the steps on the rows ``train``, and transform all the rows."""
        data, left_out = replace(data, table=self.raw), self.left_out
        steps, tables = [], [self.raw]
        for place, step in enumerate(map(unfitted_copy, self.steps)):
            rows = data.take(train)
            if is_feature_search(step):
                step._may_build_lags = self.builds_lags
                step._select(rows, left_out=left_out, progress=progress).raise_if_interrupted()
            else:
                step.fit(rows.table.source, rows.y)
            data = replace(data, table=self.output(place, step, data, train))
            left_out = np.zeros(data.table.n_columns, bool)
            steps.append(step)
            tables.append(data.table)
        return Constructed.of(self, steps, tables)

    def of_fitted(self, data: Dataset, search: Any) -> "Constructed":
        """As `fit` on all the rows, where the only step is this search and it is fitted already."""
        table = self.output(0, search, data, np.arange(data.n_rows))
        return Constructed.of(self, [search], [self.raw, table])

    def output(self, place: int, step: Any, given: Dataset, train: Indices) -> Table:
        """A fitted step's columns for all the rows. A search learns its lookups from ``train``."""
        if not is_feature_search(step):
            names = step.get_feature_names_out(given.table.column_names() if place else None)
            return _as_table(step.transform(given.table.source), names, given.table)
        features = step._features
        if self.selector is None and place == len(self.steps) - 1:
            # The raw columns that it drops are assessed too.
            features = replace(features, columns=given.table.column_names().tolist())
        table: Table = features.dataset(given, train, step.seed_).table
        return table


@dataclass(frozen=True)
class Constructed:
    """What the steps made, once they were fitted."""

    construction: Construction
    steps: list[Any]
    table: Table  # Of all the rows.
    left_out: Mask
    units: Units  # By the constraints of the selector, or of the last search.
    usable_raw: Mask  # The raw table's columns that are neither left out nor excluded.
    selection: Selection | None  # If the last step is a search, which has chosen already.

    @classmethod
    def of(cls, construction: Construction, steps: list[Any], tables: list[Table]) -> "Constructed":
        """``tables`` are the raw one, and then each step's output."""
        raw_names, table = construction.raw.column_names(), tables[-1]
        names, last, selection = table.column_names(), steps[-1], None
        left_out = np.isin(names, raw_names[construction.left_out])
        if construction.selector is None:
            n_new = table.n_columns - tables[-2].n_columns
            selection = Selection(np.append(last.support_, np.ones(n_new, bool)))
            _, *constraints = last._units(tables[-2])
            units = Units(
                np.arange(len(names)), *(np.pad(each, (0, n_new)) for each in constraints)
            )
        else:
            units = as_selector(construction.selector)._units(table)
        is_barred = construction.left_out | np.isin(raw_names, names[units.is_excluded])
        for step, given in zip(steps, tables, strict=False):
            excluded = given.column_names()[as_selector(step)._units(given).is_excluded]
            is_barred |= np.isin(raw_names, excluded)
        return cls(construction, steps, table, left_out, units, ~is_barred, selection)

    @property
    def is_unfinished(self) -> bool:
        return any(
            search.stop_reason_ == "max_time" for search in filter(is_feature_search, self.steps)
        )

    @property
    def is_new(self) -> Mask:
        return ~np.isin(self.table.column_names(), self.construction.raw.column_names())

    @property
    def raw_among_columns(self) -> Mask | None:
        """The usable raw columns in `table`, or None if a step has dropped or renamed any."""
        raw_names = self.construction.raw.column_names()[self.usable_raw]
        is_raw = np.isin(self.table.column_names(), raw_names)
        return is_raw if is_raw.sum() == len(raw_names) else None

    def relearned(self, data: Dataset, train: Indices) -> Table:
        """The same columns, with whatever they learn from the rows learned from ``train`` alone.

        A target encoding from all the rows would carry the test set's answers.
        """
        data = replace(data, table=self.construction.raw)
        for place, step in enumerate(self.steps):
            table = self.construction.output(place, step, data, train)
            if not is_feature_search(step):
                rows = data.take(train)
                refitted = unfitted_copy(step).fit(rows.table.source, rows.y)
                own = self.construction.output(place, refitted, data, train)
                table = _as_table(_with_values_of(own, table), table.column_names(), data.table)
            data = replace(data, table=table)
        return data.table

    def forms(self) -> NDArray[np.str_]:
        """A key for each column, by which one fold's features are matched with another's.

        It is the name, less any constants that a search has fitted, such as a hinge's knot.
        """
        by_name = {
            name: _form(expression)
            for search in filter(is_feature_search, self.steps)
            for name, expression in search._features.features.items()
        }
        return np.array([by_name.get(name, name) for name in self.table.column_names().tolist()])

    def formulas(self, columns: Indices) -> Iterator[tuple[str, tuple[str, ...]]]:
        """For each of these new features, its formula and its inputs, where those are known."""
        table, names = self.table, self.table.column_names().tolist()
        lineage = table.lineage or lineage_from_names(names, table.quantities())
        searches = filter(is_feature_search, self.steps)
        described = {each["name"]: each for search in searches for each in search.features_}
        for column in columns:
            if feature := described.get(names[column]):
                yield feature["formula"], tuple(feature["inputs"])
            else:
                inputs = lineage[column] if lineage else ()
                yield names[column], tuple(dict.fromkeys(names[each] for each in inputs))

    def only_inputs(self, support: Mask) -> Mask:
        """The columns that are not kept themselves, but that kept features are computed from."""
        formulas = self.formulas(np.flatnonzero(support & self.is_new))
        inputs = [name for _, names in formulas for name in names]
        return np.isin(self.table.column_names(), inputs) & ~support

    def panel(self) -> tuple[int | None, int | None] | None:
        """If the first step looks back at earlier rows: the raw columns of its unit and time."""
        first, raw = self.steps[0], self.construction.raw
        if is_feature_search(first):
            features = first._features
            if not features.n_earlier_rows:
                return None
            names = raw.column_names().tolist()
            time, unit = (None if name is None else names.index(name) for name in features.order)
            return unit, time
        if isinstance(first := first[0], CandidateFeatures) and first._fitted_history().n_needed:
            return column_named(raw, first.unit, "unit"), column_named(raw, first.time, "time")
        return None


def is_feature_search(step: Any) -> bool:
    return isinstance(step, FeatureSearch)


def _form(expression: Expression) -> str:
    nodes = (node for node in expression.nodes() if node.op not in GUARDS)
    return repr(
        [(node.op, None if isinstance(node.value, float) else node.value) for node in nodes]
    )


def _as_table(X: Any, names: Any, given: Table) -> Table:
    """A step's output. A column whose numbers were found to be codes keeps that type."""
    table = replace(read_table(X), names=[str(name) for name in names])
    codes = given.column_names()[given.came_from(Origin.CODES)]
    return table.with_categories(np.isin(table.column_names(), codes)) if len(codes) else table


def _with_values_of(own: Table, final: Table) -> Any:
    """The source of ``final``, with the values of ``own`` in the columns that both have."""
    if own.names == final.names:
        return own.source
    _, places, own_places = np.intersect1d(
        final.column_names(), own.column_names(), return_indices=True
    )
    if nw.dependencies.is_into_dataframe(final.source):
        frame, other = (nw.from_native(each.source, eager_only=True) for each in (final, own))
        columns = [
            other[:, theirs].alias(frame.columns[place])
            for place, theirs in zip(places.tolist(), own_places.tolist(), strict=True)
        ]
        return frame.with_columns(columns).to_native()
    merged = final.source.tolil() if sparse.issparse(final.source) else copy(final.source)
    merged[:, places] = own.source[:, own_places]
    return merged
