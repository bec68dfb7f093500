"""How the one subset serves each of several targets."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from featwalk._data.targets import Target
from featwalk._data.targets.base import CALIBRATED_LOG_LOSS
from featwalk._data.targets.calibration import calibrated_losses
from featwalk._report.data import no_targets
from featwalk._utils.arrays import Floats
from featwalk._utils.checks import Doubt, listing
from featwalk.assessment._estimates import Estimate, jackknife_of_mean
from featwalk.assessment._measurements import ALL_COLUMNS, NO_COLUMNS, SELECTION, FoldResults
from featwalk.assessment._nested import NestedCV
from featwalk.assessment._verdict import NEGLIGIBLE_DEFICIT

# The chance that any target is called served worse by luck. It is shared among the targets.
FALSE_ALARM_RATE = 0.05


def scores_by_target(nested: NestedCV, results: FoldResults) -> dict[str, Any]:
    """``Assessment.targets``, from the predictions that the folds kept."""
    target = nested.data.target
    if len(target.parts) == 1:
        return no_targets()
    by_fold = [_fold_scores(nested, results, number) for number in results.predictions(SELECTION)]
    each_target = FoldResults(by_fold, results.outer, results.n_columns)
    confidence = 1 - FALSE_ALARM_RATE / len(target.parts)
    rows = []
    for place, (name, part) in enumerate(zip(target.names, target.parts, strict=True)):
        own, everything, nothing = (
            _key(each, place) for each in (SELECTION, ALL_COLUMNS, NO_COLUMNS)
        )
        score = each_target.estimate(own)
        low, high = score.interval(high=0.0, training_share=results.outer.training_share)
        null_score = each_target.estimate(nothing).mean
        rows.append(
            {
                "name": name,
                "metric": CALIBRATED_LOG_LOSS if _is_calibrated(nested) else part.default_metric,
                "score": score.mean,
                "low": low,
                "high": high,
                "all_features_score": each_target.estimate(everything).mean,
                "no_features_score": null_score,
                "is_worse": _is_behind(each_target.lead(own, everything), confidence, -null_score),
            }
        )
    return {key: np.array([row[key] for row in rows]) for key in no_targets()}


def doubts_of_targets(targets: dict[str, Any], verdict: str) -> Iterator[Doubt]:
    worse = targets["name"][targets["is_worse"]].tolist()
    if worse and verdict != "no_signal":
        yield Doubt(
            f"The selection serves {listing(worse)} worse than all the columns do. Keep more "
            "columns, or select for that target apart.",
            "target_served_worse",
        )


def _is_calibrated(nested: NestedCV) -> bool:
    """Under any other metric, each target is scored by its squared loss."""
    return nested.judge.metric_name == CALIBRATED_LOG_LOSS


def _key(subset: str, place: int) -> str:
    return f"{subset}:{place}"


def _is_behind(lead: Estimate, confidence: float, null_loss: float) -> bool:
    return bool(lead.mean < -max(lead.margin(confidence), NEGLIGIBLE_DEFICIT * null_loss, 1e-12))


def _fold_scores(nested: NestedCV, results: FoldResults, number: int) -> dict[str, Floats]:
    """The jackknife values of one fold, for each subset and target."""
    data = nested.data
    rows, values = results.predictions(SELECTION)[number]
    train = results.outer.folds[number].train
    null = data.target.null_prediction(train, data.weights[train])
    predictions = {SELECTION: values, NO_COLUMNS: np.tile(null, (len(rows), 1))}
    if of_all := results.predictions(ALL_COLUMNS).get(number):
        predictions[ALL_COLUMNS] = of_all[1]
    part_of_row = results.outer.parts(data, number)[rows]
    weights = data.weights[rows]

    def losses(target: Target, predicted: Floats) -> Floats:
        if _is_calibrated(nested):
            return calibrated_losses(target, predicted, rows, weights, part_of_row)
        return target.row_losses(predicted, rows)

    return {
        _key(subset, place): jackknife_of_mean(-losses(target, predicted), weights, part_of_row)
        for subset, joined in predictions.items()
        for place, (target, predicted) in enumerate(
            zip(data.target.parts, data.target.split(joined), strict=True)
        )
    }
