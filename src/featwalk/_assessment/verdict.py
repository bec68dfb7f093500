"""From the folds' scores to a verdict, and one sentence that says it."""

import math

from featwalk._assessment.nested import Measured, Study, across
from featwalk._core.arrays import Mask
from featwalk._core.checks import counted, listing
from featwalk._report.words import SQUARED_LOSSES, figure_text, share_text

# Each pair of rows counts twice, once with either row held out, which can double the variance.
SIGNAL_CONFIDENCE, SIGNAL_WIDENING = 0.985, math.sqrt(2)
SLIGHT = 0.01  # Of the range from no columns to a perfect score.


def decide(study: Study, folds: list[Measured], support: Mask) -> str:
    kept_has_signal, all_has_signal = (
        _has_signal(study, folds, rival) for rival in ("selection", "all")
    )
    if not (kept_has_signal or all_has_signal):
        return "no_signal"
    lead = study.estimate(across(folds, "selection:score", "all:score"))
    scale = study.judge.scorer.scale
    is_behind = lead.mean < -max(lead.margin(), SLIGHT * (scale.perfect - scale.null))
    if is_behind or support[study.usable].all() or not (kept_has_signal or lead.mean >= 0):
        return "keep_everything"
    return "better" if lead.mean > lead.margin() else "as_good"


def _has_signal(study: Study, folds: list[Measured], rival: str) -> bool:
    agreement = study.estimate(across(folds, f"{rival}:agreement"))
    return agreement.mean > agreement.margin(SIGNAL_CONFIDENCE, SIGNAL_WIDENING) + 1e-300


def summarise(
    verdict: str, study: Study, folds: list[Measured], support: Mask, leaks: list[str]
) -> str:
    def mean(rival: str, figure: str) -> float:
        return study.estimate(across(folds, f"{rival}:{figure}")).mean

    is_squared = study.judge.metric_name in SQUARED_LOSSES
    known = [
        name
        for name in study.data.target.familiar_metrics
        if not math.isnan(mean("selection", name))
    ]
    figure, label = (known[0],) * 2 if is_squared else ("score", study.judge.metric_name)
    text = figure_text if label.startswith("neg_") else share_text
    lead = mean("selection", figure) - mean("all", figure)
    if is_squared and lead * {"better": 1, "keep_everything": -1}.get(verdict, 0) < 0:
        # The familiar figure would seem to deny the verdict, which rests on the loss.
        figure, label, text = "score", SQUARED_LOSSES[study.judge.metric_name], _loss_text
    own, of_all, of_none = (text(mean(each, figure)) for each in ("selection", "all", "none"))
    n_all, n_kept = int(study.usable.sum()), int(support.sum())
    keep, against = f"Keep {n_kept:,} of {counted(n_all, 'column')}", f"{own} against {of_all}"
    error, all_error = -mean("selection", "score"), -mean("all", "score")
    if verdict == "no_signal":
        sentence = (
            "No signal: on unseen rows, neither the selection nor all the columns together do "
            f"clearly better than chance ({label} {own}, against {of_none} with no columns)"
        )
    elif verdict == "keep_everything" and support[study.usable].all():
        sentence = f"Keep everything: no column was dropped, and unseen rows give {label} {own}"
    elif verdict == "keep_everything":
        sentence = (
            f"Keep everything: on unseen rows the selection does worse than all {n_all:,} columns "
            f"({label} {against})"
        )
    elif math.isnan(all_error):
        sentence = f"{keep}: unseen rows give {label} {own}, and the model fails with all of them"
    elif verdict == "better":
        by = f"has {1 - error / all_error:.0%} less squared error" if is_squared else "does better"
        sentence = f"{keep}: on unseen rows the selection {by} than all of them ({label} {against})"
    else:
        sentence = (
            f"{keep}: on unseen rows the selection does about as well as all of them "
            f"({label} {against})"
        )
    if leaks:
        which = f"{listing(leaks, 3)} {'each ' if len(leaks) > 1 else ''}alone"
        sentence += f", but {which} nearly determines the target and may be a leak"
    return f"{sentence}."


def _loss_text(value: float) -> str:
    return figure_text(-value)
