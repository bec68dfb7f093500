"""Turn the folds' results into an `Assessment`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context

from featwalk._engine.identity import provenance
from featwalk._plan.identifiers import find_identifiers
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import FeatwalkWarning
from featwalk.assessment._budgets import Barriers, Ladder
from featwalk.assessment._construction import Constructed
from featwalk.assessment._evidence import EvidencePlan
from featwalk.assessment._fold_results import (
    ALL_COLUMNS,
    CURRENT,
    INCLUDED,
    LAST_VALUE,
    NO_COLUMNS,
    RANKING,
    RAW,
    SELECTION,
    UNCHANGED,
    FoldResults,
)
from featwalk.assessment._intervals import RANK_CORRELATION
from featwalk.assessment._nested_cv import NestedCV
from featwalk.assessment._periods import TimeLabel, evidence_by_period
from featwalk.assessment._result import (
    NESTED_CV,
    TEST_SET,
    Assessment,
    no_findings,
    no_new_features,
    no_periods,
    no_sizes,
)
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
    signals = Signals(*(signal_strength(results, each) for each in (SELECTION, results.baseline)))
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
    cut_short = [
        selection.is_unfinished,
        *(fold.selection.ran_out_of_time for fold in results.folds),
    ]
    if any(cut_short) or (nested.constructed and nested.constructed.is_unfinished):
        message = "The search was unfinished when it had to stop. A longer run may do better."
        warned.append(FeatwalkWarning(message, "unfinished"))
    budgets = [budget.size for budget in plan.ladder.budgets] if plan else []
    size_scores = results.score_table([*budgets, SELECTION]) if plan else {}
    difference, over_current, over_raw, over_last = (
        results.difference(SELECTION, over) for over in (ALL_COLUMNS, CURRENT, RAW, LAST_VALUE)
    )
    columns = _columns(results, support, plan, barriers, flagged)
    scores, is_test_set = table[metric], nested.outer.is_test_set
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
        current_gain=over_current.mean,
        current_gain_interval=(over_current.low, over_current.high),
        raw_score=results.score(RAW).mean,
        raw_gain=over_raw.mean,
        raw_gain_interval=(over_raw.low, over_raw.high),
        last_value_score=results.score(LAST_VALUE).mean,
        last_value_gain=over_last.mean,
        last_value_gain_interval=(over_last.low, over_last.high),
        new_features=_new_features(nested.constructed, support, columns),
        all_features_score=scores[ALL_COLUMNS].mean,
        ranking_score=scores[RANKING].mean,
        no_features_score=scores[NO_COLUMNS].mean,
        included_score=results.score(INCLUDED).mean,
        scores=table,
        fold_scores=np.array([each.mean() for each in results.jackknife_values(SELECTION)]),
        predictions=None if is_test_set else _predictions(results),
        method=TEST_SET if is_test_set else NESTED_CV,
        n_test_rows=len(np.unique(np.concatenate([fold.rows for fold in results.folds]))),
        stability=np.nan if isinstance(nested.selector, FixedColumns) else results.stability,
        columns=columns,
        evidence_metric=metric,
        sizes=_sizes(results, plan.ladder) if plan else no_sizes(),
        periods=evidence_by_period(results, plan.removals, label) if plan else no_periods(),
        targets=targets,
        seed=nested.outer.seed,
        target="",
        _details=_details(nested, selection),
        _review=selection.review,
        _chosen=results.chosen,
        _n_other_features=np.array([len(fold.selection.other_features) for fold in results.folds]),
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
        for key, over in (("difference", ALL_COLUMNS), ("raw_gain", RAW)):
            mean, low, high = results.difference(size, over)
            sizes[key][row], sizes[f"{key}_interval"][row] = mean, (low, high)
    return sizes


def _new_features(
    constructed: Constructed | None, support: Mask, columns: dict[str, Any]
) -> dict[str, Any]:
    if constructed is None or not (is_new := support & constructed.is_new).any():
        return no_new_features()
    kept = np.flatnonzero(is_new)[np.argsort(columns["rank"][is_new], kind="stable")]
    formulas, inputs = zip(*constructed.formulas(kept), strict=True)
    return {
        "name": columns["name"][kept],
        "formula": np.array(formulas),
        "inputs": np.fromiter(inputs, object),
        "gain": columns["removal_loss"][kept],
        "margin": columns["removal_margin"][kept],
        "frequency": columns["frequency"][kept],
    }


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
    is_input = nested.constructed.only_inputs(support) if nested.constructed else False
    findings["status"] = np.select(  # The first that applies.
        [support, is_input, nested.left_out, ~nested.usable, is_constant],
        ["kept", "input", "identifier", "excluded", "constant"],
        default=findings["status"],
    )
    masks = {flag: np.isin(np.arange(len(names)), columns) for flag, columns in flagged.items()}
    masks = {LEAK: masks[LEAK], "identifier": find_identifiers(table), **masks}
    flags = np.select(list(masks.values()), list(masks), default="")
    frequency = results.chosen.mean(axis=0) if len(results.chosen) else np.full(len(names), np.nan)
    return {"name": names, "frequency": frequency, "flag": flags, **findings}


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


def _one_line(estimator: Any) -> str:
    with config_context(print_changed_only=True):
        return " ".join(repr(estimator).split())


def _details(nested: NestedCV, selection: Selection) -> dict[str, str]:
    """The run's settings, in words."""
    nested = nested.without_checkpoints()  # A path of one machine means nothing to a reader.
    data = nested.data
    built = nested.constructed
    n_rows = nested.outer.n_table_rows or data.n_rows
    n_columns = (built.construction.raw if built else data.table).n_columns
    settings = {
        "table": f"{n_rows:,} rows, {n_columns:,} columns, {data.task}",
        "selector": _one_line(nested.selector),
        "evaluation model": nested.model.describe(),
        "folds": nested.outer.describe(data),
        "scoring": nested.model.metric_name,
        "random_state": str(nested.outer.seed),
    }
    if isinstance(nested.selector, FixedColumns):
        settings["selector"] = "a fixed list of columns"
    if nested.outer.is_test_set:
        settings["folds"] += f", and a training sample of {len(nested.outer.folds[0].train):,}"
    if built and (steps := built.construction.steps[: -1 if built.selection else None]):
        settings["feature construction"] = ", ".join(map(_one_line, steps))
    if search := selection.search:
        settings["search"] = f"{search.n_evals:,} subsets scored; {search.stop_reason}"
    return settings | provenance(replace(data, table=built.construction.raw) if built else data)
