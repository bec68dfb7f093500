"""Run featwalk's entries in the contest, and set them against the stored peers.

From benchmarks/, run ``python -m contest``. A stopped run resumes. Each ratio is the entry's over
the baseline's, so one under 1 favours featwalk. AUC is a difference, so one above 0 does. The two
halves are always reported apart. An entry that has run on every table and split is stored for
the manual.
"""

import sys
from pathlib import Path

from common import code_digest, flag_parser
from publish import store_table

from contest.comparison import Case, baselines, mean_fits, selection_of, size_factor
from contest.entries import ENTRIES, n_entry_splits, run_and_store, stored_run
from contest.judges import Judge
from contest.peers import STORED
from contest.report import print_report, store_summary
from contest.tables import BUDGETS, FIT_SECONDS, FREE, HALVES, MAX_SPLITS

STEADINESS_PEERS = {"boosting": "RFECV", "linear": "lasso"}


def parse_flags():
    parser = flag_parser(__doc__)

    def add_list(flag, choices):
        """A flag that takes some of the choices, with commas between them. The default is all."""
        by_name = {str(choice): choice for choice in choices}

        def parse(text):
            for name in text.split(","):
                if name not in by_name:
                    parser.error(f"{flag} takes {', '.join(by_name)}, but not {name!r}")
            return [by_name[name] for name in text.split(",")]

        parser.add_argument(
            flag, type=parse, default=list(choices), help=f"with commas: {', '.join(by_name)}"
        )

    add_list("--half", HALVES)
    add_list("--entry", ENTRIES)
    add_list("--budgets", [FREE, *BUDGETS])
    add_list("--tables", FIT_SECONDS)
    parser.add_argument("--splits", type=int, default=MAX_SPLITS, help="at most this many a table")
    parser.add_argument(
        "--tag",
        help="a name for these runs, which are then reused even if the code has changed; "
        "default: a digest of the code",
    )
    parser.add_argument("--against", nargs="+", default=[], help="other tags to compare with")
    parser.add_argument("--no-run", action="store_true", help="report the stored runs only")
    parser.add_argument("--peers-file", type=Path, default=STORED, help="the peers' stored runs")
    flags = parser.parse_args()
    flags.tag = flags.tag or code_digest(flags.data)
    return flags


def cases_of(flags, entry, half):
    return [
        Case(table=table, split=split, budget=budget)
        for table in HALVES[half]
        if table in flags.tables
        for split in range(min(flags.splits, n_entry_splits(entry, table)))
        for budget in ENTRIES[entry].budgets
        if budget in flags.budgets
    ]


def stored_selections(flags, tag, entry, cases):
    runs = {case: stored_run(flags.results, tag, entry, case) for case in cases}
    return {case: selection_of(run, case.budget) for case, run in runs.items() if run is not None}


def run_missing(flags, entry, cases):
    """Run the cases that the tag lacks, with a line of progress for each."""
    tag = flags.tag
    judge = Judge(ENTRIES[entry].judges[0], flags.data, flags.results)
    for case in cases:
        if stored_run(flags.results, tag, entry, case) is not None:
            continue
        run_and_store(flags, tag, entry, case)
        run = stored_run(flags.results, tag, entry, case)
        selection = selection_of(run, case.budget)
        loss = judge.relative_loss(case.table, case.split, selection.columns)
        print(
            f"{entry}, {case.table}, split {case.split}, size {case.budget}: loss {loss:.3f}, "
            f"{selection.size} columns, {run['seconds']:.1f} s",
            file=sys.stderr,
        )


def report(flags, entry, half, cases):
    ours = stored_selections(flags, flags.tag, entry, cases)
    print(f"\n## {entry} on the {half} half: {len(ours)} of {len(cases)} runs, tag {flags.tag}")
    if not ours:
        return
    for name in ENTRIES[entry].judges:
        others = baselines(flags, name, ours)
        for tag in flags.against:
            others[f"tag {tag}"] = stored_selections(flags, tag, entry, cases)
        print_report(entry, Judge(name, flags.data, flags.results), ours, others)


def complete_selections(flags, entry, budgets):
    """``{half: {case: selection}}``, or None unless the tag has every run at these budgets."""
    by_half = {}
    for half in ("held-out", "tuning"):
        cases = [
            Case(table=table, split=split, budget=budget)
            for table in HALVES[half]
            for split in range(n_entry_splits(entry, table))
            for budget in budgets
        ]
        by_half[half] = stored_selections(flags, flags.tag, entry, cases)
        if len(by_half[half]) < len(cases):
            return None
    return by_half


def store_steadiness(flags):
    """Store the time and the steadiness of the size, for two entries and their usual peers."""
    rows = []
    for entry, peer in STEADINESS_PEERS.items():
        if not (by_half := complete_selections(flags, entry, [FREE])):
            return
        for half, ours in by_half.items():
            theirs = baselines(flags, ENTRIES[entry].judges[0], ours)[peer]
            rows += [
                [half, name, f"{mean_fits(each):.1f}", f"{size_factor(each):.2f}"]
                for name, each in ((f'`"{entry}"`', ours), (peer, theirs))
            ]
    header = ["half", "method", "CPU time, in LightGBM fits", "factor by which the size varies"]
    store_table(flags, "contest-steadiness", header, sorted(rows, key=lambda row: row[0]))


def store_if_complete(flags, entry, judge, budgets, name):
    """Store the entry's summary over these budgets, if its tag has every run that this needs."""
    if not (by_half := complete_selections(flags, entry, budgets)):
        return
    with_baselines = {half: (ours, baselines(flags, judge, ours)) for half, ours in by_half.items()}
    store_summary(flags, name, Judge(judge, flags.data, flags.results), with_baselines)


def main():
    flags = parse_flags()
    plan = {
        (half, entry): cases_of(flags, entry, half) for half in flags.half for entry in flags.entry
    }
    if not any(plan.values()):
        sys.exit("No case fits these flags. Are the tables in that half?")
    for (half, entry), cases in plan.items():
        if not cases:
            continue
        if not flags.no_run:
            run_missing(flags, entry, cases)
        report(flags, entry, half, cases)
    for entry in flags.entry:
        judges = ENTRIES[entry].judges
        for judge in judges:
            store_if_complete(flags, entry, judge, [FREE], f"contest-{entry}-{judge}")
        store_if_complete(flags, entry, judges[0], BUDGETS, f"contest-{entry}-budgets")
    store_steadiness(flags)


if __name__ == "__main__":
    main()
