"""``CandidateFeatures``."""

from collections.abc import Collection, Iterator
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from featwalk._core.arrays import Floats
from featwalk._core.checks import InputError, check_count, check_option
from featwalk._core.columns import check_columns, recording_columns
from featwalk._core.dataset import read_batch
from featwalk._core.seeding import resolve_seed
from featwalk._core.table import Table, read_table
from featwalk._core.task import CLASSIFICATION, infer_task
from featwalk.construction._components import METHODS, component_model, component_names
from featwalk.construction._formulas import FUNCTIONS, PAIRS, choose_formulas
from featwalk.construction._history import ROLLING, history_features, history_names

SCREENED_CLASSES = 20


class CandidateFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Add features with readable names, such as ``log(x1+x3)``, to a table's own columns.

    Only numeric columns are built on; the others pass through. Put a selector after it.

    Parameters
    ----------
    functions : list of {"log", "sqrt", "square", "abs"}, default=("log", "square")
        Of a variable, and of a pair's formula. A formula is offered only if it is defined on every
        fitted row; on a new row where it is not, it takes its fitted median. The logarithm of
        something that starts at zero is ``log(1+x)``.
    pairs : list of {"sum", "difference", "product", "ratio"}, default=all four
        Among the 100 variables that correlate most with ``y``.
    max_formulas : int, default=200
        The cap on those two kinds together. With ``y``, the formulas that correlate with it most
        above their own variables are kept; without, the simplest.
    pca, svd, nmf, clusters : int, default=0
        How many components, or distances to k-means centres. Variables are scaled first, and a
        missing cell counts as the mean.
    lags : list of int, default=()
        ``lag(x,3)`` is x three rows earlier.
    windows : list of int, default=()
        Lengths for ``rolling`` and ``bands``. A window ends at its own row, so nothing looks ahead.
        Rows with too few before them in the same call are NaN.
    rolling : list of {"mean", "std", "min", "max"}, default=("mean", "std")
    bands : int, default=0
        FFT power in this many bands: ``power(x,32,1..4)`` is that at 1 to 4 cycles in 32 rows.
    categorical_features
        As in `SubsetSelector`.
    random_state : int, RandomState, Generator or None, default=0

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
        self.categorical_features = categorical_features
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """``y`` only decides which formulas stay under the cap."""
        functions = _listed("functions", self.functions, FUNCTIONS.keys() - {"log1p"})
        pairs, history = _listed("pairs", self.pairs, PAIRS), self._checked_history()
        check_count("max_formulas", self.max_formulas, 0)
        table, seed = self._read(X), resolve_seed(self.random_state)
        with recording_columns(self, table):
            numeric = np.flatnonzero(table.quantities()).tolist()
            variables, formulas = _variables(table, numeric), []
            if self.max_formulas and (functions or pairs):
                options = functions, pairs, self.max_formulas, np.random.default_rng(seed)
                formulas = choose_formulas(variables, _targets(table, y), *options)
            self._components = self._fitted_components(variables, seed)
            self._numeric, self._history = numeric, history
            self._formulas = {each: np.nanmedian(each.of(variables)) for each in formulas}
        return self

    def transform(self, X: Any) -> Any:
        """The table's own columns, then formulas, components and features of ordered rows.

        A data frame stays one, since an array would turn its categories into numbers.
        """
        check_is_fitted(self, "n_features_in_")
        table = self._read(X)
        check_columns(self, table.source)
        for index in self._numeric:
            if table.categorical[index] and not np.isnan(table.numbers[index]).all():
                raise InputError(f"In fit {table.name(index)} held numbers, but now it has text.")
        built = list(self._build(_variables(table, self._numeric)))
        if not nw.dependencies.is_into_dataframe(X):
            own = table.source.astype(object) if table.source.dtype.kind in "US" else table.source
            return np.column_stack([own, *built])
        frame = nw.from_native(X, eager_only=True)
        names = self.get_feature_names_out().tolist()
        frame = frame.rename(dict(zip(frame.columns, names, strict=False)))
        if not built:
            return frame.to_native()
        by_name = dict(zip(names[table.n_columns :], built, strict=True))
        added = nw.from_dict(by_name, backend=frame.implementation)
        if (labels := nw.maybe_get_index(frame)) is not None:
            added = nw.from_native(added.to_native().set_axis(labels), eager_only=True)
        return nw.concat([frame, added], how="horizontal").to_native()

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """In a formula, a name that is no identifier stands between backticks."""
        own = OneToOneFeatureMixin.get_feature_names_out(self, input_features).tolist()
        plain = [
            name if name.isidentifier() else f"`{name}`" for name in (own[i] for i in self._numeric)
        ]
        built = [formula.name(plain) for formula in self._formulas]
        for method, (count, _) in self._components.items():
            built += component_names(method, count)
        built += [each for name in plain for each in history_names(name, *self._history)]
        taken = set(own)
        for name in built:
            while name in taken:
                name += "'"
            taken.add(name)
            own.append(name)
        return np.array(own, object)

    def _read(self, X: Any) -> Table:
        if sparse.issparse(X):
            raise InputError(
                "The new features are dense, so sparse X is refused. Pass X.toarray()."
            )
        return read_table(X, self.categorical_features)

    def _checked_history(self) -> tuple[list[int], list[int], list[str], int]:
        lags, windows = _listed("lags", self.lags), _listed("windows", self.windows)
        for name, counts, least in (("lags", lags, 1), ("windows", windows, 2)):
            for count in counts:
                check_count(f"Each entry of {name}", count, least)
        check_count("bands", self.bands, 0)
        if self.bands > min(windows, default=0) // 2:
            raise InputError(f"bands={self.bands} needs windows of {2 * self.bands} rows or more.")
        return lags, windows, _listed("rolling", self.rolling, ROLLING), self.bands

    def _fitted_components(self, variables: Floats, seed: int) -> dict[str, tuple[int, Any]]:
        fitted = {}
        for method in METHODS:
            count = getattr(self, method)
            most = (
                variables.shape[1]
                if method == "clusters" and len(variables)
                else min(variables.shape)
            )
            check_count(method, count, 0, 0 if method == "svd" and most == 1 else most)
            if count:
                fitted[method] = count, component_model(method, count, seed).fit(variables.T)
        return fitted

    def _build(self, variables: Floats) -> Iterator[Floats]:
        for formula, median in self._formulas.items():
            values = formula.of(variables)
            yield np.where(np.isinf(values), median, values)
        for _, model in self._components.values():
            yield from model.transform(variables.T).T
        for values in variables:
            yield from history_features(values, *self._history)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _listed(name: str, given: Any, options: Collection[str] | None = None) -> list[Any]:
    if isinstance(given, str) or not np.iterable(given):
        raise InputError(f"{name} must be a list, such as [{given!r}], or () for none.")
    for each in given if options else ():
        check_option(f"Each entry of {name}", each, sorted(options or ()))
    return list(dict.fromkeys(given))


def _variables(table: Table, numeric: list[int]) -> Floats:
    """(column, row)"""
    return np.array([table.column(index) for index in numeric]).reshape(-1, table.n_rows)


def _targets(table: Table, y: Any) -> Floats | None:
    """(row, output): the target, or an indicator for each of the commonest classes."""
    if y is None:
        return None
    _, values, labelled, _ = read_batch(table, y, None)
    if infer_task("auto", None, None, values, labelled) != CLASSIFICATION:
        return values.astype(float)[:, None]
    _, labels, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(
        labels[:, None] == np.argsort(-counts, kind="stable")[:SCREENED_CLASSES], float
    )
