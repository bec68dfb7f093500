"""Fill each ``<!-- name -->`` ... ``<!-- end -->`` block of the study's page with its table."""

import re
from functools import partial

import numpy as np
from common import format_row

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
ENDS = ["from", "to"]  # Of an interval.


def table(header, rows):
    return "\n".join([format_row(*header, header=True), *(format_row(*row) for row in rows)])


def cells(interval):
    """A gain and the two ends of its interval, or for None as many empty cells."""
    return ["", "", ""] if interval is None else [f"{each:+z.1f}" for each in interval]


def verdicts(flags):
    rows = []
    for claim in CLAIMS:
        best_seen, unseen = (gains(flags, claim, key) for key in PROTOCOLS)
        word, reading = verdict(best_seen)
        papers = "" if claim.papers_gain is None else f"{claim.papers_gain:+.1f}"
        on_unseen = "" if claim.is_about_speed else verdict(unseen)[0]
        gain = cells(best_seen[reading])
        rows.append([claim.text, f"**{word}**", papers, *gain, reading, on_unseen])
    heads = [
        "verdict",
        "the paper's gain",
        "gain here",
        *ENDS,
        "under the reading",
        "on unseen rows",
    ]
    return table(["claim", *heads], rows)


def readings(flags):
    rows = []
    for claim in CLAIMS:
        best_seen, unseen = (gains(flags, claim, key) for key in PROTOCOLS)
        for place, reading in enumerate(best_seen):
            on_unseen = cells(None if claim.is_about_speed else unseen[reading])
            name = "" if place else claim.text
            rows.append([name, reading, *cells(best_seen[reading]), *on_unseen])
    return table(["claim", "reading", "best seen", *ENDS, "unseen rows", *ENDS], rows)


def cost(flags):
    rows = []
    for text, key in (("CPU time", "seconds"), ("peak memory", "peak_mb")):
        single = values(flags, plan.named("MCRFS", "repaired"), key)
        log_ratio = Interval.of(np.log(single / values(flags, "MARFS", key)))
        word = "held" if log_ratio.high < 0 else "cannot tell"
        if log_ratio.low > 0:
            word = "did not hold"
        ratios = [f"{each:.2f}" for each in np.exp(log_ratio)]
        rows.append([f"One agent needs less {text} (Table IV)", f"**{word}**", *ratios])
    return table(["claim", "verdict", "MCRFS over MARFS", *ENDS], rows)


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
    heads = ["the paper", "best seen", "unseen", "unseen macro F1", "unseen, over all columns"]
    return table(["accuracy", *heads, *ENDS, "columns kept", "evaluations"], rows)


def by_table(flags):
    rows = [
        [
            method,
            *(f"{each:.3f}" for each in values(flags, method, "test_accuracy").mean(axis=1)),
            f"{values(flags, method, 'test_auc', ['insurance']).mean():.3f}",
        ]
        for method in METHODS
    ]
    return table(["accuracy on unseen rows", *plan.TABLES, "insurance, AUC"], rows)


def widths(flags):
    rows = []
    for width in plan.WIDTHS:
        runs = [
            result(flags, plan.Run("width", name, str(width), 0)) for name in ("MCRFS", "MARFS")
        ]
        seconds = [f"{run['agent_seconds']:.1f}" for run in runs]
        rows.append([width, *seconds, *(f"{run['added_mb']:.0f}" for run in runs)])
    heads = ["MCRFS, seconds", "MARFS, seconds", "MCRFS, added MB", "MARFS, added MB"]
    return table(["columns", *heads], rows)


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
    heads = ["best seen", *ENDS, "unseen rows", *ENDS]
    return table(["variant", *heads, "columns kept", "steps a walk"], rows)


def hours(flags):
    seconds = [result(flags, run)["whole_seconds"] for stage in plan.stages() for run in stage]
    return f"The study's {len(seconds):,} runs took {sum(seconds) / 3600:.1f} CPU hours."


BLOCKS = [verdicts, cost, readings, overall, by_table, widths, repairs, hours]


def write(flags, page):
    by_name = {block.__name__: block for block in BLOCKS}

    def filled(match):
        return f"<!-- {match[1]} -->\n\n{by_name[match[1]](flags)}\n\n<!-- end -->"

    text = page.read_text("utf-8")
    page.write_text(
        re.sub(r"<!-- (\w+) -->.*?<!-- end -->", filled, text, flags=re.DOTALL), "utf-8"
    )
