"""One run of the study, measured and stored."""

import json
import re
import resource
import time
from dataclasses import dataclass, field

import numpy as np
from common import as_numbers, load_table, store
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score
from sklearn.model_selection import train_test_split

from featwalk import RankSelector, SubsetSelector, score_subsets
from featwalk._core.trial import Status
from featwalk.objectives import Forest
from featwalk.rankings import Lasso
from featwalk.searches import ESMCRFS, MARFS, MCRFS
from paper import plan

CURVE_POINTS = 21
WIDTH_STEPS, WIDTH_ROWS, TIMED_SUBSETS = 500, 300, 20


def result_file(flags, run):
    return flags.results / "paper" / (re.sub(r"[^\w.]+", "-", " ".join(map(str, run))) + ".json")


def result(flags, run):
    return json.loads(result_file(flags, run).read_text())


def values(flags, part, method, key, tables=plan.TABLES):
    """(table, seed), and then the point if it is a curve."""
    runs = [[plan.Run(part, method, table, seed) for seed in plan.SEEDS] for table in tables]
    return np.array([[result(flags, run)[key] for run in row] for row in runs], float)


def measure(flags, run):
    by_part = {"main": main_run, "ablation": ablation_run, "width": width_run, "speed": speed_run}
    start = time.process_time()
    measured = by_part[run.part](flags, run)
    store(result_file(flags, run), {**measured, "whole_seconds": time.process_time() - start})
    return run


@dataclass
class Watched:
    """Time a search apart from its objective, and follow its best score."""

    search: object
    seconds: float = 0.0
    progress: list = field(default_factory=list)

    def propose(self, problem, rng):
        steps, outcomes, best = self.search.propose(problem, rng), None, -np.inf
        while True:
            start = time.process_time()
            try:
                request = steps.send(outcomes)
            except StopIteration as end:
                return end.value
            finally:
                self.seconds += time.process_time() - start
            outcomes = yield request
            best = max([best, *(outcome.score for outcome in outcomes)])
            if isinstance(request, Status):
                self.progress.append((request.done, best))

    def curve(self):
        done, best = np.array(self.progress).T
        return best[np.searchsorted(done, np.linspace(0, 1, CURVE_POINTS), "right") - 1].tolist()


class Split:
    """A quarter of the rows is the test. A fifth of the rest is the reward split."""

    def __init__(self, flags, run, most_rows=None):
        X, y = load_table(flags.data, run.table)
        rows = np.random.default_rng(run.seed).permutation(len(y))[:most_rows]
        X, y, self.seed = as_numbers(X)[rows], y[rows], run.seed
        self.X, self.X_test, self.y, self.y_test = train_test_split(
            X, y, test_size=0.25, stratify=y, random_state=run.seed
        )
        self.cv = [train_test_split(np.arange(len(self.y)), test_size=0.2, random_state=run.seed)]

    def on_reward_split(self, subset, forest):
        options = {"objective": forest, "cv": self.cv, "random_state": self.seed}
        return {
            f"reward_{key}": score_subsets(self.X, self.y, [subset], scoring=scoring, **options)[0]
            for key, scoring in (("accuracy", "accuracy"), ("f1", "f1_macro"))
        }

    def on_test_rows(self, subset):
        judge = (
            RandomForestClassifier(random_state=self.seed) if subset.any() else DummyClassifier()
        )
        judge.fit(self.X[:, subset], self.y)
        shares = judge.predict_proba(self.X_test[:, subset])
        predicted, is_binary = judge.classes_[shares.argmax(axis=1)], shares.shape[1] == 2
        return {
            "size": int(subset.sum()),
            "share": subset.mean(),
            "test_accuracy": accuracy_score(self.y_test, predicted),
            "test_f1": f1_score(self.y_test, predicted, average="macro"),
            "test_auc": roc_auc_score(self.y_test, shares[:, 1]) if is_binary else None,
        }


def searched(split, search, forest, max_evals=None):
    watched = Watched(search)
    selector = SubsetSelector(
        forest,
        search=watched,
        scoring="accuracy",
        cv=split.cv,
        max_evals=max_evals,
        random_state=split.seed,
    )
    start = time.process_time()
    history = selector.fit(split.X, split.y).history_
    return {
        "seconds": time.process_time() - start,
        "peak_mb": peak_mb(),
        "agent_seconds": watched.seconds,
        "n_evals": selector.n_evals_,
        "n_walks": len(watched.progress) - 1,
        "curve": watched.curve(),
        **split.on_reward_split(history["subset"][history["score"].argmax()], forest),
        **split.on_test_rows(selector.support_),
    }


def main_run(flags, run):
    split = Split(flags, run)
    if run.method == "random search":
        max_evals = result(flags, run._replace(method="ES-MCRFS"))["n_evals"]
        return searched(split, plan.SEARCHES[run.method], Forest(), max_evals)
    if run.method in plan.SEARCHES:
        return searched(split, plan.SEARCHES[run.method], Forest())
    subset = chosen_without_reward(run.method, split)
    return {**split.on_reward_split(subset, Forest()), **split.on_test_rows(subset)}


def chosen_without_reward(method, split):
    if method in ("majority class", "all columns"):
        return np.full(split.X.shape[1], method == "all columns")
    selector = {
        "K-Best": RankSelector("f-score", k=0.5),
        "LASSO": RankSelector(Lasso(0.15), k="positive"),
        "mRMR": RankSelector("mrmr", k=0.5),
        "RFE": RankSelector("rfe", k=0.5),
        "guided": SubsetSelector(),
    }[method]
    return selector.set_params(random_state=split.seed).fit(split.X, split.y).support_


def ablation_run(flags, run):
    split = Split(flags, run, plan.SHORT_ROWS)
    return searched(split, plan.ABLATIONS[run.method], Forest(plan.SHORT_TREES))


def width_run(flags, run):
    X = np.random.default_rng(run.seed).normal(size=(WIDTH_ROWS, int(run.table)))
    watched = Watched({"MCRFS": MCRFS, "MARFS": MARFS}[run.method](WIDTH_STEPS))
    before, start = peak_mb(), time.process_time()
    SubsetSelector(Forest(8), search=watched, random_state=run.seed).fit(
        X, X[:, :5].sum(axis=1) > 0
    )
    seconds = time.process_time() - start
    return {"seconds": seconds, "agent_seconds": watched.seconds, "added_mb": peak_mb() - before}


def speed_run(flags, run):
    """With the library's defaults, against scikit-learn's forest scored out of bag likewise."""
    X, y = load_table(flags.data, run.table)
    X, watched, start = as_numbers(X), Watched(ESMCRFS()), time.process_time()
    subsets = SubsetSelector(search=watched, random_state=run.seed).fit(X, y).history_["subset"]
    seconds, start = time.process_time() - start, time.process_time()
    for subset in np.random.default_rng(run.seed).choice(subsets, TIMED_SUBSETS, replace=False):
        RandomForestClassifier(oob_score=True, random_state=run.seed).fit(X[:, subset], y)
    return {
        "seconds": seconds,
        "agent_seconds": watched.seconds,
        "n_evals": len(subsets),
        "sklearn_seconds": (time.process_time() - start) * len(subsets) / TIMED_SUBSETS,
    }


def peak_mb():
    """Of this process, which serves one run. Linux counts in kilobytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
