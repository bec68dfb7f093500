"""Tables that break a naive test. In each, the first two columns are the relevant ones.

A case gives the arguments of ``fit``, and the columns to adjust for.
"""

import numpy as np
import pandas as pd

N_ROWS = 300
N_COLUMNS = 60
N_RELEVANT = 2


def _effect(X, rng):
    return X[:, 0] + X[:, 1] + rng.normal(size=len(X))


def repeated_rows(rng):
    """25 patients of unequal sizes. Each has a level and a drift, in the columns and the target."""
    patients = np.sort(rng.choice(25, N_ROWS, p=rng.dirichlet(np.full(25, 3.0))))
    ages = rng.normal(size=(N_ROWS, 1))
    levels, drifts = rng.normal(size=(2, 25, N_COLUMNS + 1))[:, patients]
    own = levels + ages * drifts / 2
    X = own[:, 1:] + 0.3 * rng.normal(size=(N_ROWS, N_COLUMNS))
    X[:, :N_RELEVANT] = rng.normal(size=(N_ROWS, N_RELEVANT))
    return {"X": X, "y": _effect(X, rng) + 1.5 * own[:, 0], "groups": patients}, None


def batches(rng):
    """Every column, and the class, follows the batch and a curve of age."""
    batch = rng.integers(6, size=N_ROWS)
    age = rng.uniform(20, 80, N_ROWS)
    curve = ((age - 45) / 15) ** 2
    own = rng.normal(size=(N_ROWS, N_COLUMNS)) * (1 + batch[:, None] / 5)
    X = (
        own
        + 2 * rng.normal(size=(6, N_COLUMNS))[batch]
        + np.outer(curve, rng.normal(size=N_COLUMNS))
    )
    y = _effect(own, rng) + (batch - 2.5) + curve > 1.5
    table = pd.DataFrame(X).add_prefix("gene").assign(batch=batch.astype(str), age=age)
    return {"X": table, "y": y}, ["batch", "age"]


def uneven_weights(rng):
    """The heavy rows are also the noisy ones."""
    weights = rng.lognormal(size=N_ROWS)
    X = rng.normal(size=(N_ROWS, N_COLUMNS))
    X[:, N_RELEVANT:] *= weights[:, None]
    y = X[:, 0] + X[:, 1] + rng.normal(size=N_ROWS) * np.sqrt(weights)
    return {"X": X, "y": y, "sample_weight": weights}, None


def rare_words_and_a_rare_class(rng):
    rates = np.append([1.0, 1.0], np.geomspace(0.005, 0.5, N_COLUMNS - N_RELEVANT))
    X = rng.poisson(rates, (2 * N_ROWS, N_COLUMNS)).astype(float)
    effect = _effect(X, rng)
    return {"X": X, "y": effect > np.quantile(effect, 0.95)}, None


def many_levels_and_missing_values(rng):
    """The first column is a category of 30 levels, and the second acts only by being missing."""
    X = pd.DataFrame(rng.normal(size=(N_ROWS, N_COLUMNS))).add_prefix("x")
    X = X.mask(rng.random(X.shape) < 0.3)
    levels = rng.integers(30, size=N_ROWS)
    y = rng.normal(size=30)[levels] + 1.5 * X["x1"].isna() + rng.normal(size=N_ROWS)
    X["x0"] = pd.Categorical(levels)
    for place, n_levels in enumerate([3, 10, 30, 100, 250] * 2, N_RELEVANT):
        X[f"x{place}"] = pd.Categorical(rng.integers(n_levels, size=N_ROWS))
    return {"X": X, "y": y}, None


def heavy_tails(rng):
    X = rng.standard_cauchy((N_ROWS, N_COLUMNS))
    return {"X": X, "y": X[:, 0] + X[:, 1] + rng.standard_cauchy(N_ROWS)}, None


def several_labels(rng):
    """Each relevant column acts on one of five labels."""
    X = rng.normal(size=(N_ROWS, N_COLUMNS))
    logits = rng.normal(size=(N_ROWS, 5)) + rng.normal(size=(N_ROWS, 1))
    logits[:, :N_RELEVANT] += X[:, :N_RELEVANT]
    return {"X": X, "y": logits > [0, 1, 0, 2, 3]}, None


def censored_times(rng):
    X = rng.normal(size=(N_ROWS, N_COLUMNS))
    events = rng.exponential(np.exp(-0.5 * (X[:, 0] + X[:, 1])))
    losses = rng.exponential(size=N_ROWS)
    y = np.rec.fromarrays([events < losses, np.minimum(events, losses)], names=["event", "time"])
    return {"X": X, "y": y}, None


CASES = [
    repeated_rows,
    batches,
    uneven_weights,
    rare_words_and_a_rare_class,
    many_levels_and_missing_values,
    heavy_tails,
    several_labels,
    censored_times,
]
