"""Seeded runs whose results are stored in ``recorded.json``.

A change that is meant to alter no result must leave them as they are. After a change that is meant
to, record the cases that it alters again: ``python tests/release/recorded_cases.py NAME ...``.
An agent's choice can turn on rounding, so check a new record with ``OPENBLAS_CORETYPE=Haswell`` and
``SkylakeX``, which stand for other processors.
"""

import json
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_diabetes, load_wine
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC

from featwalk import (
    RankSelector,
    RelevanceSelector,
    SubsetSelector,
    assess,
    score_subsets,
    searches,
    select_by_slice,
)
from featwalk.objectives import Forest

RECORDED = Path(__file__).with_name("recorded.json")


def wine():
    return *load_wine(return_X_y=True), {}


def diabetes():
    return *load_diabetes(return_X_y=True), {}


def awkward():
    """Two classes, with a category, gaps, weights and groups."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(240, 7)), columns=list("abcdefg"))
    X["colour"] = rng.choice(["red", "green", "blue"], 240)
    y = np.where(X.a + X.b * X.c + (X.colour == "red") + rng.normal(size=240) / 2 > 0, "yes", "no")
    X.loc[rng.random(240) < 0.1, "a"] = np.nan
    return X, y, {"groups": np.arange(240) // 4, "sample_weight": rng.uniform(0.5, 2, 240)}


def wide():
    """Sparse, and wide enough for the columns to be screened by correlation."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(150, 260)) * (rng.random((150, 260)) < 0.4)
    return sparse.csr_array(X), X[:, :3].sum(axis=1) + rng.normal(size=150) / 4, {}


def censored():
    """Times to an event that three of twelve columns hasten, a third of them censored."""
    rng = np.random.default_rng(2)
    X = rng.normal(size=(300, 12))
    times = rng.exponential(np.exp(-X[:, :3].sum(axis=1) * 0.7))
    limits = rng.exponential(2, 300)
    y = np.rec.fromarrays([times <= limits, np.minimum(times, limits)], names="event,time")
    return X, y, {}


def run_search(table, objective="forest", **settings):
    X, y, extras = table()
    selector = SubsetSelector(objective, random_state=0, **settings).fit(X, y, **extras)
    return {
        "kept": selector.get_support(indices=True).tolist(),
        "score": selector.score_,
        "n_evals": selector.n_evals_,
        "stop_reason": selector.stop_reason_,
        "mean_score": float(np.nanmean(selector.history_["score"])),
    }


def run_ranking(table, ranking, k):
    X, y, extras = table()
    selector = RankSelector(ranking, k=k, random_state=0).fit(X, y, **extras)
    return {
        "kept": selector.get_support(indices=True).tolist(),
        "scores": selector.scores_.tolist(),
    }


def run_relevance(table):
    X, y, extras = table()
    selector = RelevanceSelector(random_state=0).fit(X, y, **extras)
    return {
        "kept": selector.get_support(indices=True).tolist(),
        "p_values": selector.p_values_.tolist(),
    }


def run_assess(table, selector, **settings):
    X, y, extras = table()
    assessment = assess(selector, X, y, cv=3, random_state=0, **extras, **settings)
    return {
        "summary": assessment.summary,
        "selected": assessment.selected,
        "fold_scores": assessment.fold_scores.tolist(),
        "interval": list(assessment.interval),
        "baselines": [
            assessment.all_features_score,
            assessment.ranking_score,
            assessment.no_features_score,
        ],
        "status": assessment.columns["status"].tolist(),
        "removal_loss": np.nan_to_num(assessment.columns["removal_loss"]).tolist(),
    }


def run_scores(table, **settings):
    X, y, extras = table()
    subsets = [[], [0], [0, 1, 2], [1, 3, 5, 7]]
    return {"scores": score_subsets(X, y, subsets, random_state=0, **extras, **settings).tolist()}


def run_slices():
    X, y, _ = diabetes()
    slices = select_by_slice(RankSelector("pearson", k=3), X, y, n_slices=3, random_state=0)
    return {"frequency": slices.frequency.tolist(), "scores": slices.scores[:-1].tolist()}


