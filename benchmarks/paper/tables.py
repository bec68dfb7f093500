"""Fill each ``<!-- name -->`` ... ``<!-- end -->`` block of the study's page with its table."""

import re
import textwrap
from functools import partial

import numpy as np
from common import format_row
from scipy import stats

from paper import plan, published
from paper.runs import TIMED_SUBSETS, WIDTH_STEPS, result, values

ORDER = ["majority class", "all columns", *published.TABLE_III, "random search", "guided"]
OURS = ["reward_accuracy", "test_accuracy", "reward_f1", "test_f1"]
SCORE_HEADS = ["accuracy: paper", "best seen", "**test**", "F1: paper", "best seen", "**test**"]


def table(header, rows):
    return "\n".join([format_row(*header, header=True), *(format_row(*row) for row in rows)])


def spread(by_seed, digits=3):
    return f"{by_seed.mean():.{digits}f} ± {by_seed.std(ddof=1):.{digits}f}"


def paired(differences):
    """In points, with the half-width of its 95% interval, over (table, seed).

    The tables are fixed, so only the spread between a table's seeds counts.
    """
    n_tables, n_seeds = differences.shape
    error = np.sqrt(differences.var(axis=1, ddof=1).mean() / differences.size)
    return 100 * differences.mean(), 100 * error * stats.t.ppf(0.975, n_tables * (n_seeds - 1))


def in_points(differences):
    return "{:+.2f} ± {:.2f}".format(*paired(differences))


def score_cells(flags, part, method, name, printed):
    """The paper's pair, if it has one, beside both of our protocols."""
    ours = [spread(values(flags, part, method, key, [name])) for key in OURS]
    accuracy, f1 = printed[plan.TABLES.index(name)] if printed and name in plan.TABLES else ("", "")
    return [accuracy, *ours[:2], f1, *ours[2:]]


def table_iii(flags):
    parts = []
    for name in plan.MAIN_TABLES:
        extras = {
            "size": ("columns", 0),
            **({"test_auc": ("test AUC", 3)} if name == "insurance" else {}),
        }
        rows = [
            [
                method,
                *score_cells(flags, "main", method, name, published.TABLE_III.get(method)),
                *(
                    spread(values(flags, "main", method, key, [name]), d)
                    for key, (_, d) in extras.items()
                ),
            ]
            for method in ORDER
        ]
        parts.append(table([name, *SCORE_HEADS, *(head for head, _ in extras.values())], rows))
    return "\n\n".join(parts)


def overall(flags):
    of = partial(values, flags, "main", tables=plan.MAIN_TABLES)
    rows = []
    for method in [*ORDER[1:], "MCRFS from half"]:
        accuracy = of(method, "test_accuracy")
        rivals = ("all columns", "random search")
        leads = [
            "" if method == each else in_points(accuracy - of(each, "test_accuracy"))
            for each in rivals
        ]
        without_madelon = in_points(
            (accuracy - of("all columns", "test_accuracy"))[: len(plan.TABLES)]
        )
        n_evals = f"{of(method, 'n_evals').mean():.0f}" if method in plan.SEARCHES else ""
        share = f"{of(method, 'share').mean():.0%}"
        rows.append(
            [
                method,
                f"{accuracy.mean():.4f}",
                leads[0],
                leads[0] and without_madelon,
                leads[1],
                share,
                n_evals,
            ]
        )
    heads = (
        "test accuracy",
        "over all columns",
        "without madelon",
        "over random search",
        "columns kept",
        "evaluations",
    )
    return table(["method", *heads], rows)


def table_iv(flags):
    rows = []
    for place, name in enumerate(plan.TABLES):
        for method, printed in published.TABLE_IV.items():
            keys = "n_evals", "seconds", "agent_seconds", "peak_mb"
            ours = [f"{values(flags, 'main', method, key, [name]).mean():.0f}" for key in keys]
            rows.append([f"{name}, {method}", "{}%, {} MB".format(*printed[place]), *ours])
    return table(
        ["", "paper: CPU, memory", "evaluations", "seconds", "of them the agents'", "peak MB"], rows
    )


def widths(flags):
    rows = []
    for width in plan.WIDTHS:
        runs = [result(flags, plan.Run("width", method, width, 0)) for method in ("MCRFS", "MARFS")]
        cells = [
            (f"{r['seconds']:.1f}", f"{r['agent_seconds']:.1f}", f"{r['added_mb']:.0f}")
            for r in runs
        ]
        rows.append([width, *cells[0], *cells[1]])
    heads = "MCRFS: seconds", "the agent's", "added MB", "MARFS: seconds", "the agents'", "added MB"
    return table([f"columns ({WIDTH_STEPS} steps)", *heads], rows)


