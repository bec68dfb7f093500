"""One fit and its peers, which are read from that fit's stages and share its models."""

import runpy
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import HERE, Stopwatch, table_path
from contest.tables import load_split
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from acquisition.learned import learned_stages
from featwalk import AcquisitionClassifier
from featwalk._data.folds import Fold
from featwalk.acquisition._cascade import Tested, stops_of, thresholds_for, uncertainty
from featwalk.acquisition._models import Trainer
from featwalk.acquisition._training import Training
from featwalk.extend._model import NO_ROWS

N_NEW_ROWS = 20_000


def measure(flags, table, number, budget):
    """Each method's scores on the test rows, with the fit's time in selections."""
    split = load_split(flags.data, table, number)
    model = AcquisitionClassifier(budget=budget, random_state=number)
    training, selections = timed_fit(model, split)
    X, y = split.X_test, split.y_test
    everyone = np.ones(len(y))

    def scored(fitted, stops_for):
        by_stage, costs = predictions(fitted, X), fitted.rows.costs
        stops = stops_for(by_stage, costs)
        return scores(by_stage[stops, np.arange(len(y))], y, costs[stops])

    def cascade(by_stage, costs):
        """Its thresholds are set on the test rows, without their labels, to spend the budget."""
        levels = uncertainty(by_stage)
        return stops_of(levels, thresholds_for(levels, costs, everyone, budget))

    fixed = training.fit_stages(training.selected, training.selected)
    plain = single_model(training).predict(X.iloc[:, fixed.models[0].columns])
    if learned := learned_stages(training, budget):
        stages, rule = learned
        by_rule = scored(stages, lambda by_stage, _: rule.stops(by_stage, everyone))
    else:
        fallback = training.verdict.fixed
        by_rule = scored(training.fit_stages(fallback, fallback), cascade)
    spent = model.acquired(X).sum(axis=1)
    return {
        "is_adaptive": model.is_adaptive_,
        "learned_is_adaptive": bool(learned),
        "summary": model.summary_,
        "selections": selections,
        "as_fitted": scores(model.predict_proba(X), y, spent),
        "cost_error": float(spent.std() / np.sqrt(len(y))),
        "held_out_log_loss": float(np.nansum(model.stages_["share"] * model.stages_["log_loss"])),
        "ours": scored(training.fitted, cascade),
        "learned": by_rule,
        "averaged": scored(fixed, cascade),
        "calibrated": scores(fixed.calibrations[0].apply(plain, None), y, fixed.rows.costs),
        "plain": scores(plain, y, fixed.rows.costs),
    }


def timed_fit(model, split):
    """All of a fit but `Training` is what a selector's fit does at the same budget."""
    own = Stopwatch()
    train = Training.__init__

    def timed(*arguments):
        with own:
            train(*arguments)

    with patch.object(Training, "__init__", timed), Stopwatch() as whole:
        training = model._fit(split.X_train, split.y_train)
    return training, whole.seconds / (whole.seconds - own.seconds)


def predictions(fitted, X):
    """Every stage's probabilities for every row, as (stage, row, class)."""
    own = np.array([model.predict(X.iloc[:, model.columns]) for model in fitted.models])
    return Tested(None, None, None, None, own).calibrated(fitted.calibrations).probabilities


def single_model(training):
    """The selector's subset as a user would deploy it: one model, fitted to all the rows."""
    subset = training.subsets[training.selected]
    trainer = Trainer.of(training.data, training.model, subset)
    estimator, _ = trainer.fit((subset, Fold(np.arange(training.data.n_rows), NO_ROWS)))
    return trainer.stage_model(subset, [estimator])


def measure_prices(flags, question, budget):
    """On the patients and the prices of the worked example, with logistic regression."""
    example = runpy.run_path(HERE.parent / "examples" / "priced_tests.py")
    X, targets = example["support2"](table_path(flags.data, "support2"))
    y = np.unique(targets[question], return_inverse=True)[1]
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    model = example["classifier"](budget)
    training = model._fit(X_train, y_train)

    def of_stage(stage):
        fitted = training.fit_stages(stage, stage)
        return scores(predictions(fitted, X_test)[0], y_test, fitted.rows.costs)

    spent = [answer["cost"] for answer in model.ask(X_test)]
    return {
        "n_stages": len(model.stages_["cost"]),
        "ours": scores(model.predict_proba(X_test), y_test, spent),
        "fixed": of_stage(training.selected),
        "all": of_stage(len(training.subsets) - 1),
    }


def measure_spending(flags, objective, n_rows, is_timed, seed):
    """The mean cost of many new rows over the budget, or None if every row gets one subset.

    The first of six columns settles most rows, the next four the others, and the last is noise.
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows + N_NEW_ROWS, 6)))
    y = rng.logistic(size=len(X)) < X @ [8, 2, 2, 2, 2, 0]
    model = AcquisitionClassifier(objective, budget=2, random_state=seed)
    model.fit(X[:n_rows], y[:n_rows], time=np.arange(n_rows) if is_timed else None)
    return model.acquired(X[n_rows:]).sum(axis=1).mean() / 2 if model.is_adaptive_ else None


def scores(probabilities, y, costs):
    """The loss is the Brier score, as in the contest. AUC and recall are means over the classes."""
    classes = np.arange(probabilities.shape[1])
    aucs = [roc_auc_score(y == label, probabilities[:, label]) for label in np.unique(y)]
    return {
        "loss": float(((probabilities - (y[:, None] == classes)) ** 2).sum(axis=1).mean()),
        "log_loss": float(log_loss(y, probabilities, labels=classes)),
        "auc": float(np.mean(aucs)),
        "recall": float(balanced_accuracy_score(y, probabilities.argmax(axis=1))),
        "cost": float(np.mean(costs)),
    }
