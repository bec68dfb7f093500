"""The flags that constrain the columns, and how the selection meets them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from featwalk._cli.flags import column
from featwalk._cli.inputs import Data
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import InputError, counted

if TYPE_CHECKING:
    from featwalk import SubsetSelector

MAX_BARRED_LINES = 10


@dataclass(frozen=True)
class Prices:
    """Which columns may be used, and at what cost. These flags name columns of the table."""

    include: Annotated[list[str] | None, column("Always select this column; repeatable.")] = None
    exclude: Annotated[list[str] | None, column("Never select this column; repeatable.")] = None
    sources: Annotated[
        list[str] | None,
        Option(
            "--source",
            "--sources",
            metavar="NAME=A,B,...",
            help="Columns that are paid for once, together; repeatable.",
        ),
    ] = None
    cost: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=NUMBER",
            help="The cost of a column or a source; repeatable. The others cost 1.",
        ),
    ] = None
    max_cost: Annotated[float | None, Option(help="The most that the selection may cost.")] = None

    def parameters(self, data: Data) -> dict[str, Any]:
        """As `SubsetSelector` and `FeatureSearch` take them."""
        sources: dict[str, list[str]] = {}
        for name, columns in map(_parse_source, self.sources or ()):
            sources.setdefault(name, []).extend(data.columns([columns], "--source"))
        costs = {
            name: cost
            for names, cost in map(_parse_cost, self.cost or ())
            for name in _priced(names, sources, data)
        }
        return {
            "include": data.columns(self.include, "--include") or None,
            "exclude": data.columns(self.exclude, "--exclude") or None,
            "sources": sources or None,
            "costs": costs or None,
            "max_cost": self.max_cost,
        }


@dataclass(frozen=True)
class Constraints(Prices):
    """With those that only a selection has."""

    feature_group: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="Select all or none of these; repeatable.")
    ] = None
    max_correlation: Annotated[
        float | None, Option(help="The largest absolute correlation of two kept columns; try 0.7.")
    ] = None
    max_vif: Annotated[
        float | None, Option(help="The largest variance inflation factor of a kept column; try 5.")
    ] = None
    max_drift: Annotated[
        float | None,
        Option(help="A kept column's largest population stability index over --time; try 0.25."),
    ] = None

    def parameters(self, data: Data) -> dict[str, Any]:
        groups = [data.columns([group], "--feature-group") for group in self.feature_group or ()]
        return {
            **super().parameters(data),
            "feature_groups": groups or None,
            "max_correlation": self.max_correlation,
            "max_vif": self.max_vif,
            "max_drift": self.max_drift,
        }


def _parse_source(text: str) -> tuple[str, str]:
    name, _, columns = text.partition("=")
    if not (name.strip() and columns):
        raise InputError(f"--source {text!r} must be NAME=COLUMN,COLUMN,...")
    return name.strip(), columns


def _parse_cost(text: str) -> tuple[str, float]:
    names, _, number = text.rpartition("=")
    if names:
        with suppress(ValueError):
            return names, float(number)
    raise InputError(f"--cost {text!r} must be COLUMN=NUMBER.")


def _priced(names: str, sources: dict[str, list[str]], data: Data) -> list[str]:
    """The sources and the columns that one --cost names."""
    if names.strip() in sources:
        return [names.strip()]
    parts = names.split(",")
    named = [part.strip() for part in parts if part.strip() in sources]
    others = ",".join(part for part in parts if part.strip() not in sources)
    return named + (data.columns([others], "--cost") if others else [])


def print_limits(terminal: Terminal, selector: "SubsetSelector") -> None:
    """The price, the worst figure for each limit, and the columns that the limits bar."""
    found = selector.limits_
    if found is None:
        return
    if found["cost"] is not None:
        bought = ", ".join(found["sources"]) or "none"
        sources = f" Sources paid for: {bought}." if selector.sources else ""
        terminal.say(f"Total cost: {found['cost']:g}.{sources}")
    if selector.max_correlation is not None and (pair := found["correlation"]):
        terminal.say(
            f"Largest correlation: {pair['largest']:.3f}, of {' and '.join(pair['columns'])} "
            f"(limit {selector.max_correlation:g})."
        )
    if selector.max_vif is not None:
        _print_largest(terminal, "VIF", found["vif"], selector.max_vif)
    if selector.max_drift is not None:
        worst = {name: max(by_period) for name, by_period in found["drift"].items()}
        _print_largest(terminal, "drift (PSI)", worst, selector.max_drift)
    barred = list(found["barred"].items())
    if barred:
        terminal.say(f"The limits bar {counted(len(barred), 'column')} from being added:")
    for name, barrier in barred[:MAX_BARRED_LINES]:
        terminal.say(f"  {name}: {barrier['reason']}")
    if len(barred) > MAX_BARRED_LINES:
        terminal.say(f"  and {len(barred) - MAX_BARRED_LINES:,} more, which --out lists")


def _print_largest(terminal: Terminal, what: str, figures: dict[str, float], limit: float) -> None:
    if figures:
        name = max(figures, key=figures.__getitem__)
        terminal.say(f"Largest {what}: {figures[name]:.3f}, of {name} (limit {limit:g}).")
