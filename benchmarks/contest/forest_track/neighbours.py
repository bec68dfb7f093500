"""With nearest neighbours as the user's model, against scikit-learn's forward selection."""

import numpy as np
from common import as_numbers, print_row, remembered
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from contest.forest_track.peers import (
    N_SPLITS,
    NEIGHBOUR_TABLES,
    filled,
    neighbours,
    peer_run,
    split_table,
    support_of,
)
from featwalk import SubsetSelector


def for_neighbours(flags, name, split):
    X, _, y, _ = split_table(flags, name, split)
    selector = SubsetSelector(neighbours(), scoring="accuracy", random_state=split).fit(
        filled(X), y
    )
    return [selector.support_.tolist(), selector.n_evals_]


def mean_accuracy(flags, name, supports):
    """On the test rows. ``supports`` has a subset for each split."""
    accuracies = []
    for split, support in enumerate(supports):
        X, X_test, y, y_test = split_table(flags, name, split)
        model = make_pipeline(SimpleImputer(strategy="median"), neighbours())
        model.fit(as_numbers(X)[:, support], y)
        accuracies.append(model.score(as_numbers(X_test)[:, support], y_test))
    return np.mean(accuracies)


def report(flags):
    columns = "accuracy", "forward's", "columns", "forward's", "subsets scored", "forward's"
    print_row("table", *columns, header=True)
    for name in flags.tables or NEIGHBOUR_TABLES:
        ours, n_evals = zip(
            *(remembered(flags, for_neighbours, name, i) for i in range(N_SPLITS)), strict=True
        )
        ours = np.array(ours)
        n_columns = ours.shape[1]
        theirs = np.array(
            [support_of(peer_run(flags, "forward", name, i), n_columns) for i in range(N_SPLITS)]
        )
        # It tries every other column at each step, and once more to find that none helps.
        their_evals = [sum(range(n_columns - size, n_columns + 1)) for size in theirs.sum(axis=1)]
        accuracies = (f"{mean_accuracy(flags, name, each):.3f}" for each in (ours, theirs))
        counts = ours.sum(axis=1), theirs.sum(axis=1), n_evals, their_evals
        print_row(name, *accuracies, *(f"{np.mean(each):.0f}" for each in counts))
