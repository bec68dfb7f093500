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
from featwalk.extend._trial import Status
from featwalk.objectives import Forest
from featwalk.rankings import Lasso
from featwalk.searches import MARFS, MCRFS
from paper import plan

CURVE_POINTS = 21
WIDTH_STEPS = 200
WIDTH_ROWS = 300


def result_file(flags, run):
    return flags.results / "paper" / (re.sub(r"[^\w.]+", "-", " ".join(map(str, run))) + ".json")


def result(flags, run):
    return json.loads(result_file(flags, run).read_text())


def values(flags, method, key, tables=plan.TABLES, seeds=plan.SEEDS):
    """(table, seed), and then the point if it is a curve."""
    runs = [[plan.Run("main", method, table, seed) for seed in seeds] for table in tables]
    return np.array([[result(flags, run)[key] for run in row] for row in runs], float)


def measure(flags, run):
    by_part = {"main": main_run, "width": width_run}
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
    """At least a quarter of the rows is the test. A quarter of the others is the reward split."""

    def __init__(self, flags, run):
        X, y = load_table(flags.data, run.table)
        n_selection_rows = min(int(0.75 * len(y)), plan.MAX_SELECTION_ROWS)
        self.seed = run.seed
        self.X, self.X_test, self.y, self.y_test = train_test_split(
            as_numbers(X),
            y,
            train_size=n_selection_rows,
            test_size=min(len(y) - n_selection_rows, plan.MAX_TEST_ROWS),
            stratify=y,
            random_state=run.seed,
        )
        self.cv = [train_test_split(np.arange(len(self.y)), test_size=0.25, random_state=run.seed)]

    def on_reward_split(self, subset):
        options = {"objective": Forest(plan.N_TREES), "cv": self.cv, "random_state": self.seed}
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


class UncheckedSelector(SubsetSelector):
    """Keeps the search's own result. The last check would mend a poor one, and hide its failure."""

    _checks_answer = False


def searched(split, search, max_evals=None):
    watched = Watched(search)
    selector = UncheckedSelector(
        Forest(plan.N_TREES),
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
        "n_walks": len(selector.episodes_["steps"]),
        "curve": watched.curve(),
        **split.on_reward_split(history["subset"][history["score"].argmax()]),
        **split.on_test_rows(selector.support_),
    }


def main_run(flags, run):
    split = Split(flags, run)
    if run.method == "random search":
        rival = run._replace(method=plan.named("ES-MCRFS", "repaired"))
        return searched(split, plan.SEARCHES[run.method], result(flags, rival)["n_evals"])
    if run.method in plan.SEARCHES:
        return searched(split, plan.SEARCHES[run.method])
    subset = chosen_without_reward(run.method, split)
    return {**split.on_reward_split(subset), **split.on_test_rows(subset)}


def chosen_without_reward(method, split):
    if method in ("majority class", "all columns"):
        return np.full(split.X.shape[1], method == "all columns")
    selector = {
        "K-Best": RankSelector("f-score", k=0.5),
        "LASSO": RankSelector(Lasso(0.15), k="positive"),
        "mRMR": RankSelector("mrmr", k=0.5),
        "RFE": RankSelector("rfe", k=0.5),
    }[method]
    return selector.set_params(random_state=split.seed).fit(split.X, split.y).support_


def width_run(flags, run):
    X = np.random.default_rng(run.seed).normal(size=(WIDTH_ROWS, int(run.table)))
    watched = Watched({"MCRFS": MCRFS, "MARFS": MARFS}[run.method](WIDTH_STEPS))
    before, start = peak_mb(), time.process_time()
    UncheckedSelector(Forest(8), search=watched, random_state=run.seed).fit(
        X, X[:, :5].sum(axis=1) > 0
    )
    seconds = time.process_time() - start
    return {"seconds": seconds, "agent_seconds": watched.seconds, "added_mb": peak_mb() - before}


def peak_mb():
    """Of this process, which serves one run. Linux counts in kilobytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
