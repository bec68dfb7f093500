"""The flags that several commands share, and the decorator that declares a group of them."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from featwalk import _catalogue
from featwalk._utils.checks import InputError, check_option

Command = Callable[..., None]


def flag_groups(command: Command) -> Command:
    """Replace each parameter whose type is a dataclass of flags by that class's fields.

    Typer reads a command's flags from its signature, so the wrapper gets the longer one.
    """
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def with_groups(**flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(**{field: flags.pop(field) for field in fields[name]})
        command(**flags)

    flat = [
        flag.replace(kind=flag.KEYWORD_ONLY)
        for name, each in own.items()
        for flag in fields.get(name, {name: each}).values()
    ]
    with_groups.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    with_groups.__annotations__ = {flag.name: flag.annotation for flag in flat}
    return with_groups


def column(help: str) -> Any:
    """A flag that names a column."""
    return Option(metavar="COLUMN", help=help)


def alternatives(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} or {last}."


BUILT_IN_MODELS = ("forest", "boosting", "linear")
MODELS = (*BUILT_IN_MODELS, *_catalogue.NAMED_MODELS)

SEARCHES = f"The search over subsets: {alternatives(_catalogue.SEARCHES)}"
OBJECTIVES = f"What scores a subset: a filter, cfs or consistency; or {alternatives(MODELS)}"
RANKINGS = alternatives(_catalogue.RANKINGS)
K = "How many columns to keep: a count, a share such as 0.5, auto, or positive (scores above 0)."

Out = Annotated[
    Path | None, Option(metavar="FILE", help="Save the result as JSON, for featwalk apply.")
]
Report = Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Save a chart as PNG, SVG or PDF.")]
Force = Annotated[
    bool, Option("--force", help="Overwrite an output file even if featwalk did not write it.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
Checkpoint = Annotated[
    Path | None, Option(metavar="FOLDER", help="Save progress here, so that a rerun resumes.")
]
Cv = Annotated[
    int | None, Option(help="Score subsets by cross-validation on this many unshuffled folds.")
]
Scoring = Annotated[
    str | None,
    Option(
        "--scoring",
        "--metric",
        help="The metric, by its name in scikit-learn, such as roc_auc.",
        show_default="calibrated log loss or MSE",
    ),
]
Model = Annotated[
    str | None,
    Option(
        help=f"The kind of model that you will train: {alternatives(MODELS)}",
        show_default="the built-in forest",
    ),
]


@dataclass(frozen=True)
class Limits:
    """The limits of a search. Each is the parameter of `SubsetSelector` with the same name."""

    max_features: Annotated[
        int | None, Option(help="A search keeps at most this many columns.")
    ] = None
    max_evals: Annotated[int | None, Option(help="A search scores at most this many subsets.")] = (
        None
    )
    max_time: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Stop after so long, with the best subset so far."),
    ] = None


@dataclass(frozen=True)
class Run:
    """The seed and the workers."""

    seed: Annotated[int | None, Option(help="The random seed, to repeat a run.")] = None
    jobs: Annotated[int, Option(help="The number of workers; -1 uses every core.")] = -1
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None

    @property
    def n_jobs(self) -> int:
        return -1 if self.scheduler else self.jobs

    @contextmanager
    def on_cluster(self) -> Iterator[None]:
        """Send the block's work to the cluster of --scheduler, if there is one."""
        if self.scheduler is None:
            yield
            return
        from joblib import parallel_config

        try:
            from featwalk._engine.dask_executor import connect
        except ImportError:
            raise InputError(
                "--scheduler needs Dask. Install featwalk with its 'dask' extra."
            ) from None
        with connect(self.scheduler), parallel_config(backend="dask"):
            yield


def objective_of(model: str | None, objective: str = "forest") -> str:
    """--model is --objective for the names that are models."""
    if model in (None, "forest"):
        return objective
    check_option("--model", model, MODELS)
    if objective != "forest":
        raise InputError("Use --model or --objective, but not both.")
    return str(model)


@contextmanager
def explaining_errors_of(objective: str) -> Iterator[None]:
    """Turn a third-party model's complaint about the table into a message without a traceback."""
    try:
        yield
    except (AttributeError, ValueError) as error:
        if objective == "forest" or objective not in MODELS or isinstance(error, InputError):
            raise
        if isinstance(error, ValueError):
            cause = str(error).strip().splitlines()[0]
            raise InputError(
                f"--model {objective} cannot be fitted to this table: {cause}"
            ) from None
        if "predict_proba" not in str(error):
            raise
        raise InputError(
            f"--model {objective} gives no probabilities. Use another --metric."
        ) from None


def parse_k(text: str) -> int | float | str:
    """--k as a count, a share or a word. The selector checks it."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
