"""The transformer that adds formulas, components and features of ordered rows to a table."""

from collections.abc import Collection, Iterator
from numbers import Integral
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from featwalk._data.dataset import make_dataset, read_batch
from featwalk._data.table import Table, read_table
from featwalk._data.table.names import as_operand, note_lineage
from featwalk._data.targets.base import CLASSIFICATION, infer_task
from featwalk._data.targets.reading import GivenTarget
from featwalk._data.transformers import (
    check_columns,
    output_frame,
    recording_columns,
    requested_output,
)
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import InputError, check_count, check_option
from featwalk._utils.seeding import resolve_seed
from featwalk.construction._components import (
    METHODS,
    component_model,
    component_names,
    max_components,
)
from featwalk.construction._formulas import FUNCTION_OPTIONS, PAIRS, choose_formulas
from featwalk.construction._history import (
    ROLLING,
    HistoryFeatures,
    Panel,
    column_named,
    warn_of_short_history,
)

# Formulas are compared on the commonest classes only, since each class adds to the time.
MAX_SCREENED_CLASSES = 20


class CandidateFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Add features with readable names, such as ``log(x1+x3)``, to a table's own columns.

    Only numeric columns are built on; the others pass through. Put a selector after it.

    Parameters
    ----------
    functions : list of {"log", "sqrt", "square", "abs"}, default=("log", "square")
        The functions to take of each column, and of each pair's formula. A formula is offered only
        if it is defined on every fitted row; on a new row where it is not, it takes its fitted
        median. The logarithm of something that starts at zero is ``log(1+x)``.
    pairs : list of str, default=("sum", "difference", "product", "ratio")
        Which of these four ways to combine two columns. Pairs are formed among the 100 columns that
        correlate most with ``y``.
    max_formulas : int, default=200
        The most features from ``functions`` and ``pairs`` together. With ``y``, the formulas that
        correlate with it most above their own columns are kept; without, the simplest.
    pca : int, default=0
        The number of principal components, of the standardised columns. For this and the next
        three, a missing cell counts as the mean.
    svd : int, default=0
        The number of components of a truncated SVD, of the columns scaled to at most 1 in size.
    nmf : int, default=0
        The number of non-negative components, of the columns scaled from 0 to 1.
    clusters : int, default=0
        The number of k-means centres, of the standardised columns. Each gives a row's distance.
    lags : list of int, default=()
        How many rows to look back: ``lag(x;3)`` is x three rows earlier.
    windows : list of int, default=()
        Lengths for ``rolling`` and ``bands``. A window ends at its own row, so nothing looks ahead.
        Rows with too few before them in the same call are NaN, and if those are many, they draw a
        warning.
    rolling : list of {"mean", "std", "min", "max"}, default=("mean", "std")
        The statistics to take of each window.
    bands : int, default=0
        FFT power in this many bands: ``power(x;32;1..4)`` is that at 1 to 4 cycles in 32 rows.
    unit : column name or index, or None, default=None
        In a log of several machines, patients or the like, the column that says which a row is of.
        Lags and windows then stay within a unit. Nothing is built on this column, or on ``time``.
    time : column name or index, or None, default=None
        Numbers or dates by which a unit's rows are ordered. None takes them in the table's order.
    categorical_features : "from_dtype", mask, or list of indices or names, default="from_dtype"
        Columns to treat as categories, besides those of text or category dtype.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the sample of rows on which formulas are compared, their ties, and the components.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that ``fit`` saw.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had names that are all text.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from featwalk import RankSelector
    >>> from featwalk.construction import CandidateFeatures
    >>> X = np.random.default_rng(0).uniform(0.1, 9, size=(300, 5))
    >>> steps = make_pipeline(CandidateFeatures(), RankSelector("pearson", k=1))
    >>> steps.fit(X, np.log(X[:, 1] + X[:, 3])).get_feature_names_out().tolist()
    ['log(x1+x3)']
    """

    # An older pickle has none of these.
    unit: Any = None
    time: Any = None
    _short_share = 0.0  # Of the fitted rows, those that had too few before them.
    _has_safe_names = False  # A model may have been fitted on its names, so it keeps them.

    def __init__(
        self,
        *,
        functions: Collection[str] = ("log", "square"),
        pairs: Collection[str] = ("sum", "difference", "product", "ratio"),
        max_formulas: int = 200,
        pca: int = 0,
        svd: int = 0,
        nmf: int = 0,
        clusters: int = 0,
        lags: Collection[int] = (),
        windows: Collection[int] = (),
        rolling: Collection[str] = ("mean", "std"),
        bands: int = 0,
        unit: Any = None,
        time: Any = None,
        categorical_features: Any = "from_dtype",
        random_state: Any = 0,
    ) -> None:
        self.functions = functions
        self.pairs = pairs
        self.max_formulas = max_formulas
        self.pca = pca
        self.svd = svd
        self.nmf = nmf
        self.clusters = clusters
        self.lags = lags
        self.windows = windows
        self.rolling = rolling
        self.bands = bands
        self.unit = unit
        self.time = time
        self.categorical_features = categorical_features
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the formulas, and fit the components.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The table. It may have categories and missing cells, but may not be sparse.
        y : array-like of shape (n_rows,) or None, default=None
            The target. It only decides which columns are paired, and which formulas stay under
            ``max_formulas``.

        Returns
        -------
        self : CandidateFeatures
            The fitted transformer.
        """
        functions = checked_options("functions", self.functions, FUNCTION_OPTIONS)
        pairs = checked_options("pairs", self.pairs, PAIRS)
        history = self._checked_history()
        check_count("max_formulas", self.max_formulas, low=0)
        table = self._read(X)
        seed = resolve_seed(self.random_state)
        with recording_columns(self, table):
            short_share = np.mean(self._panel(table).n_earlier < history.n_needed)
            is_ordering = np.isin(np.arange(table.n_columns), self._ordering_columns(table))
            numeric = np.flatnonzero(table.quantities() & ~is_ordering).tolist()
            variables = _variables(table, numeric)
            formulas = []
            if self.max_formulas and (functions or pairs):
                formulas = choose_formulas(
                    variables,
                    _targets(table, y),
                    functions=functions,
                    pairs=pairs,
                    max_formulas=self.max_formulas,
                    rng=np.random.default_rng(seed),
                )
            # Stored pickles hold these four attributes, so their names and layouts must stay.
            self._components = self._fit_components(variables, seed)
            self._numeric = numeric
            self._history = history
            self._short_share = float(short_share)
            self._has_safe_names = True
            # Each formula's median stands in for it on a new row where it is undefined.
            self._formulas = {formula: np.nanmedian(formula.of(variables)) for formula in formulas}
        return self

    def transform(self, X: Any) -> Any:
        """Add the new features to a table.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            A table with the columns that ``fit`` saw. Lags and windows see only these rows.

        Returns
        -------
        X_new : ndarray or data frame of shape (n_rows, n_columns_out)
            The table's own columns, then formulas, components and features of ordered rows. A data
            frame stays one, since an array would turn its categories into numbers.
        """
        check_is_fitted(self, "n_features_in_")
        table = self._read(X, numeric=self._numeric)
        check_columns(self, table.source)
        for index in self._numeric:
            if table.categorical[index] and not np.isnan(table.numbers[index]).all():
                raise InputError(f"In fit {table.name(index)} held numbers, but now it has text.")
        panel = self._panel(table)
        n_needed = self._fitted_history().n_needed
        warn_of_short_history(panel, n_needed, self._short_share, self.unit is not None)
        new_columns = list(self._new_columns(_variables(table, self._numeric), panel))
        names = self.get_feature_names_out().tolist()
        everything = list(range(table.n_columns))
        extended = extended_table(table.source, everything, new_columns, names)
        extended = as_requested(self, extended, names)
        own_lineage = table.lineage or [()] * table.n_columns
        note_lineage(extended, [*own_lineage, *self._new_inputs()])
        return extended

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns that ``transform`` returns.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            The names of the table's own columns. None takes those that ``fit`` saw, or else
            ``x0``, ``x1`` and so on.

        Returns
        -------
        names : ndarray of str
            In a formula, a name that is no identifier stands between backticks. A new name that
            is taken already gets a ``'`` at its end. LightGBM and XGBoost accept every new name.
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features).tolist()
        as_variable = as_operand if self._has_safe_names else _quoted
        variable_names = [as_variable(names[index]) for index in self._numeric]
        taken = set(names)
        for name in self._new_names(variable_names):
            while name in taken:
                name += "'"
            taken.add(name)
            names.append(name)
        return np.array(names, object)

    def _read(self, X: Any, numeric: Collection[int] = ()) -> Table:
        if sparse.issparse(X):
            raise InputError(
                "The new features are dense, so sparse X is refused. Pass X.toarray()."
            )
        return read_table(X, self.categorical_features, earlier=dict.fromkeys(numeric, False))

    def _ordering_columns(self, table: Table) -> list[int]:
        """Those of ``unit`` and ``time``, where they are set."""
        named = (column_named(table, self.unit, "unit"), column_named(table, self.time, "time"))
        return [index for index in named if index is not None]

    def _named_columns(self, table: Table) -> Mask:
        """The columns that an assessment must not leave out before this step."""
        ordering = self._ordering_columns(table)
        named = np.isin(np.arange(table.n_columns), ordering)
        if isinstance(self.unit, Integral) or isinstance(self.time, Integral):
            named[: max(ordering)] = True  # Leaving an earlier one out would shift the index.
        return named

    def _panel(self, table: Table) -> Panel:
        unit = column_named(table, self.unit, "unit")
        return Panel.of(table, unit, column_named(table, self.time, "time"))

    def _checked_history(self) -> HistoryFeatures:
        lags = _checked_list("lags", self.lags)
        windows = _checked_list("windows", self.windows)
        for lag in lags:
            check_count("Each entry of lags", lag, low=1)
        for window in windows:
            check_count("Each entry of windows", window, low=2)
        check_count("bands", self.bands, low=0)
        # A window of n rows has n // 2 frequencies, and each band needs one.
        if self.bands > min(windows, default=0) // 2:
            raise InputError(f"bands={self.bands} needs windows of {2 * self.bands} rows or more.")
        rolling = checked_options("rolling", self.rolling, ROLLING)
        return HistoryFeatures(lags=lags, windows=windows, rolling=rolling, n_bands=self.bands)

    def _fit_components(self, variables: Floats, seed: int) -> dict[str, tuple[int, Any]]:
        """For each method that is asked for, its number of components and its fitted pipeline."""
        n_columns, n_rows = variables.shape
        fitted = {}
        for method in METHODS:
            n_components = getattr(self, method)
            check_count(method, n_components, low=0, high=max_components(method, n_columns, n_rows))
            if n_components:
                model = component_model(method, n_components, seed).fit(variables.T)
                fitted[method] = (n_components, model)
        return fitted

    def _new_names(self, variable_names: list[str]) -> Iterator[str]:
        """The name of each new feature, in the order of `_new_columns`."""
        for formula in self._formulas:
            yield formula.name(variable_names)
        for method, (n_components, _) in self._components.items():
            yield from component_names(method, n_components)
        for name in variable_names:
            yield from self._fitted_history().names(name, ";" if self._has_safe_names else ",")

    def _new_inputs(self) -> Iterator[list[int]]:
        """The columns that each new feature is built on, in the same order."""
        for formula in self._formulas:
            yield [self._numeric[place] for place in formula.columns]
        for n_components, _ in self._components.values():
            yield from [self._numeric] * n_components
        for index in self._numeric:
            yield from ([index] for _ in self._fitted_history().names("", ""))

    def _new_columns(self, variables: Floats, panel: Panel) -> Iterator[Floats]:
        """The values of each new feature."""
        for formula, median in self._formulas.items():
            values = formula.of(variables)
            yield np.where(np.isinf(values), median, values)
        for _, model in self._components.values():
            yield from model.transform(variables.T).T
        for values in variables:
            yield from self._fitted_history().of(values, panel)

    def _fitted_history(self) -> HistoryFeatures:
        return HistoryFeatures._make(self._history)  # An older pickle holds a plain tuple.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


