"""From flags to a selector's parameters, and back to a command."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from joblib import parallel_config

from featwalk._cli.named_models import MODELS, NamedModel
from featwalk._cli.reading import Source
from featwalk._core.checks import InputError, check_option
from featwalk._core.dataset import Dataset
from featwalk._core.folds import ForwardFolds
from featwalk._io.names import Header
from featwalk._io.reading import Reading

# They are in every result file. The others are there only if they were given.
ALWAYS_SAVED = (
    *("task", "objective", "search", "scoring", "cv"),
    *("min_features", "max_features", "max_time"),
)
_DEFAULTS = {"task": "auto", "objective": "forest", "search": "guided", "min_features": 1}


def selector_parameters(
    flags: dict[str, Any], source: Source, data: Dataset, reading: Reading
) -> dict[str, Any]:
    given = {name: each for name, each in flags.items() if each is not None}
    header = Header([*data.table.column_names().tolist(), *reading.identifiers])

    def columns(texts: list[str], flag: str) -> list[str]:
        return [name for name in header.many(texts, flag) if name not in reading.identifiers]

    for name in {"include", "exclude"} & given.keys():
        given[name] = columns(given[name], f"--{name}")
    if groups := given.pop("feature_group", None):
        given["feature_groups"] = [columns([each], "--feature-group") for each in groups]
    for text in given.pop("cost", []):
        names, _, cost = text.rpartition("=")
        try:
            price = float(cost if names else "")
        except ValueError:
            raise InputError(f"--cost {text!r} must be COLUMN=NUMBER.") from None
        given.setdefault("costs", {}).update(dict.fromkeys(columns([names], "--cost"), price))
    if model := named_model(given.pop("model", None), data):
        if given["objective"] != "forest":
            raise InputError("Use --model or --objective, but not both.")
        given["objective"] = model
    return given | {"cv": folds_for(given.get("cv"), source)}


def named_model(name: str | None, data: Dataset) -> NamedModel | None:
    if name is None or name == "forest":
        return None
    check_option("--model", name, MODELS)
    return NamedModel(name, data.task)


def folds_for(n_folds: int | None, source: Source) -> Any:
    return n_folds if source.roles.time is None else ForwardFolds(n_folds)


def saved_settings(flags: dict[str, Any], source: Source) -> dict[str, Any]:
    saved = {name: each for name, each in flags.items() if name in ALWAYS_SAVED or each is not None}
    return saved | source.as_settings()


def command_to_repeat(source: Source, settings: dict[str, Any], seed: int) -> str:
    name = source.file.path.name
    words = ["featwalk", "select", f"./{name}" if name.startswith("-") and name != "-" else name]
    for flag, given in {"target": source.roles.target, **settings, "seed": seed}.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value != _DEFAULTS.get(flag):
                words += [f"--{flag.replace('_', '-')}", str(value)]
    return shlex.join(words)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from featwalk._engine.cluster import connect
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. Install featwalk with its 'dask' extra."
        ) from None
    with connect(address), parallel_config(backend="dask"):
        yield


@contextmanager
def blaming_the_model(name: str | None) -> Iterator[None]:
    """A model's complaint about the table is no fault of ours, and needs no traceback."""
    try:
        yield
    except AttributeError as error:
        if name is None or "predict_proba" not in str(error):
            raise
        raise InputError(f"--model {name} gives no probabilities. Use another --metric.") from None
    except ValueError as error:
        if name is None or isinstance(error, InputError):
            raise
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"--model {name} cannot be fitted to this table: {cause}") from None
