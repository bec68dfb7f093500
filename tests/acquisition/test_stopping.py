"""The stopping rule and its comparison with fixed subsets, on predictions that are planted."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score

from featwalk.acquisition._comparison import Comparison, Result
from featwalk.acquisition._stopping import OutOfFold, RuleLearner


def out_of_fold(probabilities, codes, costs, weights=None):
    probabilities = np.array(probabilities)
    if probabilities.ndim == 2:
        probabilities = np.stack([1 - probabilities, probabilities], axis=-1)
    weights = np.ones(len(codes)) if weights is None else weights
    return OutOfFold(probabilities, probabilities, codes, weights, np.array(costs, float))


def comparison(rows, blocks=None):
    numbers = np.arange(len(rows.codes))
    return Comparison(rows, numbers % 5, numbers if blocks is None else blocks)


def random_rows(seed, n_classes, n_rows=60):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 5, size=(4, n_rows, n_classes))  # So that probabilities tie.
    probabilities = counts / counts.sum(axis=2, keepdims=True)
    costs = np.cumsum(rng.exponential(size=4))
    return out_of_fold(probabilities, np.arange(n_rows) % n_classes, costs, rng.random(n_rows))


@given(st.integers(0, 1000), st.integers(2, 4))
def test_the_scores_are_scikit_learns(seed, n_classes):
    rows = random_rows(seed, n_classes)
    result = Result(rows, np.arange(60) % 4)
    y, probabilities, weighted = rows.codes, result.probabilities, {"sample_weight": rows.weights}
    ranked = range(n_classes == 2, n_classes)
    aucs = [roc_auc_score(y == code, probabilities[:, code], **weighted) for code in ranked]
    assert result.auc == pytest.approx(np.mean(aucs))
    assert result.log_loss == pytest.approx(log_loss(y, probabilities, **weighted))
    recall = balanced_accuracy_score(y, probabilities.argmax(axis=1), **weighted)
    assert result.recall == pytest.approx(recall)


@given(st.integers(0, 1000), st.floats(0, 1.2))
def test_the_rule_never_overspends_on_its_own_rows(seed, share):
    rows = random_rows(seed, 3)
    budget = rows.costs[0] + share * np.ptp(rows.costs)
    stops = RuleLearner(rows).within(budget).stops(rows.states)
    assert np.average(rows.costs[stops], weights=rows.weights) <= budget + 1e-9


def test_it_pays_where_the_next_stage_helps_and_not_where_doubt_is_greatest():
    """A cascade would spend all on the rows at 0.5, of which the second stage knows nothing."""
    rng = np.random.default_rng(0)
    first = np.tile([0.5, 0.8], 1000)
    y = (rng.random(2000) < first).astype(int)
    rows = out_of_fold([first, np.where(first == 0.5, 0.5, 0.01 + 0.98 * y)], y, [1, 3])
    assert RuleLearner(rows).within(2.01).stops(rows.states).tolist() == [0, 1] * 1000


def test_it_looks_past_a_useless_stage():
    rng = np.random.default_rng(0)
    first = np.tile([0.5, 0.99], 500)
    y = (rng.random(1000) < first).astype(int)
    rows = out_of_fold([first, first, 0.01 + 0.98 * y], y, [1, 2, 3])
    assert RuleLearner(rows).within(2.01).stops(rows.states).tolist() == [2, 0] * 500


def test_a_rule_that_only_fits_noise_is_not_credited():
    """The stages are equally good. With many classes the rule can learn its own rows by heart."""
    rng = np.random.default_rng(0)
    rows = out_of_fold(rng.dirichlet(np.ones(40), size=(4, 200)), np.arange(200) % 40, [1, 2, 3, 4])
    compared = comparison(rows)
    best_fixed = min(each.log_loss for each in compared.fixed)
    assert Result(rows, RuleLearner(rows).within(3).stops(rows.states)).log_loss < best_fixed - 0.1
    assert not compared.at_budget(3, selected=2, room_to_gain=1).is_adaptive


def helpful(n_rows):
    """Half of the rows are clear at once, and only the last stage settles the others."""
    rng = np.random.default_rng(0)
    first = rng.choice([0.5, 0.5, 0.02, 0.98], n_rows)
    y = (rng.random(n_rows) < first).astype(int)
    last = np.where(first == 0.5, np.where(y ^ (rng.random(n_rows) < 0.25), 0.75, 0.25), first)
    return out_of_fold([first, first, last], y, [1, 2.2, 3])


def test_a_gain_must_hold_on_rows_that_did_not_rank_the_columns():
    compared = comparison(helpful(1000))
    assert compared.at_budget(2.2, selected=1, room_to_gain=0.2).is_adaptive
    assert not compared.at_budget(2.2, selected=1, room_to_gain=0.0).is_adaptive


def test_copies_of_a_few_rows_are_no_more_evidence_than_those_rows():
    copied = np.repeat(np.arange(40), 25)
    rows = helpful(40).take(copied)
    assert comparison(rows).at_budget(2.2, 1, 1).is_adaptive
    assert not comparison(rows, blocks=copied).at_budget(2.2, 1, 1).is_adaptive


def test_a_lower_log_loss_does_not_excuse_missing_a_rare_class():
    """The fixed subset finds every rare row, amid false alarms. The other stages find few."""
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.03).astype(int)
    alarmed = np.where(y | (rng.random(2000) < 0.2), 0.99, 0.001)
    blind = rng.uniform(0.02, 0.04, 2000)
    timid = np.where(y & (rng.random(2000) < 0.4), 0.3, blind)
    verdict = comparison(out_of_fold([blind, alarmed, timid], y, [1, 2, 3])).at_budget(2, 1, 1)
    assert (verdict.is_adaptive, verdict.rule.first) == (False, 1)
    assert "but also the recall" in verdict.reason


def test_a_lower_log_loss_does_not_excuse_a_worse_ranking():
    """The fixed subset is too timid, but ranks every rare row first. Neither predicts one."""
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.05).astype(int)
    blind = rng.uniform(0.04, 0.06, 2000)
    partly = np.where(y & (rng.random(2000) < 0.8), 0.45, blind / 5)
    rows = out_of_fold([blind, 0.3 + 0.01 * y, partly], y, [1, 2, 3])
    assert "but also the AUC" in comparison(rows).at_budget(2, 1, 1).reason
