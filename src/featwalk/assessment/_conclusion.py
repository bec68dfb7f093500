"""Gather what the folds measured into an assessment."""

import math
from typing import Any

import numpy as np
from sklearn import config_context

from featwalk._data.targets.base import CONCORDANCE
from featwalk._plan.identifiers import find_identifiers
from featwalk._report.assessment import Assessment
from featwalk._report.data import (
    Details,
    ScoreInterval,
    ScoreTable,
    SizeCurve,
    no_findings,
    no_sizes,
)
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import Doubt, InputError
from featwalk._utils.estimators import unfitted_copy
from featwalk.assessment._by_target import doubts_of_targets, scores_by_target
from featwalk.assessment._doubts import doubts_of_columns, doubts_of_scores, few_rows_decide
from featwalk.assessment._estimates import nogueira_stability
from featwalk.assessment._evidence import EvidencePlan
from featwalk.assessment._measurements import (
    ALL_COLUMNS,
    FINAL_SUBSET,
    INCLUDED,
    NO_COLUMNS,
    RANK_CORRELATION,
    RANKING,
    SELECTION,
    SUBSETS,
    USERS_METRIC,
    FoldResults,
    score_key,
    size_key,
)
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._review import Review
from featwalk.assessment._selection import settings_of
from featwalk.assessment._signal import signal_strength
from featwalk.assessment._summary import summarise
from featwalk.assessment._tails import Tail, score_interval
from featwalk.assessment._verdict import Signals, decide
from featwalk.selectors._interface import Selection
from featwalk.selectors._leakage import DOMINANT, LEAK

UNNAMED_METRIC = "score"  # What a user's own scorer is called. Its best value is unknown.
WORST_SCORES = {"AUC": 0.0, "accuracy": 0.0, CONCORDANCE: 0.0, RANK_CORRELATION: -1.0}
PERFECT_SCORE_DECIMALS = 6  # The perfect score is measured, and so carries rounding errors.


def conclude(
    nested: NestedCV,
    results: FoldResults,
    selection: Selection,
    plan: EvidencePlan | None,
    review: Review,
    doubts: list[Doubt],
) -> Assessment:
    """Turn the folds' measurements into the verdict, the evidence and the warnings.

    ``selection`` is the one made on all the rows. ``plan`` is None without the evidence.
    ``doubts`` are those that arose before now.
    """
    data = nested.data
    support = selection.support
    names = data.table.column_names()
    table = score_table(nested, results)
    scores = table[nested.judge.metric_name]
    null_model = nested.judge.scorer.metric.null_model
    signals = Signals(
        selection=signal_strength(data, results, SELECTION, null_model),
        all_columns=signal_strength(data, results, ALL_COLUMNS, null_model),
    )
    verdict = decide(nested, results, support, signals, has_heavy_tail=RANK_CORRELATION in table)
    flagged = _flagged_columns(nested, results, review, plan, verdict)
    targets = scores_by_target(nested, results)
    doubts = [
        *doubts_of_columns(names.tolist(), flagged),
        *doubts,
        *doubts_of_scores(nested, results, support, verdict, signals),
        *doubts_of_targets(targets, verdict),
    ]
    if selection.ran_out_of_time or results.ran_out_of_time:
        doubts.append(Doubt("The search was unfinished at its time limit.", "unfinished"))
    budget_scores = _scores_of(nested, results, [size_key(budget) for budget in review.budgets])
    return Assessment(
        verdict=verdict,
        summary=summarise(verdict, nested, results, support, doubts),
        warnings=[{"code": doubt.code, "message": str(doubt)} for doubt in doubts],
        selected=names[support].tolist(),
        support=support,
        metric=nested.judge.metric_name,
        score=scores[SELECTION].mean,
        interval=(scores[SELECTION].low, scores[SELECTION].high),
        all_features_score=scores[ALL_COLUMNS].mean,
        ranking_score=scores[RANKING].mean,
        no_features_score=scores[NO_COLUMNS].mean,
        included_score=results.estimate(score_key(INCLUDED)).mean,
        fold_scores=np.array([each.mean() for each in results.values(score_key(SELECTION))]),
        predictions=_predictions(nested, results),
        stability=nogueira_stability(results.chosen[:, nested.usable]),
        columns=_columns(nested, results, support, plan, flagged),
        sizes=_sizes(nested, review, budget_scores),
        targets=targets,
        seed=nested.outer.seed,
        target="",
        _details=Details(
            scores=table,
            chosen=results.chosen,
            curve=_size_curve(nested, results, review.budgets, scores[SELECTION], budget_scores),
            evidence_metric=nested.judge.quick_metric_name,
            search=_search_history(selection),
            settings=_settings_in_words(nested, selection),
            budget_scores=budget_scores,
            evidence_score=results.estimate(FINAL_SUBSET).mean,
        ),
    )


def score_table(nested: NestedCV, results: FoldResults) -> ScoreTable:
    """The selection's and the baselines' scores, by the user's metric and the familiar ones."""
    users_metric = nested.judge.metric_name
    if math.isnan(results.estimate(score_key(SELECTION)).mean):
        raise InputError(
            f"{users_metric} is undefined on every fold, as AUC is on one without "
            "positives. Use fewer folds or another scoring."
        )

    subsets = [*SUBSETS, INCLUDED] if nested.included.any() else list(SUBSETS)
    return _scores_of(nested, results, subsets)