SEARCHES = {
    "es-mcrfs": searches.ESMCRFS(100),
    "mcrfs": searches.MCRFS(120),
    "marfs": searches.MARFS(40),
    "genetic": searches.Genetic(2, population=10),
    "forward": searches.Forward(floating=True),
    "backward": searches.Backward(),
    "best-first": searches.BestFirst(patience=2),
    "random": searches.Random(20),
}
RANKINGS_OF_ANY_TARGET = ["pearson", "f-score", "mutual-info", "relieff", "mrmr", "lasso"]
RANKINGS_BY_FOREST = ["forest", "rfe"]
RANKINGS_OF_CLASSES = ["info-gain", "gain-ratio", "symmetrical-uncertainty", "fcbf"]
SAMPLED_FOREST = Forest(30, max_rows=100)

CASES = {
    "guided/wine": partial(run_search, wine),
    "guided/diabetes": partial(run_search, diabetes),
    "guided/awkward": partial(run_search, awkward),
    "guided/wide": partial(run_search, wide),
    "guided/auc": partial(run_search, awkward, scoring="roc_auc"),
    "guided/sampled": partial(run_search, wine, SAMPLED_FOREST),
    "guided/bayes": partial(run_search, wine, GaussianNB()),
    "guided/constrained": partial(
        run_search, diabetes, include=[0], feature_groups=[[4, 5]], costs={2: 3}, max_cost=7
    ),
    "guided/survival": partial(run_search, censored),
    "guided/neighbours": partial(run_search, diabetes, KNeighborsRegressor()),
    "guided/ridge": partial(run_search, diabetes, Ridge()),
    "guided/own-trees": partial(run_search, diabetes, ExtraTreesRegressor(10), max_features=3),
    "relevance/awkward": partial(run_relevance, awkward),
    "relevance/diabetes": partial(run_relevance, diabetes),
    "relevance/survival": partial(run_relevance, censored),
    "assess/linear": partial(run_assess, censored, SubsetSelector("linear")),
    "exhaustive/diabetes": partial(
        run_search, diabetes, Ridge(), search="exhaustive", max_features=2
    ),
    "cfs/wine": partial(run_search, wine, "cfs", search="best-first"),
    "cfs/diabetes": partial(run_search, diabetes, "cfs", search="best-first"),
    "consistency/awkward": partial(run_search, awkward, "consistency", search="best-first"),
    "scores/out-of-bag": partial(run_scores, diabetes),
    "scores/accuracy": partial(run_scores, wine, scoring="accuracy"),
    "scores/sampled": partial(run_scores, awkward, objective=SAMPLED_FOREST, scoring="f1"),
    "scores/no-probabilities": partial(run_scores, wine, objective=SVC()),
    "rank/auto/wine": partial(run_ranking, wine, "mrmr", "auto"),
    "rank/auto/diabetes": partial(run_ranking, diabetes, "forest", "auto"),
    "assess/guided": partial(run_assess, awkward, SubsetSelector()),
    "assess/ranking": partial(run_assess, diabetes, RankSelector("mrmr", k=4)),
    "assess/sampled": partial(
        run_assess, wine, RankSelector("f-score", k=4), estimator=SAMPLED_FOREST
    ),
    "assess/foreign": partial(
        run_assess, wine, SelectKBest(k=4), estimator=GaussianNB(), scoring="accuracy"
    ),
    "slices/diabetes": run_slices,
}
for model in ("boosting", "linear"):
    for table in (wine, diabetes, awkward, wide, censored):
        CASES[f"{model}/{table.__name__}"] = partial(run_search, table, model)
    CASES[f"{model}/budget"] = partial(run_search, diabetes, model, max_features=3)
    CASES[f"{model}/costs"] = partial(
        run_search, diabetes, model, include=[0], costs={2: 3}, max_cost=7
    )
for table in (wine, diabetes, awkward):
    for name, search in SEARCHES.items():
        CASES[f"{name}/{table.__name__}"] = partial(run_search, table, Forest(8), search=search)
    rankings = RANKINGS_OF_ANY_TARGET + RANKINGS_BY_FOREST
    for name in rankings if table is diabetes else rankings + RANKINGS_OF_CLASSES:
        CASES[f"rank/{name}/{table.__name__}"] = partial(run_ranking, table, name, 3)


def run(name):
    with warnings.catch_warnings(action="ignore"):
        return CASES[name]()


def record(names):
    results = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    results.update({name: run(name) for name in names})
    lines = [f"{json.dumps(name)}: {json.dumps(results[name])}" for name in CASES]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(sys.argv[1:] or CASES)