def speed(flags):
    run = result(flags, plan.Run("speed", "ES-MCRFS", "spambase", 0))
    ours, theirs = run["seconds"], run["sklearn_seconds"]
    return textwrap.fill(
        f"With the library's defaults, 3000 steps of ES-MCRFS on all of spambase score "
        f"{run['n_evals']} subsets in {ours:.0f} seconds. That is {ours / theirs:.0%} of the "
        f"{theirs:.0f} seconds that they cost with scikit-learn's forest (timed on a sample of "
        f"{TIMED_SUBSETS}). The agent's own share is {run['agent_seconds'] / ours:.1%}.",
        100,
    )


def beside_the_paper(flags, printed_by_method):
    rows = [
        [f"{name}, {method}", *score_cells(flags, "ablation", method, name, printed)]
        for name in plan.TABLES
        for method, printed in printed_by_method.items()
    ]
    return table(["", *SCORE_HEADS], rows)


def table_v(flags):
    return beside_the_paper(flags, published.TABLE_V)


def table_vi(flags):
    # The paper's advice is for Algorithm 3, so its figures go with the one-step update.
    return beside_the_paper(
        flags,
        {
            plan.advised(update, label): printed if update == "one-step" else None
            for update in plan.UPDATES
            for label, printed in published.TABLE_VI.items()
        },
    )


def leads(flags, part, method, rival):
    """(table, seed) for each of: the best seen, its mean along the run, and the test."""

    def measures(name):
        of = partial(values, flags, part, name)
        return of("reward_accuracy"), of("curve")[..., 1:].mean(axis=-1), of("test_accuracy")

    return np.subtract(measures(method), measures(rival))


def claims(flags):
    both = "Rv - Rd"
    comparisons = {
        "Early stopping helps (3000 steps)": ("main", "ES-MCRFS", "MCRFS from half"),
        "Early stopping helps (1000 steps)": ("ablation", "ES-MCRFS", "MCRFS"),
        "Decision history helps": ("ablation", "ES-MCRFS", "no decision history"),
        "Advice helps, Monte Carlo": ("ablation", plan.advised("monte-carlo", both), "ES-MCRFS"),
        "Advice helps, one-step": ("ablation", plan.advised("one-step", both), "one-step"),
        "ε-greedy beats random, ES-MCRFS": ("ablation", "ES-MCRFS", "ES-MCRFS, random"),
        "ε-greedy beats random, MCRFS": ("ablation", "MCRFS", "MCRFS, random"),
        "ES-MCRFS beats MARFS": ("main", "ES-MCRFS", "MARFS"),
        "ES-MCRFS beats GFS": ("main", "ES-MCRFS", "GFS"),
    }
    rows = [[claim, *map(marked, leads(flags, *how))] for claim, how in comparisons.items()]
    return table(["claim", "best seen", "best seen, mean along the run", "test"], rows)


def marked(differences):
    mean, margin = paired(differences)
    return f"**{in_points(differences)}**" if abs(mean) > margin else in_points(differences)


def variants(flags):
    others = ["one-step", "statistics state", "graph state", "reward without Rv and Rd"]
    rows = []
    for method in ["ES-MCRFS", *others, *(each for each in plan.ABLATIONS if "printed" in each)]:
        of = partial(values, flags, "ablation", method)
        best, _, test = (
            "" if method == "ES-MCRFS" else marked(each)
            for each in leads(flags, "ablation", method, "ES-MCRFS")
        )
        length = plan.SHORT_STEPS / of("n_walks").mean()
        rows.append(
            [
                method,
                best,
                test,
                f"{of('share').mean():.0%}",
                f"{of('n_evals').mean():.0f}",
                f"{length:.1f}",
            ]
        )
    return table(
        ["variant", "best seen", "test", "columns kept", "evaluations", "steps a walk"], rows
    )


def hours(flags):
    seconds = sum(result(flags, run)["whole_seconds"] for stage in plan.stages() for run in stage)
    return f"The study's {sum(map(len, plan.stages()))} runs took {seconds / 3600:.1f} CPU hours."


BLOCKS = [overall, claims, table_iii, table_iv, widths, speed, table_v, table_vi, variants, hours]


def write(flags, page):
    by_name = {block.__name__: block for block in BLOCKS}

    def filled(match):
        return f"<!-- {match[1]} -->\n\n{by_name[match[1]](flags)}\n\n<!-- end -->"

    text = page.read_text("utf-8")
    page.write_text(
        re.sub(r"<!-- (\w+) -->.*?<!-- end -->", filled, text, flags=re.DOTALL), "utf-8"
    )
