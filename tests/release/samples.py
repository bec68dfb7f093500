"""The runs whose pickles and checkpoints are stored. The recorder and the tests share them."""

import json
from pathlib import Path

import numpy as np
from command_line import featwalk as run
from sklearn.datasets import load_wine
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

from featwalk import RankSelector, SubsetSelector, assess, rankings, searches, select_by_slice
from featwalk.construction import CandidateFeatures
from featwalk.objectives import CFS, Consistency, Forest

STORED = Path(__file__).with_name("stored")

WINE = load_wine(as_frame=True).frame.iloc[np.arange(178) * 67 % 178].reset_index(drop=True)
X = WINE[["alcohol", "ash", "magnesium", "flavanoids", "hue", "proline"]]
y = WINE["target"]


def write_wine():
    WINE.to_csv("wine.csv", index=False)


def batch(number):
    """One of three batches for ``partial_fit``, with a category and missing cells."""
    table = X.assign(
        hue=X["hue"].mask(X.index % 9 == 0),
        shade=np.where(WINE["color_intensity"] > 4, "dark", "pale"),
    )
    return table[number::3], y[number::3]


def subset_selectors():
    small = Forest(4)
    selectors = {
        "default": SubsetSelector(),
        "guided": SubsetSelector(Forest(8, max_rows=100), search=searches.Guided(1)),
        "es-mcrfs": SubsetSelector(small, search=searches.ESMCRFS(30, as_printed=["loss"])),
        "mcrfs": SubsetSelector(small, search=searches.MCRFS(30, epsilon=0.2)),
        "marfs": SubsetSelector(small, search=searches.MARFS(10)),
        "genetic": SubsetSelector(small, search=searches.Genetic(2, population=6)),
        "random": SubsetSelector(GaussianNB(), search=searches.Random(5), cv=KFold(2)),
        "forward": SubsetSelector(Consistency(), search=searches.Forward(floating=True)),
        "backward": SubsetSelector("cfs", search=searches.Backward()),
        "best-first": SubsetSelector(CFS(missing="separate"), search=searches.BestFirst()),
        "constrained": SubsetSelector(
            small,
            search=searches.Exhaustive(),
            scoring="accuracy",
            include=["alcohol"],
            exclude=["ash"],
            feature_groups=[["hue", "magnesium"]],
            costs={"proline": 3},
            max_cost=5,
        ),
    }
    return {f"subset/{name}": each.set_params(random_state=0) for name, each in selectors.items()}


def rank_selectors():
    selectors = {"rank/default": RankSelector(random_state=0)}
    for name in rankings.__all__:
        selectors[f"rank/{name}"] = RankSelector(getattr(rankings, name)(), k=3, random_state=0)
    return selectors


def streaming_selectors():
    return {
        "stream/cfs": SubsetSelector(
            CFS(half_life=100), search="best-first", task="regression", random_state=0
        ),
        "stream/pearson": RankSelector(rankings.Pearson(half_life=100), k=3, random_state=0),
    }


def constructors():
    return {
        "construction/formulas": CandidateFeatures(max_formulas=6),
        "construction/components": CandidateFeatures(
            functions=(), pairs=(), pca=1, svd=1, nmf=1, clusters=2
        ),
        "construction/history": CandidateFeatures(
            functions=(), pairs=(), lags=(1,), windows=(8,), bands=2
        ),
    }


def fit_samples():
    """Every object that is pickled, by name."""
    estimators = subset_selectors() | rank_selectors() | constructors()
    samples = {name: each.fit(X, y) for name, each in estimators.items()}
    for name, selector in streaming_selectors().items():
        samples[name] = selector.partial_fit(*batch(0)).partial_fit(*batch(1))
    ranked = RankSelector("f-score", k=3)
    samples["assessment/subset"] = assess(SubsetSelector(), X, y, cv=3, random_state=0)
    samples["assessment/regression"] = assess(ranked, X, WINE["total_phenols"], random_state=0)
    samples["assessment/foreign"] = assess(
        SelectKBest(k=2), X, y, estimator=GaussianNB(), evidence=False, random_state=0
    )
    samples["slices/ranked"] = select_by_slice(ranked, X, y, n_slices=3, random_state=0)
    return samples


def _fit(folder, *objective, **settings):
    selector = SubsetSelector(*objective, checkpoint=folder, **settings).fit(X, y)
    return {"seed": int(selector.seed_), "selected": selector.get_feature_names_out().tolist()}


def _assess(folder):
    selector = SubsetSelector(GaussianNB(), search="forward", max_features=1)
    assessment = assess(selector, X, y, cv=2, checkpoint=folder, evidence=False)
    return {"seed": int(assessment.seed), "selected": assessment.selected}


def _select_in_time_order(folder):
    write_wine()
    flags = "--target target --time proline --model knn --search forward --max-features 1"
    done = run("select", "wine.csv", *flags.split(), "--checkpoint", folder, "--json")
    result = json.loads(done.stdout)
    return {"seed": result["seed"], "selected": result["selected"]}


# None is given a seed, so a run reports the stored seed only if it has found its journal.
CHECKPOINTED_RUNS = {
    "forward": lambda folder: _fit(folder, GaussianNB(), search="forward"),
    "objects": lambda folder: _fit(
        folder, Forest(4), search=searches.ESMCRFS(20), cv=KFold(2), include=["hue"]
    ),
    "guided": _fit,
    "assess": _assess,
    "command": _select_in_time_order,
}
