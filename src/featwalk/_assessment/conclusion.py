"""Gather what the folds measured into an assessment."""

import math
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone

from featwalk._assessment.estimates import nogueira_stability
from featwalk._assessment.evidence import Inquiry, find_leaks, no_findings
from featwalk._assessment.nested import RIVALS, Measured, Study, across, chosen_in
from featwalk._assessment.selection import is_unfinished
from featwalk._assessment.verdict import decide, summarise
from featwalk._core.arrays import Mask
from featwalk._core.checks import InputError
from featwalk._report.assessment import Assessment, Details, Figure, SizeCurve
from featwalk._selectors import SubsetSelector
from featwalk._stats.identifiers import find_identifiers


def conclude(
    study: Study, folds: list[Measured], support: Mask, fitted: Any, inquiry: Inquiry | None
) -> Assessment:
    data, scores = study.data, score_table(study, folds)
    names, chosen, leaks = (
        data.table.column_names(),
        chosen_in(folds, data),
        find_leaks(study, support),
    )
    columns = inquiry.findings(study, folds, support) if inquiry else no_findings(len(support))
    is_constant = np.array([each is None for each in data.table.digests])
    columns["status"] = np.select(
        [support, study.left_out, ~study.usable, is_constant],
        ["kept", "identifier", "excluded", "constant"],
        columns["status"],
    )
    flag = np.select([leaks, find_identifiers(data.table)], ["leak", "identifier"], "")
    verdict, main = decide(study, folds, support), scores[study.judge.metric_name]
    summary = summarise(verdict, study, folds, support, names[leaks].tolist())
    if is_unfinished(fitted) or across(folds, "unfinished"):
        summary = f"{summary[:-1]}; the search was unfinished at its time limit."
    return Assessment(
        verdict=verdict,
        summary=summary,
        selected=names[support].tolist(),
        support=support,
        metric=study.judge.metric_name,
        score=main["selection"].mean,
        interval=(main["selection"].low, main["selection"].high),
        all_features_score=main["all"].mean,
        ranking_score=main["ranking"].mean,
        no_features_score=main["none"].mean,
        fold_scores=np.array([each.mean() for each in across(folds, "selection:score")]),
        stability=nogueira_stability(chosen[:, study.usable]),
        columns={"name": names, "frequency": chosen.mean(axis=0), "flag": flag, **columns},
        seed=study.outer.seed,
        target="",
        _details=Details(
            scores=scores,
            chosen=chosen,
            curve=_size_curve(study, folds, chosen),
            evidence_metric=study.judge.quick_metric_name,
            search=_search_progress(fitted),
            settings=_settings(study, fitted),
        ),
    )


def score_table(study: Study, folds: list[Measured]) -> dict[str, dict[str, Figure]]:
    """By metric, the user's first, and then by rival."""
    if math.isnan(study.estimate(across(folds, "selection:score")).mean):
        raise InputError(
            f"{study.judge.metric_name} is undefined on every fold, as AUC is on one without "
            "positives. Use fewer folds or another scoring."
        )
    keys = {study.judge.metric_name: "score"}
    for name in study.data.target.familiar_metrics:
        if study.judge.metric_name not in (name, name.lower(), f"roc_{name.lower()}"):
            keys[name] = name
    perfect, table = study.judge.scorer.scale.perfect, {}
    for name, key in keys.items():
        estimates = {rival: study.estimate(across(folds, f"{rival}:{key}")) for rival in RIVALS}
        high = 1.0 if key != "score" else np.inf if name == "score" else round(perfect, 6)
        low = 0.0 if name in ("AUC", "accuracy") else -np.inf
        table[name] = {r: Figure(e.mean, *e.interval(low, high)) for r, e in estimates.items()}
    return table


def _size_curve(study: Study, folds: list[Measured], chosen: Mask) -> SizeCurve | None:
    if not study.refits:
        return None
    keys = ["chosen", *(f"size:{size}" for size in study.refits.sizes)]
    estimates = [study.estimate(across(folds, key)) for key in keys]
    own, *curve = (Figure(each.mean, *each.interval()) for each in estimates)
    return SizeCurve(study.refits.sizes, curve, float(chosen.sum(axis=1).mean()), own)


def _search_progress(fitted: Any) -> dict[str, Any] | None:
    if not isinstance(fitted, SubsetSelector):
        return None
    return {**fitted._history.table(), "metric": fitted._metric}


def _settings(study: Study, fitted: Any) -> dict[str, str]:
    data = study.data
    selector = clone(study.selector)
    if isinstance(selector, SubsetSelector):
        selector.checkpoint = None  # A path of one machine means nothing to the page's reader.
    with config_context(print_changed_only=True):
        settings = {
            "table": f"{data.n_rows:,} rows, {data.table.n_columns:,} columns, {data.task}",
            "selector": " ".join(repr(selector).split()),
            "judge": study.judge.scorer.model.describe(),
            "folds": study.outer.describe(data),
            "scoring": study.judge.metric_name,
            "random_state": str(study.outer.seed),
        }
    if hasattr(fitted, "stop_reason_"):
        settings["search"] = f"{fitted.n_evals_:,} subsets scored; {fitted.stop_reason_}"
    return settings
