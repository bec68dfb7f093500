"""Turn the folds' results into an `Assessment`."""

from typing import Any

import numpy as np
from sklearn import config_context

from featwalk._engine.identity import provenance
from featwalk._plan.identifiers import find_identifiers
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import FeatwalkWarning
from featwalk._utils.estimators import unfitted_copy
from featwalk.assessment._budgets import Barriers, Ladder
from featwalk.assessment._evidence import (
    EvidencePlan,
)
from featwalk.assessment._fold_results import (
    ALL_COLUMNS,
    CURRENT,
    INCLUDED,
    NO_COLUMNS,
    RANKING,
    SELECTION,
    UNCHANGED,
    FoldResults,
    nogueira_stability,
)
from featwalk.assessment._intervals import RANK_CORRELATION
from featwalk.assessment._nested_cv import (
    NestedCV,
    settings_of,
)
from featwalk.assessment._periods import TimeLabel, evidence_by_period
from featwalk.assessment._result import Assessment, no_findings, no_periods, no_sizes
from featwalk.assessment._summary import (
    summarise,
    warnings_of_columns,
    warnings_of_scores,
    warnings_of_tolerance,
)
from featwalk.assessment._verdict import (
    Signals,
    ToleranceCheck,
    decide,
    scores_by_target,
    signal_strength,
)
from featwalk.selectors._fixed import FixedColumns
from featwalk.selectors._interface import Selection
from featwalk.selectors._leakage import DOMINANT, LEAK


def conclude(
    results: FoldResults,
    selection: Selection,
    plan: EvidencePlan | None,
    barriers: Barriers,
    flagged: dict[str, list[int]],
    warned: list[FeatwalkWarning],
    label: TimeLabel,
) -> Assessment:
    """Turn the folds' results into the verdict, the evidence and the warnings."""
    nested, support, search = results.nested, selection.support, selection.search
    metric = nested.model.metric_name
    names = nested.data.table.column_names()
    table = results.score_table()
    signals = Signals(signal_strength(results, SELECTION), signal_strength(results, ALL_COLUMNS))
    tolerance = ToleranceCheck.of(results, selection)
    verdict = decide(results, support, signals, tolerance, has_heavy_tail=RANK_CORRELATION in table)
    # Without a signal any column can only harm, so none is named.
    harmful = plan.harmful(results) if plan and verdict != "no_signal" else []
    flagged = {**flagged, "harmful": harmful}
    targets = scores_by_target(results)
    warned = [
        *warnings_of_columns(names.tolist(), flagged),
        *warned,
        *warnings_of_scores(results, support, verdict, signals, targets),
        *warnings_of_tolerance(tolerance),
    ]
    if selection.is_unfinished or any(fold.selection.ran_out_of_time for fold in results.folds):
        message = "The search was unfinished when it had to stop. A longer run may do better."
        warned.append(FeatwalkWarning(message, "unfinished"))
    budgets = [budget.size for budget in plan.ladder.budgets] if plan else []
    size_scores = results.score_table([*budgets, SELECTION]) if plan else {}
    difference, gain = (results.difference(SELECTION, over) for over in (ALL_COLUMNS, CURRENT))
    stability = nogueira_stability(results.chosen[:, nested.usable])
    scores = table[metric]
    return Assessment(
        verdict=verdict,
        summary=summarise(verdict, results, support, tolerance, warned),
        warnings=[{"code": warning.code, "message": str(warning)} for warning in warned],
        selected=names[support].tolist(),
        support=support,
        metric=metric,
        score=scores[SELECTION].mean,
        interval=(scores[SELECTION].low, scores[SELECTION].high),
        difference=difference.mean,
        difference_interval=(difference.low, difference.high),
        tolerance=tolerance._asdict() if tolerance else None,
        current_score=results.score(CURRENT).mean,
        current_gain=gain.mean,
        current_gain_interval=(gain.low, gain.high),
        all_features_score=scores[ALL_COLUMNS].mean,
        ranking_score=scores[RANKING].mean,
        no_features_score=scores[NO_COLUMNS].mean,
        included_score=results.score(INCLUDED).mean,
        scores=table,
        fold_scores=np.array([each.mean() for each in results.jackknife_values(SELECTION)]),
        predictions=_predictions(results),
        stability=np.nan if isinstance(nested.selector, FixedColumns) else stability,
        columns=_columns(results, support, plan, barriers, flagged),
        evidence_metric=metric,
        sizes=_sizes(results, plan.ladder) if plan else no_sizes(),
        periods=evidence_by_period(results, plan.removals, label) if plan else no_periods(),
        targets=targets,
        seed=nested.outer.seed,
        target="",
        _details=_details(nested, selection),
        _review=selection.review,
        _chosen=results.chosen,
        _size_scores=size_scores,
        _evidence_score=results.estimate(results.refit_values(UNCHANGED)).mean,
        _search_scores=_search_scores(search.history.table()) if search else None,
        _search_metric=search.metric if search else "",
    )


