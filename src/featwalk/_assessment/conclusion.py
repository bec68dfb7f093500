"""Gather what the folds measured into an assessment."""

import math
from typing import Any

import numpy as np
from sklearn import config_context

from featwalk._assessment.estimates import nogueira_stability
from featwalk._assessment.evidence import EvidencePlan, no_findings
from featwalk._assessment.leaks import find_leaks
from featwalk._assessment.measurements import (
    ALL_COLUMNS,
    NO_COLUMNS,
    RANKING,
    REFITTED_SELECTION,
    SELECTION,
    SUBSETS,
    USERS_METRIC,
    FoldResults,
    score_key,
    size_key,
)
from featwalk._assessment.nested import NestedCV
from featwalk._assessment.selection import settings_of
from featwalk._assessment.summary import summarise
from featwalk._assessment.verdict import decide
from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError
from featwalk._core.estimators import unfitted_copy
from featwalk._report.assessment import Assessment
from featwalk._report.data import Details, ScoreInterval, ScoreTable, SizeCurve
from featwalk._selectors.selection import Selection
from featwalk._stats.identifiers import find_identifiers

UNNAMED_METRIC = "score"  # What a user's own scorer is called. Its best value is unknown.
METRICS_FROM_ZERO = ("AUC", "accuracy")
PERFECT_SCORE_DECIMALS = 6  # The perfect score is measured, and so carries rounding errors.


def conclude(
    nested: NestedCV, results: FoldResults, selection: Selection, plan: EvidencePlan | None
) -> Assessment:
    """``selection`` is the one made on all the rows. ``plan`` is None without the evidence."""
    support = selection.support
    names = nested.data.table.column_names()
    table = score_table(nested, results)
    scores = table[nested.judge.metric_name]
    chosen = results.chosen
    leaks = find_leaks(nested, support)
    verdict = decide(nested, results, support)
    summary = summarise(
        verdict,
        nested,
        results,
        support,
        leaks=names[leaks].tolist(),
        is_unfinished=selection.ran_out_of_time or results.ran_out_of_time,
    )
    return Assessment(
        verdict=verdict,
        summary=summary,
        selected=names[support].tolist(),
        support=support,
        metric=nested.judge.metric_name,
        score=scores[SELECTION].mean,
        interval=(scores[SELECTION].low, scores[SELECTION].high),
        all_features_score=scores[ALL_COLUMNS].mean,
        ranking_score=scores[RANKING].mean,
        no_features_score=scores[NO_COLUMNS].mean,
        fold_scores=np.array([each.mean() for each in results.values(score_key(SELECTION))]),
        stability=nogueira_stability(chosen[:, nested.usable]),
        columns=_columns(nested, results, support, plan, leaks),
        seed=nested.outer.seed,
        target="",
        _details=Details(
            scores=table,
            chosen=chosen,
            curve=_size_curve(nested, results),
            evidence_metric=nested.judge.quick_metric_name,
            search=_search_history(selection),
            settings=_settings_in_words(nested, selection),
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

    def scores_by(name: str, key: str, best: float) -> dict[str, ScoreInterval]:
        worst = 0.0 if name in METRICS_FROM_ZERO else -math.inf
        return {
            subset: _score_interval(results, score_key(subset, key), worst, best)
            for subset in SUBSETS
        }

    best = round(nested.judge.scorer.scale.perfect, PERFECT_SCORE_DECIMALS)
    if users_metric == UNNAMED_METRIC:
        best = math.inf
    table = {users_metric: scores_by(users_metric, USERS_METRIC, best)}
    for name in nested.data.target.familiar_metrics:
        is_the_users = users_metric in (name, name.lower(), f"roc_{name.lower()}")
        if not is_the_users:
            table[name] = scores_by(name, key=name, best=1.0)
    return table


def _score_interval(
    results: FoldResults, key: str, worst: float = -math.inf, best: float = math.inf
) -> ScoreInterval:
    estimate = results.estimate(key)
    low, high = estimate.interval(worst, best)
    return ScoreInterval(estimate.mean, low, high)


def _columns(
    nested: NestedCV, results: FoldResults, support: Mask, plan: EvidencePlan | None, leaks: Mask
) -> dict[str, Any]:
    table = nested.data.table
    names = table.column_names()
    findings = plan.findings(results, names.tolist()) if plan else no_findings(len(names))
    is_constant = np.array([digest is None for digest in table.digests])
    findings["status"] = np.select(  # The first that applies.
        [support, nested.left_out, ~nested.usable, is_constant],
        ["kept", "identifier", "excluded", "constant"],
        default=findings["status"],
    )
    flags = np.select([leaks, find_identifiers(table)], ["leak", "identifier"], default="")
    return {"name": names, "frequency": results.chosen.mean(axis=0), "flag": flags, **findings}


def _size_curve(nested: NestedCV, results: FoldResults) -> SizeCurve | None:
    if nested.refits is None:
        return None
    return SizeCurve(
        sizes=nested.refits.sizes,
        scores=[_score_interval(results, size_key(size)) for size in nested.refits.sizes],
        chosen_size=float(results.chosen.sum(axis=1).mean()),
        chosen_score=_score_interval(results, REFITTED_SELECTION),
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
    if search := selection.search:
        settings["search"] = f"{search.n_evals:,} subsets scored; {search.stop_reason}"
    return settings
