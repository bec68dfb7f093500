"""Build features for a linear model, and ship them as SQL.

    python examples/build_features.py [folder]

The table is simulated, so the truth is known. A delivery's duration depends on distance over speed,
on weight above 20 kg, on the hour of the order, and on which of 60 depots sends it. A linear model
can learn only the last of these from the raw columns, two of which are noise.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from featwalk import assess
from featwalk.construction import FeatureSearch

N_ROWS = 3000


def deliveries(n_rows, seed):
    rng = np.random.default_rng(seed)
    depot = rng.integers(60, size=n_rows)
    X = pd.DataFrame(
        {
            "distance": rng.uniform(5, 300, n_rows),
            "speed": rng.uniform(20, 100, n_rows),
            "weight": rng.gamma(2, 8, n_rows),
            "ordered": pd.Timestamp("2020")
            + pd.to_timedelta(rng.integers(40_000, size=n_rows), "h"),
            "depot": [f"depot {number}" for number in depot],
            "price": rng.lognormal(3, 1, n_rows),
            "rating": rng.uniform(1, 5, n_rows),
        }
    )
    hours = (
        X.distance / X.speed
        + 0.15 * (X.weight - 20).clip(lower=0)
        + 2 * (X.ordered.dt.hour >= 17)
        + np.sin(depot)
        + rng.normal(0, 0.5, n_rows)
    )
    return X, hours.rename("hours")


def linear_model():
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(pattern="^depot$")),
    )
    return make_pipeline(columns, RidgeCV())


def main(folder):
    X, y = deliveries(N_ROWS, seed=0)
    search = FeatureSearch("linear", max_new_features=8, random_state=0)
    # fit_transform, and not fit and then transform, so that no row's encoding has seen its target.
    model = linear_model().fit(search.fit_transform(X, y), y)
    print("New features for the simulated deliveries, and the share of the loss that each removes:")
    for feature in search.features_:
        print(f"{feature['gain']:6.1%}  {feature['name']}")

    X_new, y_new = deliveries(N_ROWS, seed=1)
    raw = root_mean_squared_error(y_new, linear_model().fit(X, y).predict(X_new))
    built = root_mean_squared_error(y_new, model.predict(search.transform(X_new)))
    print(f"RMSE on new rows: {raw:.2f} raw, {built:.2f} with the features. The noise is 0.50.")
    assert built < raw / 1.5

    # Without new rows to test on, nested cross-validation estimates the same gain.
    assessment = assess(search, X, y, refit=False, random_state=0)
    print(assessment.summary)
    folder.mkdir(parents=True, exist_ok=True)
    assessment.to_html(folder / "report.html")
    (folder / "features.sql").write_text(search.to_sql("deliveries"), encoding="utf-8")


if __name__ == "__main__":
    main(Path(*sys.argv[1:]))