def _sizes(results: FoldResults, ladder: Ladder) -> dict[str, Any]:
    sizes = no_sizes(len(ladder.budgets))
    sizes["columns"] = ladder.names(results.nested.data.table.column_names())
    for row, (size, cost) in enumerate(ladder.budgets):
        sizes["size"][row] = size
        sizes["cost"][row] = cost if results.nested.prices else np.nan
        sizes["score"][row], sizes["low"][row], sizes["high"][row] = results.interval(size)
        difference = results.difference(size)
        sizes["difference"][row] = difference.mean
        sizes["difference_interval"][row] = (difference.low, difference.high)
    return sizes


def _columns(
    results: FoldResults,
    support: Mask,
    plan: EvidencePlan | None,
    barriers: Barriers,
    flagged: dict[str, list[int]],
) -> dict[str, Any]:
    nested = results.nested
    table = nested.data.table
    names = table.column_names()
    findings = no_findings(len(names))
    if plan:
        findings = plan.findings(results, names.tolist(), {*flagged[LEAK], *flagged[DOMINANT]})
    barred = barriers.beside(support)
    by_column = [barred.get(column) for column in range(len(names))]
    findings["barred_by"] = np.array([each.limit if each else "" for each in by_column])
    findings["barred_reason"] = np.array([each.text if each else "" for each in by_column])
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


def _predictions(results: FoldResults) -> Floats:
    """For each of the user's rows, the mean over the folds that tested it."""
    data = results.nested.data
    sums = np.zeros((data.n_given_rows, data.target.n_outputs))
    n_tests = np.zeros((data.n_given_rows, 1))
    for rows, values in results.predictions(SELECTION).values():
        sums[data.given_rows[rows]] += values
        n_tests[data.given_rows[rows]] += 1
    means = sums / np.where(n_tests, n_tests, np.nan)
    return data.target.for_users(means)


def _search_scores(history: dict[str, Any]) -> Floats:
    return np.where(history["abandoned"], np.nan, history["score"])


def _details(nested: NestedCV, selection: Selection) -> dict[str, str]:
    """The run's settings, in words."""
    data = nested.data
    selector = unfitted_copy(nested.selector)
    if settings_of(selector).keeps_journal:
        selector.checkpoint = None  # A path of one machine means nothing to the page's reader.
    with config_context(print_changed_only=True):
        settings = {
            "table": f"{data.n_rows:,} rows, {data.table.n_columns:,} columns, {data.task}",
            "selector": " ".join(repr(selector).split()),
            "evaluation model": nested.model.describe(),
            "folds": nested.outer.describe(data),
            "scoring": nested.model.metric_name,
            "random_state": str(nested.outer.seed),
        }
        if isinstance(selector, FixedColumns):
            settings["selector"] = "a fixed list of columns"
        if nested.construction:
            settings["feature construction"] = " ".join(repr(nested.construction.steps).split())
    if search := selection.search:
        settings["search"] = f"{search.n_evals:,} subsets scored; {search.stop_reason}"
    return settings | provenance(data)
