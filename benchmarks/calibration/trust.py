"""Whether assess can be believed, and what it costs."""

import time

import numpy as np
from common import load_table, remembered
from publish import store_table

from featwalk import SubsetSelector, assess
from featwalk._data.dataset import make_dataset
from featwalk._data.folds import Fold
from featwalk._data.table import read_table
from featwalk.assessment._evaluation_model import EvaluationModel
from featwalk.extend._protocols import ScoringConfig

N_SEEDS, N_TABLES, N_FRESH = 20, 200, 4000
METRICS = ["accuracy", "neg_brier_score", "roc_auc", "neg_mean_squared_error"]
METRIC_NAMES = ["accuracy", "Brier score", "AUC", "mean squared error"]
COSTED = ["spambase", "madelon", "ames_housing"]


def _verdict(X, y, seed):
    found = assess(SubsetSelector(), X, y, scoring="accuracy", evidence=False, random_state=seed)
    return [found.score, found.verdict == "no_signal"]


def on_noise(flags, seed):
    rng = np.random.default_rng(seed)
    return _verdict(rng.normal(size=(100, 1000)), rng.integers(2, size=100), seed)


def on_signal(flags, seed):
    """The noise is as strong as the three columns together, so the best accuracy is 0.75."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 50))
    return _verdict(X, X[:, :3].sum(axis=1) + 3**0.5 * rng.normal(size=500) > 0, seed)


def interval_and_truth(flags, seed):
    rng, metric = np.random.default_rng(seed), METRICS[seed % len(METRICS)]
    n_rows, n_columns = rng.choice([60, 100, 200]), rng.choice([6, 12, 24])
    X = rng.normal(size=(n_rows + N_FRESH, n_columns))
    signal = X[:, :3] @ rng.uniform(0, 1, 3) + rng.choice([0, 0.7]) * X[:, 3] * X[:, 4]
    y = signal + rng.uniform(0.3, 1.5) * rng.normal(size=len(X))
    y = y / y.std() if metric == METRICS[-1] else y > rng.uniform(0, 0.5)
    options = {"scoring": metric, "evidence": False, "random_state": seed}
    found = assess(SubsetSelector(), X[:n_rows], y[:n_rows], **options)
    data, fold = make_dataset(read_table(X), y), Fold(np.arange(n_rows), np.arange(n_rows, len(X)))
    judge = EvaluationModel.of("forest", data, ScoringConfig(metric, [fold], False, seed))
    (fresh,) = judge.scores(judge.predict(found.support, fold), np.zeros(len(X), int))
    return [found.score, *found.interval, fresh]


def costs(flags, name):
    X, y = load_table(flags.data, name)

    def seconds(run):
        started = time.process_time()
        return run(), time.process_time() - started

    # One selection's time varies with its seed, so take a mean.
    fits = [SubsetSelector(random_state=seed) for seed in range(3)]
    one = np.mean([seconds(lambda each=each: each.fit(X, y))[1] for each in fits])
    _, bare = seconds(lambda: assess(fits[0], X, y, evidence=False, random_state=0))
    found, whole = seconds(lambda: assess(fits[0], X, y, random_state=0))
    return [one, bare / one, (whole - bare) / one, int(np.sum(found.columns["flag"] != ""))]


def report_verdicts(flags):
    cases = {
        "pure noise, 100 rows by 1000 columns": on_noise,
        "a planted signal whose best accuracy is 0.75, 500 rows by 50": on_signal,
    }
    rows = []
    for label, measure in cases.items():
        scores, verdicts = np.transpose([remembered(flags, measure, i) for i in range(N_SEEDS)])
        rows.append([label, f"{scores.mean():.3f}", int(verdicts.sum())])
    header = ["data", "mean estimated accuracy", f"called no signal, of {N_SEEDS}"]
    store_table(flags, "assess-verdicts", header, rows)


def report_coverage(flags):
    runs = np.array([remembered(flags, interval_and_truth, seed) for seed in range(N_TABLES)])
    groups = {name: runs[i :: len(METRICS)] for i, name in enumerate(METRIC_NAMES)} | {"all": runs}
    rows = []
    for name, group in groups.items():
        score, low, high, fresh = group.T
        needed = 2 * 1.96 * np.sqrt(np.mean((score - fresh) ** 2))
        covered = np.mean((low <= fresh) & (fresh <= high))
        rows.append([name, len(score), f"{covered:.1%}", f"{np.mean(high - low) / needed:.2f}"])
    header = ["metric", "data sets", "coverage", "relative width"]
    store_table(flags, "assess-coverage", header, rows)


def report_cost(flags):
    rows = []
    for name in flags.tables or COSTED:
        *figures, n_flagged = remembered(flags, costs, name)
        print(f"{n_flagged} columns of {name} are flagged.")
        rows.append([name, *(f"{each:.1f}" for each in figures)])
    header = ["data set", "one selection, seconds", "`assess` without evidence", "the evidence"]
    store_table(flags, "assess-cost", header, rows, is_complete=not flags.tables)


def report(flags):
    report_verdicts(flags)
    report_coverage(flags)
    report_cost(flags)
