"""Features of all the numeric columns together, from scikit-learn."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, PCA, TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

# Five times scikit-learn's default, within which NMF often does not converge.
NMF_MAX_ITERATIONS = 1000


class Method(NamedTuple):
    """A way to make components."""

    make_scaler: Callable[[], Any]  # So that the columns' scales do not matter.
    make_model: Callable[..., Any]  # From the number of components, and ``random_state``.
    name_template: str  # Takes a component's number, from 1.


# By the name of the parameter that asks for them.
METHODS = {
    "pca": Method(StandardScaler, PCA, "pca{}"),
    "svd": Method(MaxAbsScaler, TruncatedSVD, "svd{}"),
    # Clipped, since NMF refuses a new row that falls below the fitted minimum.
    "nmf": Method(
        partial(MinMaxScaler, clip=True), partial(NMF, max_iter=NMF_MAX_ITERATIONS), "nmf{}"
    ),
    "clusters": Method(StandardScaler, KMeans, "distance(cluster{})"),
}


def max_components(method: str, n_columns: int, n_rows: int) -> int:
    """The most components that the method can make of such a table."""
    if method == "clusters" and n_columns > 0:
        return n_rows
    rank = min(n_columns, n_rows)
    if method == "svd" and rank == 1:
        return 0  # TruncatedSVD needs two columns.
    return rank


def component_model(method: str, n_components: int, seed: int) -> Any:
    """An unfitted pipeline: fill missing cells with the mean, scale, and make the components."""
    pipeline = make_pipeline(
        SimpleImputer(keep_empty_features=True),
        METHODS[method].make_scaler(),
        METHODS[method].make_model(n_components, random_state=seed),
    )
    # Arrays, even where the user has set scikit-learn to give data frames.
    return pipeline.set_output(transform="default")


def component_names(method: str, n_components: int) -> list[str]:
    """The names of the pipeline's outputs."""
    template = METHODS[method].name_template
    return [template.format(number) for number in range(1, n_components + 1)]