def _scores_of(nested: NestedCV, results: FoldResults, subsets: list[str]) -> ScoreTable:
    tail = Tail.of(nested.data, results)

    def scores_by(name: str, key: str, best: float) -> dict[str, ScoreInterval]:
        worst = WORST_SCORES.get(name, -math.inf)
        keys = {subset: score_key(subset, key) for subset in subsets}
        return {
            subset: ScoreInterval(
                results.estimate(own).mean, *score_interval(results, own, name, tail, worst, best)
            )
            for subset, own in keys.items()
        }

    users_metric = nested.judge.metric_name
    best = round(nested.judge.scorer.scale.perfect, PERFECT_SCORE_DECIMALS)
    if users_metric == UNNAMED_METRIC:
        best = math.inf
    table = {users_metric: scores_by(users_metric, USERS_METRIC, best)}
    familiar = nested.data.target.familiar_metrics
    if results.values(score_key(SELECTION, RANK_CORRELATION)) and few_rows_decide(nested):
        familiar = [*familiar, RANK_CORRELATION]
    for name in familiar:
        is_the_users = users_metric in (name, name.lower(), f"roc_{name.lower()}")
        if not is_the_users:
            table[name] = scores_by(name, key=name, best=1.0)
    return table


def _flagged_columns(
    nested: NestedCV, results: FoldResults, review: Review, plan: EvidencePlan | None, verdict: str
) -> dict[str, list[int]]:
    """By flag, the gravest first. Without a signal any column can only harm, so none is named."""
    harmful = []
    if plan and verdict != "no_signal":
        harmful = plan.harmful(results, nested.judge.perfect_quick_score)
    return {
        LEAK: [column for column, flag in review.leaks.items() if flag == LEAK],
        DOMINANT: [column for column, flag in review.leaks.items() if flag == DOMINANT],
        "drifting": review.drifting,
        "harmful": harmful,
    }


def _columns(
    nested: NestedCV,
    results: FoldResults,
    support: Mask,
    plan: EvidencePlan | None,
    flagged: dict[str, list[int]],
) -> dict[str, Any]:
    table = nested.data.table
    names = table.column_names()
    findings = no_findings(len(names))
    if plan:
        findings = plan.findings(results, names.tolist(), {*flagged[LEAK], *flagged[DOMINANT]})
    is_constant = np.array([digest is None for digest in table.digests])
    findings["status"] = np.select(  # The first that applies.
        [support, nested.left_out, ~nested.usable, is_constant],
        ["kept", "identifier", "excluded", "constant"],
        default=findings["status"],
    )
    masks = {flag: np.isin(np.arange(len(names)), columns) for flag, columns in flagged.items()}
    masks = {LEAK: masks[LEAK], "identifier": find_identifiers(table), **masks}
    flags = np.select(list(masks.values()), list(masks), default="")
    return {"name": names, "frequency": results.chosen.mean(axis=0), "flag": flags, **findings}


def _predictions(nested: NestedCV, results: FoldResults) -> Floats:
    """For each of the user's rows, the mean over the folds that tested it."""
    data = nested.data
    sums = np.zeros((data.n_given_rows, data.target.n_outputs))
    n_tests = np.zeros((data.n_given_rows, 1))
    for rows, values in results.predictions(SELECTION).values():
        sums[data.given_rows[rows]] += values
        n_tests[data.given_rows[rows]] += 1
    means = sums / np.where(n_tests, n_tests, np.nan)
    return data.target.for_users(means)


def _sizes(nested: NestedCV, review: Review, scores: ScoreTable) -> dict[str, Any]:
    if not review.budgets:
        return no_sizes()
    means, lows, highs = np.array(list(scores[nested.judge.metric_name].values())).T
    return {
        "size": np.array(review.budgets),
        "columns": review.names_by_budget,
        "score": means,
        "low": lows,
        "high": highs,
    }


def _size_curve(
    nested: NestedCV,
    results: FoldResults,
    budgets: list[int],
    selection: ScoreInterval,
    budget_scores: ScoreTable,
) -> SizeCurve | None:
    if not budgets:
        return None
    return SizeCurve(
        sizes=budgets,
        scores=list(budget_scores[nested.judge.metric_name].values()),
        chosen_size=float(results.chosen.sum(axis=1).mean()),
        chosen_score=selection,
    )


def _search_history(selection: Selection) -> dict[str, Any] | None:
    if selection.search is None:
        return None
    return {**selection.search.history.table(), "metric": selection.search.metric}


def _settings_in_words(nested: NestedCV, selection: Selection) -> dict[str, str]:
    data = nested.data
    selector = unfitted_copy(nested.selector)
    if settings_of(selector).keeps_journal:
        selector.checkpoint = None  # A path of one machine means nothing to the page's reader.
    with config_context(print_changed_only=True):
        settings = {
            "table": f"{data.n_rows:,} rows, {data.table.n_columns:,} columns, {data.task}",
            "selector": " ".join(repr(selector).split()),
            "judge": nested.judge.scorer.model.describe(),
            "folds": nested.outer.describe(data),
            "scoring": nested.judge.metric_name,
            "random_state": str(nested.outer.seed),
        }
        if nested.construction:
            settings["steps before it"] = " ".join(repr(nested.construction.steps).split())
    if search := selection.search:
        settings["search"] = f"{search.n_evals:,} subsets scored; {search.stop_reason}"
    return settings
