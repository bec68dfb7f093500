"""``featwalk compare``: run `featwalk.compare` on methods that are given by name."""

import pkgutil
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import featwalk
from featwalk._catalogue import RANKINGS, SEARCHES
from featwalk._cli import flags, outputs
from featwalk._cli.file_flags import reads_a_table
from featwalk._cli.flags import Limits, Run, flag_groups
from featwalk._cli.inputs import Source, Split
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import InputError, check_count, check_option

if TYPE_CHECKING:
    from featwalk import Comparison

DEFAULT_METHODS = "guided,rfe,mrmr,mutual-info,lasso"
FILTERS = ("cfs", "consistency")


@reads_a_table
@flag_groups
def compare(
    *,
    source: Source,
    split: Split,
    method: Annotated[
        list[str] | None,
        Option(
            "--method",
            "--methods",
            metavar="NAME",
            help="A search, a ranking, cfs, consistency, or your own module:Name; repeatable.",
            show_default=DEFAULT_METHODS,
        ),
    ] = None,
    folds: Annotated[int, Option(help="The number of outer cross-validation folds.")] = 5,
    seeds: Annotated[int, Option(help="Run each method with this many seeds in each fold.")] = 1,
    model: flags.Model = None,
    scoring: flags.Scoring = None,
    k: Annotated[str, Option("--k", "-k", help=f"For rankings. {flags.K}")] = "auto",
    limits: Limits,
    plot: flags.Plot = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
    run: Run,
) -> None:
    """Compare selection methods by nested cross-validation.

    Every method selects on the training rows of the same folds, and one model scores its columns on
    their test rows.
    """
    with Terminal(as_json) as terminal:
        outputs.claim_outputs(terminal, source.file.paths, force, plot=plot)
        check_count("--folds", folds, 2)
        check_count("--seeds", seeds)
        if limits.max_evals is not None:
            check_count("--max-evals", limits.max_evals)
        names = [name.strip() for text in method or [DEFAULT_METHODS] for name in text.split(",")]
        methods = {name: _method(name, k, limits) for name in names}
        objective = flags.objective_of(model)
        terminal.enter_context(run.on_cluster())

        data = source.read(terminal, split, scoring=scoring)
        shared = featwalk.SubsetSelector(
            objective, scoring=scoring, task=data.task, keep_identifiers=data.keep, **asdict(limits)
        )
        try:
            with flags.explaining_errors_of(objective), terminal.progress("Comparing"):
                comparison = featwalk.compare(
                    methods,
                    data.X,
                    data.y,
                    selector=shared,
                    max_evals=limits.max_evals,
                    n_seeds=seeds,
                    cv=folds,
                    n_jobs=run.n_jobs,
                    random_state=run.seed,
                    **data.split,
                )
        except KeyboardInterrupt as interruption:
            for table in getattr(interruption, "__notes__", ()):  # Of the finished methods.
                terminal.say_lines(table)
            raise
        terminal.say_lines(str(comparison))
        terminal.note(f"Compared with seed {comparison.seed}.")
        terminal.for_scripts({"target": data.reading.target_name, **_fields(comparison)})
        if plot:
            outputs.write_plot(plot, comparison.plot())


def _method(name: str, k: str, limits: Limits) -> Any:
    """A search as it is, and a ranking or a filter as a whole selector."""
    if ":" in name:
        own = _import_method(name)
        return featwalk.RankSelector(own, k=flags.parse_k(k)) if hasattr(own, "rank") else own
    check_option("--method (if not module:Name)", name, [*SEARCHES, *FILTERS, *RANKINGS])
    if name in RANKINGS:
        return featwalk.RankSelector(name, k=flags.parse_k(k))
    if name in FILTERS:
        return featwalk.SubsetSelector(name, search="best-first", **asdict(limits))
    return name


def _import_method(name: str) -> Any:
    """Import a search or a ranking: an instance, or a class that needs no arguments."""
    module, _, attribute = name.rpartition(":")
    # As `python -m` would, but last, so that no file here can take an installed package's place.
    sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(f"{module.removesuffix('.py')}:{attribute}")
        method = found() if isinstance(found, type) else found
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot load --method {name}: {error}. Name a module in this folder or an installed "
            "one, and in it an instance, or a class that needs no arguments."
        ) from None
    if not hasattr(method, "propose") and not hasattr(method, "rank"):
        raise InputError(f"--method {name} has no method propose (a search) or rank (a ranking).")
    return method


def _fields(comparison: "Comparison") -> dict[str, Any]:
    """What --json prints. A row's "figures" are its scores in the familiar metrics."""
    (metric, scores), *familiar = comparison.scores.items()
    table = comparison.table

    def row(name: str, size: float) -> dict[str, Any]:
        mean, *interval = scores[name]
        figures = {other: by_name[name].mean for other, by_name in familiar}
        return {
            "method": name,
            "score": mean,
            "interval": interval,
            "figures": figures,
            "size": size,
        }

    methods = [
        {
            **row(name, table["size"][place]),
            **{key: table[key][place] for key in ("seconds", "stability", "n_evals", "lead")},
            "lead_interval": (table["lead_low"][place], table["lead_high"][place]),
            "seed_scores": comparison.seed_scores[place],
            "best_so_far": comparison.curves.get(name),
        }
        for place, name in enumerate(table["method"].tolist())
    ]
    baselines = [row("all columns", comparison.n_features), row("no columns", 0)]
    return {"metric": metric, "seed": comparison.seed, "methods": methods, "baselines": baselines}
