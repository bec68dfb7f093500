"""The cascade and its comparison with fixed subsets, on predictions that are planted."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, log_loss, roc_auc_score

from featwalk.acquisition import _cascade
from featwalk.acquisition._cascade import Calibration, losses_by_budget, stops_of, thresholds_for
from featwalk.acquisition._comparison import Comparison, Estimate, Result


def planted(probabilities, codes, costs, weights=None):
    probabilities = np.array(probabilities)
    if probabilities.ndim == 2:
        probabilities = np.stack([1 - probabilities, probabilities], axis=-1)
    weights = np.ones(len(codes)) if weights is None else weights
    blocks, costs = np.arange(len(codes)), np.array(costs, float)
    return _cascade.Tested(codes, weights, blocks, costs, probabilities)


def take(rows, places):
    by_row = {name: getattr(rows, name)[places] for name in ("codes", "weights", "blocks")}
    return replace(rows, probabilities=rows.probabilities[:, places], **by_row)


def compare(rows, budget):
    return Comparison(
        [take(rows, rows.blocks % 3 == fold) for fold in range(3)], rows.costs, budget
    )


def at_stage(rows, stage):
    return Result(rows, np.full(len(rows.codes), stage), rows.costs[stage])


def random_rows(seed, n_classes, n_levels=4):
    rng = np.random.default_rng(seed)
    counts = 1 + rng.integers(n_levels, size=(4, 60, n_classes))  # With few, probabilities tie.
    probabilities = counts / counts.sum(axis=2, keepdims=True)
    costs = np.cumsum(rng.exponential(size=4))
    return planted(probabilities, np.arange(60) % n_classes, costs, rng.random(60))


@given(st.integers(0, 1000), st.integers(2, 4))
def test_the_scores_are_scikit_learns(seed, n_classes):
    rows = random_rows(seed, n_classes)
    result = Result(rows, np.arange(60) % 4, 0)
    y, weighted = rows.codes, {"sample_weight": rows.weights}
    probabilities = rows.probabilities[result.stops, np.arange(60)]
    ranked = range(n_classes == 2, n_classes)
    aucs = [roc_auc_score(y == code, probabilities[:, code], **weighted) for code in ranked]
    assert result.auc == pytest.approx(np.mean(aucs))
    assert result.log_loss == pytest.approx(log_loss(y, probabilities, **weighted))
    recall = balanced_accuracy_score(y, probabilities.argmax(axis=1), **weighted)
    assert result.recall == pytest.approx(recall)
    brier = sum(brier_score_loss(y == i, probabilities[:, i], **weighted) for i in range(n_classes))
    assert result.brier_score == pytest.approx(brier)


def test_the_margin_of_a_few_rows_is_that_of_a_t_test():
    values = np.array([1.0, 2.5, 0.3, 4.0])
    estimate = Estimate.of(values, np.ones(4), np.arange(4))
    low = stats.ttest_1samp(values, 0, alternative="greater").confidence_interval(0.95).low
    assert estimate.mean - estimate.margin(0.95) == pytest.approx(low)


@given(st.integers(0, 1000), st.floats(0, 1.2), st.sampled_from([2, 10**6]))
def test_the_thresholds_spend_the_budget_and_no_more(seed, share, n_levels):
    rows = random_rows(seed, 3, n_levels)
    budget = rows.costs[0] + share * np.ptp(rows.costs)
    thresholds = thresholds_for(rows.uncertainties, rows.costs, rows.weights, budget)
    cost = np.average(rows.costs[stops_of(rows.uncertainties, thresholds)], weights=rows.weights)
    assert cost <= budget + 1e-8
    if n_levels > 2:
        one_row = np.ptp(rows.costs) * rows.weights.max() / rows.weights.sum()
        assert cost >= min(budget, rows.costs[-1]) - one_row


@given(st.integers(0, 1000), st.floats(0, 1.2))
def test_the_losses_by_budget_are_those_of_trying_every_threshold(seed, share):
    rows = random_rows(seed, 2)
    budget = rows.costs[1] + share * np.ptp(rows.costs[1:])
    for threshold in [-1, *np.unique(rows.uncertainties)]:
        stops = 1 + stops_of(rows.uncertainties[1:], np.array([threshold, threshold, np.inf]))
        if np.average(rows.costs[stops], weights=rows.weights) <= budget * (1 + 1e-10):
            break
    expected = rows.mixed_losses[stops, np.arange(60)] @ rows.weights
    assert losses_by_budget(rows, 1, 3, np.array([budget])) == pytest.approx([expected])


def test_a_later_stage_spends_what_a_tie_leaves():
    """Row 0 goes on. Rows 1 to 3 tie, and cannot all go on, so row 0 gets the last stage too."""
    uncertainties = np.array([[0.6, 0.5, 0.5, 0.5], [0.1, 0.4, 0.4, 0.4], [0, 0, 0, 0]])
    thresholds = thresholds_for(uncertainties, np.array([1, 2, 3]), np.ones(4), budget=1.6)
    assert stops_of(uncertainties, thresholds).tolist() == [2, 0, 0, 0]


def test_calibration_undoes_overconfidence_and_pools_two_noisy_stages():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=4000)
    y = (logits > rng.logistic(size=4000)).astype(int)
    alone = planted([expit(2 * logits + 1)], y, [1])
    (probabilities,) = alone.calibrated(Calibration.of_stages(alone)).probabilities
    assert np.abs(probabilities[:, 1] - expit(logits)).mean() < 0.015

    rows = planted(expit(logits + 1.5 * rng.normal(size=(2, 4000))), y, [1, 2])
    first, pooled = rows.calibrated(Calibration.of_stages(rows)).losses.mean(axis=1)
    assert pooled < 0.96 * first


def helpful(n_rows):
    """Half of the rows are clear at once, and only the last stage settles the others."""
    rng = np.random.default_rng(0)
    first = rng.choice([0.5, 0.5, 0.02, 0.98], n_rows)
    y = (rng.random(n_rows) < first).astype(int)
    last = np.where(first == 0.5, np.where(y ^ (rng.random(n_rows) < 0.25), 0.75, 0.25), first)
    return planted([first, first, last], y, [1, 2.2, 3])


def test_it_looks_past_a_useless_stage():
    assert compare(helpful(1000), 2.2).verdict(selected=1)[:2] == (0, 2)


def test_copies_of_a_few_rows_are_no_more_evidence_than_those_rows():
    """The second stage is right on six of ten rows."""
    second = np.where(np.arange(10) < 6, 0.55, 0.45)
    rows = planted([np.full(10, 0.5), second], np.ones(10, int), [1, 2])
    rows = take(rows, np.repeat(np.arange(10), 100))
    apart = replace(rows, blocks=np.arange(1000))
    assert at_stage(apart, 1).is_clearly_better(at_stage(apart, 0))
    assert not at_stage(rows, 1).is_clearly_better(at_stage(rows, 0))


def test_a_calibration_that_only_fits_noise_is_not_credited():
    rng = np.random.default_rng(0)
    rows = planted(
        rng.dirichlet(np.ones(20), size=(4, 120)), rng.integers(20, size=120), range(1, 5)
    )
    assert rows.calibrated(Calibration.of_stages(rows)).losses.mean() < np.log(20)
    compared = compare(rows, 2)
    assert compared.curve()["log_loss"].min() > np.log(20)
    assert compared.verdict(selected=1)[:2] == (1, 1)


def test_a_lower_loss_does_not_excuse_missing_a_rare_class():
    """The fixed subset finds every rare row, amid false alarms. The other stage finds none."""
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.03).astype(int)
    alarmed = np.where(y | (rng.random(2000) < 0.2), 0.99, 0.001)
    rows = planted([alarmed, np.where(y, 0.3, 0.02)], y, [1, 2])
    assert "but also the recall" in at_stage(rows, 1).objection(at_stage(rows, 0))


def test_a_lower_loss_does_not_excuse_a_worse_ranking():
    """The fixed subset is too timid, but ranks every rare row first. Neither predicts one."""
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.05).astype(int)
    partly = np.where(y & (rng.random(2000) < 0.8), 0.45, rng.uniform(0.008, 0.012, 2000))
    rows = planted([0.3 + 0.01 * y, partly], y, [1, 2])
    assert "but also the AUC" in at_stage(rows, 1).objection(at_stage(rows, 0))
