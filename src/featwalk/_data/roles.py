"""The columns of X that the user names as the target, the groups, the time or the weights."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from featwalk._data.table import exact_cells
from featwalk._data.table.reading import is_lazy
from featwalk._data.targets.base import SURVIVAL
from featwalk._utils.checks import InputError, listing, suggestion


class Rows(NamedTuple):
    """The arguments of a fit, in memory."""

    X: Any
    y: Any
    groups: Any = None
    time: Any = None
    sample_weight: Any = None

    @property
    def by_row(self) -> dict[str, Any]:
        return {"groups": self.groups, "time": self.time, "sample_weight": self.sample_weight}


@dataclass(frozen=True)
class Roles:
    """The names of the columns that are no features."""

    targets: tuple[str, ...] = ()
    groups: str | None = None
    time: str | None = None
    sample_weight: str | None = None
    is_survival: bool = False  # If so, two targets are the event and the time.

    @classmethod
    def of(cls, columns: Collection[Any], y: Any, *, task: str = "auto", **by_row: Any) -> Self:
        """Of a lazy table, whose rows no array can be matched to."""
        for parameter, given in {"y": y, **by_row}.items():
            is_absent = given is None and parameter != "y"
            if not (is_absent or isinstance(given, str) or (parameter == "y" and names_in(y))):
                raise InputError(
                    f"X is a lazy table, so {parameter} must be the name of one of its columns, "
                    f"not {type(given).__name__}."
                )
        return cls(names_in(y), **by_row, is_survival=task == SURVIVAL).checked(columns)

    @property
    def names(self) -> list[str]:
        given = (*self.targets, self.groups, self.time, self.sample_weight)
        return list(dict.fromkeys(name for name in given if name is not None))

    def checked(self, columns: Collection[Any]) -> Self:
        for name in self.names:
            if name not in columns:
                hint = suggestion(name, map(str, columns))
                raise InputError(f"{self.parameter(name)} is {name!r}, which X lacks.{hint}")
        if len(self.names) == len(columns):
            raise InputError(f"X has no column to choose from, besides {listing(self.names)}.")
        return self

    def parameter(self, name: str) -> str:
        """The parameter under which the user gave this name."""
        others = {self.sample_weight: "sample_weight", self.time: "time", self.groups: "groups"}
        return "y" if name in self.targets else others[name]

    def split(self, frame: nw.DataFrame[Any], staying: Collection[str] = ()) -> Rows:
        """Take the named columns out of the frame. A role without a name is None."""
        named = set(self.names).difference(staying)
        X = with_columns(frame, [name for name in frame.columns if name not in named])
        others = (self.groups, self.time, self.sample_weight)
        vectors = [None if name is None else frame.get_column(name).to_native() for name in others]
        return Rows(X.to_native(), self._target(frame), *vectors)

    def _target(self, frame: nw.DataFrame[Any]) -> Any:
        if len(self.targets) <= 1:
            return frame.get_column(self.targets[0]).to_native() if self.targets else None
        if not self.is_survival:
            return with_columns(frame, self.targets).to_native()
        cells = [exact_cells(frame.get_column(name)) for name in self.targets]
        fields = [(name, each.dtype) for name, each in zip(self.targets, cells, strict=True)]
        return np.asarray(np.rec.fromarrays(cells, dtype=fields))


@dataclass(frozen=True)
class Structure:
    """What is known of a large table, which a thin sample of it may no longer show."""

    n_rows: int | None = None
    groups: str | None = None  # The column in which they were found.
    groups_are_labels: bool = True  # Whether its values do no more than name them.
    time: str | None = None
    is_ordered: bool = False  # Whether a row depends on its neighbours.
    goes_forward: bool = False  # Whether the past can be learned from, and the future tested on.


def names_in(given: Any) -> tuple[str, ...]:
    """The texts, if it is one or a list of them."""
    items = given if isinstance(given, list | tuple) else [given]
    return tuple(items) if all(isinstance(item, str) for item in items) else ()


def with_columns(frame: nw.DataFrame[Any], names: Sequence[Any]) -> nw.DataFrame[Any]:
    """By position, since Polars takes some names for patterns, and pandas' need not be text."""
    place_of = {name: place for place, name in enumerate(frame.columns)}
    return frame[:, [place_of[name] for name in names]]


def order_names(by_row: dict[str, Any]) -> list[str]:
    """The columns that were named as the groups or the time."""
    return [name for role in ("groups", "time") if isinstance(name := by_row[role], str)]


def with_named_columns(
    X: Any, y: Any, *, task: str = "auto", staying: Collection[str] = (), **by_row: Any
) -> Rows:
    """Replace each argument that names a column of a frame by that column.

    The column then leaves X, unless it is among the ``staying``.
    """
    given = Rows(X, y, **by_row)
    names = {key: value for key, value in by_row.items() if isinstance(value, str)}
    if not nw.dependencies.is_into_dataframe(X):
        texts = {"y": y, **names} if isinstance(y, str) else names
        if texts and hasattr(X, "ndim") and not is_lazy(X):
            key, name = next(iter(texts.items()))
            raise InputError(f"{key} is the name {name!r}, but X has no column names.")
        return given
    frame = nw.from_native(X, eager_only=True)
    targets = names_in(y)
    # A text for each row is a class label. So is a wrong number of them, if none is a name.
    if not isinstance(y, str) and (len(targets) == len(frame) or not {*targets} & {*frame.columns}):
        targets = ()
    if not (targets or names):
        return given
    roles = Roles(targets, **names, is_survival=task == SURVIVAL).checked(frame.columns)
    named = roles.split(frame, staying)
    return Rows(*(old if new is None else new for old, new in zip(given, named, strict=True)))