def _checked_list(name: str, given: Any) -> list[Any]:
    """The entries of a parameter that must be a list, without repeats."""
    _check_is_list(name, given)
    return list(dict.fromkeys(given))


def checked_options(name: str, given: Any, options: Collection[str]) -> list[str]:
    """The entries of a parameter that must be a list of options, without repeats."""
    _check_is_list(name, given)
    for entry in given:
        check_option(f"Each entry of {name}", entry, sorted(options))
    return list(dict.fromkeys(given))


def _check_is_list(name: str, given: Any) -> None:
    if isinstance(given, str) or not np.iterable(given):
        raise InputError(f"{name} must be a list, such as [{given!r}], or () for none.")


def _quoted(name: str) -> str:
    """A column's name as it stands in the formulas of an older pickle."""
    return name if name.isidentifier() else f"`{name}`"


def _variables(table: Table, numeric: list[int]) -> Floats:
    """The numeric columns, as (column, row)."""
    return np.array([table.column(index) for index in numeric]).reshape(-1, table.n_rows)


def _targets(table: Table, y: Any) -> Floats | None:
    """What formulas should explain, as (row, output): numbers, or an indicator for each class."""
    if y is None:
        return None
    if not GivenTarget.read(y, table.n_rows).is_plain:
        return make_dataset(table, y).target.truth()
    _, values, is_typed_as_categories, _ = read_batch(table, y, None)
    if infer_task("auto", None, None, values, is_typed_as_categories) != CLASSIFICATION:
        return values.astype(float)[:, None]
    _, labels, counts = np.unique(values, return_inverse=True, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_SCREENED_CLASSES]
    return np.asarray(labels[:, None] == commonest, float)


