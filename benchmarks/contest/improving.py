"""What the agent adds to its start, for three models that cannot rank their own columns.

Forward selection, the genetic search and ES-MCRFS take its place in turn, from the same start and
with as many evaluations as the agent used.
"""

import warnings
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np
from common import Stopwatch, as_numbers, load_table, remembered
from publish import store_table
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from contest.models import row_losses
from contest.tables import HALVES, REGRESSIONS, TEST_SHARE
from featwalk import SubsetSelector
from featwalk.searches import ESMCRFS, Agent, Forward, Genetic, Guided
from featwalk.searches._guided.search import FromStart

MAX_TRAINING_ROWS = 750
MAX_TEST_ROWS = 2000
MIN_CLASS_ROWS = 10  # The SVM's probabilities cannot be calibrated for a rarer class.

NETWORK = {"hidden_layer_sizes": [16], "solver": "lbfgs", "alpha": 3.0, "max_iter": 30}
# (classifier, regressor)
MODELS = {
    "nearest neighbours": (
        KNeighborsClassifier(7, algorithm="brute"),
        KNeighborsRegressor(7, algorithm="brute"),
    ),
    "RBF SVM": (SVC(), SVR()),
    "neural network": (
        MLPClassifier(**NETWORK, random_state=0),
        MLPRegressor(**NETWORK, random_state=0),
    ),
}
# The genetic search's usual population would leave it only three or four generations.
RIVALS = {"forward": Forward(), "genetic": Genetic(population=12), "ES-MCRFS": ESMCRFS()}


@dataclass
class Race:
    """A stage that gives its start to the agent and to each rival, and notes what they return."""

    rivals: dict
    results: dict = field(default_factory=dict)

    def __deepcopy__(self, memo):
        return self  # The selector copies its search, and the results must reach the caller.

    def improve(self, run, subset):
        self.results["start"] = yield from self._note(run, subset, n_evals=0, seconds=0)
        yield from self.enter("agent", Agent(), run, subset)
        for name, search in self.rivals.items():
            limited = copy(run)
            max_evals = _n_spent(run.problem) + self.results["agent"]["n_evals"]
            limited.problem = replace(run.problem, max_evals=max_evals)
            yield from self.enter(name, FromStart(search), limited, subset)
        return subset

    def enter(self, name, stage, run, start):
        n_spent = _n_spent(run.problem)
        with Stopwatch() as watch:
            subset = yield from stage.improve(run, start)
        n_evals = _n_spent(run.problem) - n_spent
        self.results[name] = yield from self._note(run, subset, n_evals, watch.seconds)

    def _note(self, run, subset, n_evals, seconds):
        (scored,) = yield from run.compare([subset], "final")
        columns = np.flatnonzero(run.problem.columns(subset)).tolist()
        return {"columns": columns, "cv_loss": scored.loss, "n_evals": n_evals, "seconds": seconds}


def _n_spent(problem):
    """In evaluations, of which a single fit is a share."""
    plenty = 10**9
    return plenty - replace(problem, max_evals=plenty).evals_left


def scaled_split(flags, table):
    """Categories become their codes, missing values the median, and all is standardised."""
    X, y = load_table(flags.data, table)
    X = as_numbers(X)
    is_regression = table in REGRESSIONS
    if not is_regression:
        _, y, counts = np.unique(y, return_inverse=True, return_counts=True)
        is_common = counts[y] >= MIN_CLASS_ROWS
        X, y = X[is_common], y[is_common]
    n_rows = min(MAX_TRAINING_ROWS, int((1 - TEST_SHARE) * len(y)))
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=n_rows, stratify=None if is_regression else y, random_state=0
    )
    if is_regression:
        y, y_test = (y - y.mean()) / y.std(), (y_test - y.mean()) / y.std()
    fill = SimpleImputer(strategy="median", keep_empty_features=True)
    scale = make_pipeline(fill, StandardScaler()).fit(X).transform
    return scale(X), scale(X_test[:MAX_TEST_ROWS]), y, y_test[:MAX_TEST_ROWS]


def race(flags, name, table):
    """What each stage returned, with its loss on the test set. Empty if there was no start."""
    X, X_test, y, y_test = scaled_split(flags, table)
    model = MODELS[name][table in REGRESSIONS]
    stage = Race(RIVALS if table in HALVES["held-out"] else {})
    with warnings.catch_warnings(action="ignore"):
        SubsetSelector(model, search=Guided(improve=[stage]), random_state=0).fit(X, y)
        if isinstance(model, SVC):
            model = CalibratedClassifierCV(model, cv=3, ensemble=False)
        for result in stage.results.values():
            columns = result["columns"]
            result["size"] = len(columns)
            model.fit(X[:, columns], y)
            result["loss"] = float(row_losses(model, X_test[:, columns], y_test).mean())
    return stage.results


def log_ratios(races, stage, measure):
    """Over the start's, for each table."""
    ratios = [each[stage][measure] / each["start"][measure] if each else 1 for each in races]
    return np.log(ratios)


def summary(races, has_rivals):
    def ratio(stage, measure):
        return np.exp(log_ratios(races, stage, measure).mean())

    error = log_ratios(races, "agent", "loss").std(ddof=1) / np.sqrt(len(races))
    return [
        f"{ratio('agent', 'loss'):.3f} ± {error:.3f}",
        f"{ratio('agent', 'cv_loss'):.3f}",
        f"{ratio('agent', 'size'):.2f}",
        f"{np.mean([each['agent']['n_evals'] if each else 0 for each in races]):.0f}",
        *(f"{ratio(rival, 'loss'):.3f}" if has_rivals else "" for rival in RIVALS),
    ]


def report(flags):
    rows = []
    for half in ("held-out", "tuning"):
        tables = [table for table in HALVES[half] if table in (flags.tables or HALVES[half])]
        for name in MODELS if tables else ():
            races = [remembered(flags, race, name, table) for table in tables]
            rows.append([f"{name}, {half} half", *summary(races, half == "held-out")])
    header = ["model", "agent", "in cross-validation", "column ratio", "evaluations", *RIVALS]
    store_table(flags, "improving", header, rows, is_complete=not flags.tables)
