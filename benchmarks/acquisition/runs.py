"""One fit on one split, and its peers. All of them are read from that fit's stages and models."""

from dataclasses import replace
from itertools import product
from unittest.mock import patch

import numpy as np
from common import Stopwatch
from contest.tables import load_split
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score

from featwalk import AcquisitionClassifier
from featwalk.acquisition._stopping import RuleLearner
from featwalk.acquisition._training import Training

# Shares of the budget that the rule is asked for, to find the one that spends it on the test rows.
ASKED_SHARES = np.linspace(0.7, 1.3, 121)


def measure(flags, table, number, budget):
    """Each method's scores on the test rows, with the fit's time in selections."""
    split = load_split(flags.data, table, number)
    model = AcquisitionClassifier(budget=budget, random_state=number)
    training, selections = timed_fit(model, split)
    X, y, costs = split.X_test, split.y_test, training.rows.costs
    by_stage = np.array([each.predict(X.iloc[:, each.columns]) for each in training.models])

    def scored(stops):
        return scores(by_stage[stops, np.arange(len(y))], y, costs[stops])

    fixed = training.models[training.selected]
    plain = replace(fixed, calibration=None).predict(X.iloc[:, fixed.columns])
    alone = rule_at(budget, training.rows, by_stage)
    ours = alone if model.is_adaptive_ else np.full(len(y), training.result.stops[0])
    return {
        "is_adaptive": model.is_adaptive_,
        "summary": model.summary_,
        "selections": selections,
        "as_fitted": scores(model.predict_proba(X), y, model.acquired(X).sum(axis=1)),
        "cost_error": float(model.acquired(X).sum(axis=1).std() / np.sqrt(len(y))),
        "ours": scored(ours),
        "fixed": scored(np.full(len(y), training.selected)),
        "plain": scores(plain, y, len(fixed.columns)),
        "cascade": scored(cascade(by_stage, costs, costs[ours].mean())),
        "rule": scored(alone),
        "rule_cascade": scored(cascade(by_stage, costs, costs[alone].mean())),
        "tuned_cascade": scored(tuned_cascade(by_stage, training.rows, costs[alone].mean())),
    }


def timed_fit(model, split):
    """All of a fit but `Training.run` is what a selector's fit does at the same budget."""
    own = Stopwatch()
    run = Training.run

    def timed_run(*arguments):
        with own:
            return run(*arguments)

    with patch.object(Training, "run", timed_run), Stopwatch() as whole:
        training = model._fit(split.X_train, split.y_train)
    return training, whole.seconds / (whole.seconds - own.seconds)


def rule_at(budget, rows, by_stage):
    """The learned rule's stops, at the price that comes closest to the budget from below.

    That reads the test rows' predictions, as the cascade's threshold does, but not their labels.
    """
    learner = RuleLearner(rows)
    asked = np.maximum(budget * ASKED_SHARES, rows.costs[0])
    tried = [learner.within(each).stops(by_stage) for each in [rows.costs[0], *asked]]
    within = [stops for stops in tried if rows.costs[stops].mean() <= budget]
    return max(within, key=lambda stops: rows.costs[stops].mean())


def cascade(by_stage, costs, mean_cost):
    """Stop once the likeliest class passes a threshold, which is set to spend ``mean_cost``.

    Ties are broken at random, or many equal rows could keep it from spending all of that.
    """
    jitter = 1e-12 * np.random.default_rng(0).random(by_stage.shape[1])
    confidence = by_stage.max(axis=2) + jitter
    confidence[-1] = np.inf
    low, high = 0.0, 2.0
    for _ in range(60):
        middle = (low + high) / 2
        if costs[(confidence >= middle).argmax(axis=0)].mean() <= mean_cost + 1e-9:
            low = middle
        else:
            high = middle
    return (confidence >= low).argmax(axis=0)


def tuned_cascade(by_stage, rows, mean_cost):
    """A cascade whose first and last stages are those of least out-of-fold log loss."""

    def stops_of(predictions, first, last):
        used = slice(first, last + 1)
        return first + cascade(predictions[used], rows.costs[used], mean_cost)

    def loss_of(ends):
        stops = stops_of(rows.probabilities, *ends)
        return rows.mean(rows.losses(rows.probabilities[stops, np.arange(len(stops))]))

    firsts = np.flatnonzero(rows.costs <= mean_cost)
    lasts = np.flatnonzero(rows.costs >= mean_cost)
    return stops_of(by_stage, *min(product(firsts, lasts), key=loss_of))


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