def extended_table(X: Any, kept: list[int], new_columns: list[Floats], names: list[str]) -> Any:
    """The kept columns of an array or a data frame, and then the new ones. ``names`` are of all."""
    if not nw.dependencies.is_into_dataframe(X):
        if X.dtype.kind in "US":  # Stacked with text, the new numbers would become text.
            X = X.astype(object)
        return np.column_stack([X[:, kept], *new_columns])
    whole = nw.from_native(X, eager_only=True)
    frames = []
    if kept:
        own = whole[:, kept]
        frames.append(own.rename(dict(zip(own.columns, names[: len(kept)], strict=True))))
    if new_columns:
        by_name = dict(zip(names[len(kept) :], new_columns, strict=True))
        added = nw.from_dict(by_name, backend=whole.implementation)
        index = nw.maybe_get_index(whole)
        if index is not None:  # pandas joins by the index, not by position.
            added = nw.from_native(added.to_native().set_axis(index), eager_only=True)
        frames.append(added)
    return (nw.concat(frames, how="horizontal") if len(frames) > 1 else frames[0]).to_native()


def as_requested(transformer: Any, X: Any, names: list[str]) -> Any:
    """In the form that ``set_output`` asks for, so that scikit-learn hands this object on."""
    if nw.dependencies.is_into_dataframe(X):
        return output_frame(transformer, X)
    if requested_output(transformer) == "pandas":
        return nw.from_numpy(X, names, backend="pandas").to_native()
    return X
