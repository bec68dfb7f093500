"""Built features in a result file: how ``build`` stores them, and how ``apply`` computes them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from featwalk._cli.files.columns import ColumnType
from featwalk._cli.files.content import check_cells, progress_of
from featwalk._cli.files.file import File
from featwalk._cli.files.known_types import read_as
from featwalk._cli.files.reader import read_sheet
from featwalk._cli.files.roles import Header, Roles
from featwalk._cli.files.sheet import Sheet, as_text, concatenated
from featwalk._cli.files.writer import NewColumns
from featwalk._cli.inputs import Data
from featwalk._cli.outputs import BUILT_FORMAT
from featwalk._cli.training_rows import Fingerprint, row_hashes
from featwalk._data.table import read_table
from featwalk._data.table.text import MISSING, as_mask, tidied
from featwalk._utils.arrays import Floats, Mask
from featwalk._utils.checks import InputError, collecting_warnings, counted, listing, logger, warn
from featwalk._utils.files import plain
from featwalk.construction import FeatureSearch
from featwalk.construction._expressions import LOOKUPS
from featwalk.construction._features import FeatureSet
from featwalk.construction._training import out_of_fold

# Where the features' inputs tell fewer of the rows apart, a few more columns are asked to.
MIN_DISTINCT_SHARE = 0.9
N_TELLING_COLUMNS = 4
# The result's fields that decide what is computed.
CHECKED_FIELDS = ("built", "selected", "target", "task", "settings", "seed")


def stored_fields(search: FeatureSearch, data: Data, result: dict[str, Any]) -> dict[str, Any]:
    """What turns the result of a selection into one with built features."""
    features, reading = search._features, data.reading
    names = [*features.needed, *reading.roles.outcomes]
    built: dict[str, Any] = {"formulas": features.as_data()}
    time = reading.roles.time or search.data_summary_["time"]
    # In time order, a training row's counts and means must not come from later rows either.
    if features.uses_target or (features.lookups and time):
        prints = [Fingerprint.of(data.X.select(each)) for each in _telling(data.X, features.needed)]
        built["training"] = {"fingerprints": [asdict(each) for each in prints]}
        names += prints[0].columns
        if time in reading.names:
            built["training"] |= {"time": time, "last_time": np.nanmax(_numbers(data.X[time]))}
            names.append(time)
    built["types"] = {name: reading.types[name]._asdict() for name in names}
    added = {"format": BUILT_FORMAT, "selected": features.names, "built": built}
    return added | {"checksum": _checksum(plain(result | added))}


def _telling(X: pa.Table, needed: list[str]) -> list[list[str]]:
    """Lists of columns by which to know the training rows, the best first."""
    if len(np.unique(row_hashes(X.select(needed)))) >= MIN_DISTINCT_SHARE * len(X):
        return [needed]
    others = [name for name in X.column_names if name not in needed]
    others.sort(key=lambda name: -len(X[name].unique()))
    return [[*needed, *others[:N_TELLING_COLUMNS]], needed]


def _checksum(result: dict[str, Any]) -> str:
    """It survives a tool that sorts the keys, or writes 1.0 as 1."""
    checked = json.loads(json.dumps([result.get(key) for key in CHECKED_FIELDS]), parse_int=float)
    return sha256(json.dumps(checked, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Built:
    """The features of a result, ready to be computed on a table."""

    features: FeatureSet
    types: dict[str, ColumnType]
    fingerprints: list[Fingerprint]  # None are kept if no feature has learned from the rows.
    result: dict[str, Any]

    @classmethod
    def from_result(cls, result: dict[str, Any], path: Path, in_sample: bool) -> "Built":
        damaged = InputError(
            f"{path} was edited or damaged: its features are not as build wrote them. Restore the "
            "file, or build them again."
        )
        if result.get("checksum") != _checksum(result):
            raise damaged
        try:
            built = result["built"]
            prints = () if in_sample else built.get("training", {}).get("fingerprints", ())
            return cls(
                FeatureSet.from_data(built["formulas"]),
                {name: ColumnType(**each) for name, each in built["types"].items()},
                [Fingerprint(**each) for each in prints],
                result,
            )
        except (AttributeError, KeyError, TypeError):
            raise damaged from None

    def columns_for(self, sheet: Sheet, file: File) -> NewColumns:
        marks = {file.decimal or each.decimal for each in self.types.values()}
        pieces = map(_as_table, self._values(_TypedSheet(sheet, file, self.types)))
        return NewColumns(list(self.features.features), pieces, has_commas="comma" in marks)

    def _using(self, ops: tuple[str, ...]) -> list[str]:
        return [name for name, each in self.features.features.items() if each.uses(ops)]

    def _values(self, table: "_TypedSheet") -> Iterator[dict[str, Floats]]:
        """The features of some rows at a time, or of them all where a row depends on others."""
        is_training, has_training_rows = self._recognise(table)
        training = self.result["built"].get("training", {})
        encodings = self._using(("target_mean",))
        would_leak = has_training_rows and bool(encodings) and not is_training
        time = training.get("time", "")
        has_time = would_leak and bool(time) and table.has([time])  # It tells which rows they are.
        if would_leak and not has_time:
            raise InputError(
                f"The table holds training rows, and {listing(encodings)} would leak their target. "
                "Give the whole training table with its target, which gets out-of-fold values, or "
                "only new rows. If you will not train a model on these rows, add --in-sample."
            )
        names = list(dict.fromkeys([*self.features.needed, *([time] if has_time else [])]))
        has_warned = False
        is_whole = is_training or self.features.n_earlier_rows > 0
        for X, has_target in table.pieces(names, self._outcomes, is_whole=is_whole):
            values = self.features.compute(X)
            if is_training:
                # Only the lookups, since a lag also counts the rows that have no target.
                own = self._out_of_fold(table)
                for name in self._using(LOOKUPS):
                    values[name][has_target] = own[name]
            elif has_time:
                is_early = _numbers(X[time]) <= training["last_time"]
                for name in encodings:
                    values[name][is_early] = np.nan
                if is_early.any() and not has_warned:
                    has_warned = True
                    warn(
                        "training_rows",
                        f"The table holds training rows, whose target {listing(encodings)} would "
                        "leak. It is left empty up to the last training row's time, unless you "
                        "add --in-sample.",
                    )
            yield values

    @property
    def _outcomes(self) -> list[str]:
        target, event = self.result["target"], self.result["settings"].get("event")
        return [*(target if isinstance(target, list) else [target]), *([event] if event else [])]

    def _recognise(self, table: "_TypedSheet") -> tuple[bool, bool]:
        """As `Fingerprint.compare`."""
        if not self.fingerprints:
            return False, False
        *better, last = self.fingerprints
        for each in better:
            with suppress(InputError), collecting_warnings():  # No feature needs its other columns.
                return each.compare(table.pieces(each.columns, self._outcomes, is_shown=True))
        return last.compare(table.pieces(last.columns, self._outcomes, is_shown=True))

    def _out_of_fold(self, table: "_TypedSheet") -> dict[str, Floats]:
        """The features of the rows with a target, which are read and split as ``build`` did."""
        settings, header = self.result["settings"], Header(table.sheet.names)
        found = [name for name in self.result.get("found", {}).values() if isinstance(name, str)]
        if absent := [name for name in found if not header.has(name)]:
            raise InputError(
                f"These are the training rows, whose folds were made by {listing(absent)}. Give "
                "the table with all its columns."
            )

        def present(flag: str) -> list[str]:
            names = []
            for text in settings.get(flag) or ():
                with suppress(InputError):
                    names += header.many([text], flag)
            return names

        target, *more = [name for name in self._outcomes if name != settings.get("event")]
        named = {flag: settings.get(flag) for flag in ("event", "groups", "time", "weights")}
        named |= {flag: present(flag) for flag in ("ignore", "keep", "categorical", "include")}
        roles = Roles(target, more_targets=more, **named)
        flags = ("decimal", "date_order", "first_year")
        file = replace(table.file, **{f: getattr(table.file, f) or settings.get(f) for f in flags})
        with collecting_warnings():  # build has given them.
            reading = read_sheet(table.sheet, roles, file)
            data = Data.of(reading, self.result["task"], None, {}).with_groups_and_time()
            search = FeatureSearch(
                cv=settings.get("cv"),
                task=data.task,
                keep_identifiers=data.keep,
                include=data.columns(present("include"), "--include") or None,
                exclude=data.columns(present("exclude"), "--exclude") or None,
                random_state=self.result["seed"],
            )
            spelled = {header.one(name, "The result's"): name for name in self.features.needed}
            X = data.X.rename_columns([spelled.get(name, name) for name in data.X.column_names])
            by_row = {
                role: spelled.get(given, given) if isinstance(given, str) else given
                for role, given in data.split.items()
            }
            values = out_of_fold(search, self.features, X, data.y, **by_row)
        logger.info(
            "These are the %s that the features were built on, so they get out-of-fold values.",
            counted(len(X), "row"),
        )
        return values


@dataclass(frozen=True)
class _TypedSheet:
    """A table whose columns are read with the types that they had when the features were built."""

    sheet: Sheet
    file: File
    types: dict[str, ColumnType]

    def has(self, names: Sequence[str]) -> bool:
        return all(map(Header(self.sheet.names).has, names))

    def pieces(
        self, names: list[str], outcomes: list[str], is_whole: bool = False, is_shown: bool = False
    ) -> Iterator[tuple[pa.Table, Mask]]:
        """Those columns, and the mask of the rows that have a target."""
        sheet, header = self.sheet, Header(self.sheet.names)
        outcomes = outcomes if self.has(outcomes) else []
        places = {n: sheet.names.index(header.one(n, "The result's")) for n in (*names, *outcomes)}
        pieces = sheet.pieces(list(places.values()))
        if is_whole:
            check_cells(sheet.n_rows * len(places))
            pieces = iter([concatenated(list(pieces))])
        report = progress_of("looking for training rows")
        n_read = 0
        for columns, lines in pieces:
            if not len(lines):
                continue
            typed = {
                name: read_as(self._type_of(name), name, columns[places[name]], lines, sheet)[0]
                for name in names
            }
            has_target = np.full(len(lines), bool(outcomes))
            for name in outcomes:
                missing = sheet.missing if self._type_of(name).kind == "category" else MISSING
                has_target &= as_mask(tidied(as_text(columns[places[name]]), missing).is_valid())
            n_read += len(lines)
            if is_shown:
                report(n_read / max(1, sheet.n_rows))
            yield pa.table(typed), has_target

    def _type_of(self, name: str) -> ColumnType:
        """A flag overrules how the training table spelled its numbers and dates."""
        flags = {flag: getattr(self.file, flag) for flag in ColumnType._fields[1:]}
        return self.types[name]._replace(**{flag: it for flag, it in flags.items() if it})


def _numbers(cells: pa.ChunkedArray) -> Floats:
    return read_table(pa.table({"": cells})).column(0)


def _as_table(values: dict[str, Floats]) -> pa.Table:
    return pa.table({name: pa.array(each, from_pandas=True) for name, each in values.items()})
