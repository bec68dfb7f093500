"""Features of all the variables together, from scikit-learn."""

from collections.abc import Callable
from typing import Any

from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, PCA, TruncatedSVD
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

# Each method's scaler, so that units do not matter, and its model.
METHODS: dict[str, tuple[Callable[[], Any], Callable[..., Any], str]] = {
    "pca": (StandardScaler, PCA, "pca{}"),
    "svd": (MaxAbsScaler, TruncatedSVD, "svd{}"),
    "nmf": (
        lambda: MinMaxScaler(clip=True),
        lambda n, **rest: NMF(n, max_iter=1000, **rest),
        "nmf{}",
    ),
    "clusters": (StandardScaler, KMeans, "distance(cluster{})"),
}


def component_model(method: str, count: int, seed: int) -> Any:
    scaler, model, _ = METHODS[method]
    steps = SimpleImputer(keep_empty_features=True), scaler(), model(count, random_state=seed)
    return make_pipeline(*steps).set_output(transform="default")


def component_names(method: str, count: int) -> list[str]:
    return [METHODS[method][2].format(number) for number in range(1, count + 1)]
