"""The default selector, judged by scikit-learn's forest on rows that it never saw."""

import time

import numpy as np
from common import as_numbers, load_table, print_row, remembered
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import accuracy_score, mean_squared_error
from sklearn.model_selection import train_test_split

from featwalk import SubsetSelector

TABLES = ["madelon", "forest_cover", "spambase", "ames_housing", "communities_crime"]
N_SPLITS = 5


def select_and_judge(flags, name, seed):
    X, y = load_table(flags, name)
    has_classes = len(np.unique(y)) <= 20
    train, test = train_test_split(
        np.arange(len(y)), test_size=0.25, random_state=seed, stratify=y if has_classes else None
    )
    start = time.process_time()
    kept = SubsetSelector(random_state=seed).fit(X.iloc[train], y[train]).support_
    seconds = time.process_time() - start
    judge = RandomForestClassifier if has_classes else RandomForestRegressor
    metric = accuracy_score if has_classes else mean_squared_error
    scores = []
    for numbers in (as_numbers(X)[:, kept], as_numbers(X)):
        forest = judge(200, random_state=seed).fit(numbers[train], y[train])
        scores.append(metric(y[test], forest.predict(numbers[test])))
    return ["accuracy" if has_classes else "MSE", len(kept), int(kept.sum()), *scores, seconds]


def report(flags):
    print_row(
        "table",
        "columns",
        "kept (range)",
        "metric",
        "kept",
        "all",
        "change",
        "seconds",
        header=True,
    )
    seeds = range(flags.first_split, flags.first_split + N_SPLITS)
    for name in flags.tables or TABLES:
        runs = [remembered(flags, select_and_judge, name, seed) for seed in seeds]
        metric, n_columns = runs[0][:2]
        sizes, kept, everything, seconds = np.array([run[2:] for run in runs]).T
        size = f"{sizes.mean():.1f} ({sizes.min():.0f} to {sizes.max():.0f})"
        if metric == "MSE":
            changes, unit = 100 * (kept - everything) / everything.mean(), "%"
        else:
            changes, unit = 100 * (kept - everything), " points"
        change = f"{changes.mean():+.2f} ± {changes.std(ddof=1) / N_SPLITS**0.5:.2f}{unit}"
        scores = f"{kept.mean():.4g}", f"{everything.mean():.4g}"
        print_row(name, n_columns, size, metric, *scores, change, f"{seconds.mean():.0f}")
