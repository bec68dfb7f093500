"""The tables of docs/paper-study.md. Each function returns a header and its rows."""

from functools import partial

import numpy as np
from publish import store_table

from paper import plan, published
from paper.claims import CLAIMS, Interval, gains, verdict
from paper.runs import result, values

REPAIRED = plan.named("ES-MCRFS", "repaired")
# The rows of Table III: the stored name of each, and the paper's.
METHODS = {
    "majority class": None,
    "all columns": None,
    **{name: name for name in ("K-Best", "LASSO", "mRMR", "RFE", "GFS", "MARFS")},
    "random search": None,
    plan.named("MCRFS", "as printed"): "MCRFS",
    plan.named("ES-MCRFS", "as printed"): "ES-MCRFS",
    plan.named("MCRFS", "repaired"): "MCRFS",
    REPAIRED: "ES-MCRFS",
    "ES-MCRFS, 3000 steps": "ES-MCRFS",
}
PROTOCOLS = ["reward_accuracy", "test_accuracy"]
CI = "95% CI"
GAINS = ["gain, best seen", CI, "gain, test set", CI]


def cells(interval, form="+z.1f"):
    """A figure and its confidence interval, or for None two empty cells."""
    if interval is None:
        return ["", ""]
    return [f"{interval.mean:{form}}", f"{interval.low:{form}} to {interval.high:{form}}"]


def verdicts(flags):
    rows = []
    for claim in CLAIMS:
        best_seen, unseen = (gains(flags, claim, key) for key in PROTOCOLS)
        word, reading = verdict(best_seen)
        papers = "" if claim.papers_gain is None else f"{claim.papers_gain:+.1f}"
        on_unseen = "" if claim.is_about_speed else verdict(unseen)[0]
        gain = cells(best_seen[reading])
        rows.append([claim.text, f"**{word}**", papers, *gain, reading, on_unseen])
    heads = ["the paper's gain", "gain here", CI, "under the reading", "verdict on the test set"]
    return ["claim", "verdict", *heads], rows


def readings(flags):
    rows = []
    for claim in CLAIMS:
        best_seen, unseen = (gains(flags, claim, key) for key in PROTOCOLS)
        for place, reading in enumerate(best_seen):
            on_unseen = cells(None if claim.is_about_speed else unseen[reading])
            name = "" if place else claim.text
            rows.append([name, reading, *cells(best_seen[reading]), *on_unseen])
    return ["claim", "reading", *GAINS], rows


def cost(flags):
    rows = []
    for text, key in (("CPU time", "seconds"), ("peak memory", "peak_mb")):
        single = values(flags, plan.named("MCRFS", "repaired"), key)
        log_ratio = Interval.of(np.log(single / values(flags, "MARFS", key)))
        word = "held" if log_ratio.high < 0 else "cannot tell"
        if log_ratio.low > 0:
            word = "did not hold"
        ratios = cells(Interval(*np.exp(log_ratio)), ".2f")
        rows.append([f"One agent needs less {text} (Table IV)", f"**{word}**", *ratios])
    return ["claim", "verdict", "MCRFS over MARFS", CI], rows


def overall(flags):
    of = partial(values, flags)
    rows = []
    for method, papers_name in METHODS.items():
        printed = published.TABLE_III.get(papers_name)
        lead = 100 * (of(method, "test_accuracy") - of("all columns", "test_accuracy"))
        rows.append(
            [
                method,
                f"{np.mean(printed, axis=0)[0]:.3f}" if printed else "",
                *(f"{of(method, key).mean():.3f}" for key in [*PROTOCOLS, "test_f1"]),
                *cells(Interval.of(lead) if lead.any() else None),
                f"{of(method, 'share').mean():.0%}",
                f"{of(method, 'n_evals').mean():.0f}" if method in plan.SEARCHES else "",
            ]
        )
    heads = ["the paper", "best seen", "test set", "test macro F1", "gain over all columns"]
    return ["method", *heads, CI, "columns kept", "evaluations"], rows


def by_data_set(flags):
    rows = [
        [
            method,
            *(f"{each:.3f}" for each in values(flags, method, "test_accuracy").mean(axis=1)),
            f"{values(flags, method, 'test_auc', ['insurance']).mean():.3f}",
        ]
        for method in METHODS
    ]
    return ["test accuracy", *plan.TABLES, "insurance, AUC"], rows


def widths(flags):
    rows = []
    for width in plan.WIDTHS:
        runs = [
            result(flags, plan.Run("width", name, str(width), 0)) for name in ("MCRFS", "MARFS")
        ]
        seconds = [f"{run['agent_seconds']:.1f}" for run in runs]
        rows.append([width, *seconds, *(f"{run['added_mb']:.0f}" for run in runs)])
    heads = ["MCRFS, seconds", "MARFS, seconds", "MCRFS, added MB", "MARFS, added MB"]
    return ["columns", *heads], rows


def repairs(flags):
    of = partial(values, flags, seeds=plan.SEEDS_OF_SINGLE_REPAIRS)
    rows = []
    for method in [REPAIRED, *plan.SINGLE_REPAIRS, plan.named("ES-MCRFS", "as printed")]:
        leads = [100 * (of(method, key) - of(REPAIRED, key)) for key in PROTOCOLS]
        rows.append(
            [
                method,
                *cells(None if method == REPAIRED else Interval.of(leads[0])),
                *cells(None if method == REPAIRED else Interval.of(leads[1])),
                f"{of(method, 'share').mean():.0%}",
                f"{plan.N_STEPS / of(method, 'n_walks').mean():.1f}",
            ]
        )
    return ["variant", *GAINS, "columns kept", "steps per episode"], rows


def hours(flags):
    seconds = [result(flags, run)["whole_seconds"] for stage in plan.stages() for run in stage]
    return ["runs in the study", "CPU hours"], [[f"{len(seconds):,}", f"{sum(seconds) / 3600:.1f}"]]


def store(flags):
    for table in (verdicts, cost, readings, overall, by_data_set, widths, repairs, hours):
        store_table(flags, f"paper-{table.__name__.replace('_', '-')}", *table(flags))
