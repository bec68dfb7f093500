"""The benchmark of planted truths tells a good selection from a poor one."""

from argparse import Namespace
from collections import Counter

import numpy as np
import pytest
from planted.grid import schedule
from planted.models import fresh_scores
from planted.tables import plant
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score


def test_expected_scores_are_those_of_drawn_labels_and_show_a_lost_column():
    table = plant("10pct-1000", seed=0)
    true = table.true_columns
    labels = np.random.default_rng(0).random(len(table.fresh_X)) < table.fresh_truth[:, 1]
    predicted = LogisticRegression().fit(table.X[true], table.y).predict_proba(table.fresh_X[true])
    scores = fresh_scores("linear", table, true)
    assert labels.mean() == pytest.approx(0.1, abs=0.01)
    assert scores["loss"] == pytest.approx(log_loss(labels, predicted), abs=0.01)
    assert scores["auc"] == pytest.approx(roc_auc_score(labels, predicted[:, 1]), abs=0.01)
    assert fresh_scores("linear", table, true[1:])["auc"] < scores["auc"] - 0.03


def test_half_of_the_schedule_has_half_of_each_cells_runs():
    cells = ["half-200", "1pct-8000"]
    settings = {"grids": ["signal"], "objectives": ["linear"], "seeds": "tuning", "equal": False}
    jobs = list(schedule(Namespace(runs=20, cells=cells, **settings)))
    assert Counter(job[1] for job in jobs[: len(jobs) // 2]) == {"half-200": 10, "1pct-8000": 5}
