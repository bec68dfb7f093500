"""From flags to a selector's parameters, and back to a command."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from joblib import parallel_config

from featwalk._catalogue import NAMED_MODELS
from featwalk._cli.files.roles import Header
from featwalk._cli.inputs import Source
from featwalk._data.dataset import Dataset
from featwalk._utils.checks import InputError, check_option

BUILT_IN = ("forest", "boosting", "linear")
# These flags are in every result file. The others are there only if they were given.
ALWAYS_SAVED = (
    "task",
    "objective",
    "search",
    "scoring",
    "cv",
    "min_features",
    "max_features",
    "max_time",
)
# A command that repeats a run leaves these out.
_DEFAULTS = {"task": "auto", "objective": "forest", "search": "guided", "min_features": 1}


def selector_parameters(flags: dict[str, Any], data: Dataset) -> dict[str, Any]:
    """``SubsetSelector``'s parameters. Most flags are one already; the rest are translated."""
    parameters = {name: value for name, value in flags.items() if value is not None}
    columns = Header(data.table.column_names().tolist()).many
    for name in ("include", "exclude"):
        if name in parameters:
            parameters[name] = columns(parameters[name], f"--{name}")
    groups = parameters.pop("feature_group", [])
    if groups:
        parameters["feature_groups"] = [columns([group], "--feature-group") for group in groups]
    for text in parameters.pop("cost", []):
        names, cost = _parse_cost(text)
        parameters.setdefault("costs", {}).update(dict.fromkeys(columns([names], "--cost"), cost))
    model = named_model(parameters.pop("model", None), data)
    if model:
        if parameters["objective"] != "forest":
            raise InputError("Use --model or --objective, but not both.")
        parameters["objective"] = model
    return parameters


def _parse_cost(text: str) -> tuple[str, float]:
    names, _, number = text.rpartition("=")
    if names:
        with suppress(ValueError):
            return names, float(number)
    raise InputError(f"--cost {text!r} must be COLUMN=NUMBER.")


def named_model(name: str | None, data: Dataset) -> str | None:
    """The objective that --model names, or None for the built-in forest."""
    if name is None or name == "forest":
        return None
    check_option("--model", name, dict.fromkeys([*BUILT_IN, *NAMED_MODELS]))
    return name


def saved_settings(flags: dict[str, Any], source: Source) -> dict[str, Any]:
    """The ``settings`` of the result file."""
    saved = {
        name: value for name, value in flags.items() if name in ALWAYS_SAVED or value is not None
    }
    return saved | source.as_settings()


def command_to_repeat(
    source: Source, settings: dict[str, Any], seed: int, command: str = "select"
) -> str:
    """A shell command that gives the same result, when run in the table's folder."""
    name = source.file.path.name
    if name.startswith("-") and name != "-":  # It would pass for a flag.
        name = f"./{name}"
    words = ["featwalk", command, name]
    for setting, given in {"target": source.roles.targets, **settings, "seed": seed}.items():
        flag = f"--{setting.replace('_', '-')}"
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value != _DEFAULTS.get(setting):
                words += [flag, str(value)]
    return shlex.join(words)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the block's work to the Dask cluster at this address, if there is one."""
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
    """Turn the complaint of a --model about the table into a message without a traceback."""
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
