"""``featwalk apply``: cut a table down to a result's columns, and add its new features."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from featwalk._cli import flags
from featwalk._cli.file_flags import copies_a_table
from featwalk._cli.files.file import File
from featwalk._cli.files.roles import Header
from featwalk._cli.outputs import (
    BUILT_FORMAT,
    check_destinations,
    check_folder,
    holds_data,
    is_replaceable,
    read_result,
)
from featwalk._cli.terminal import Terminal, exit_if_output_failed
from featwalk._utils.checks import InputError, counted, listing, suggestion
from featwalk._utils.files import atomic_folder, atomic_path

if TYPE_CHECKING:
    from featwalk._cli.built import Built
    from featwalk._cli.files.content import Content
    from featwalk._cli.files.sheet import Sheet
    from featwalk._cli.files.writer import Cut, NewColumns

LAYOUT_FLAGS = ("no_header", "transpose", "libsvm")
MAX_HELD_BYTES = 2**26  # More output for a pipe waits in a temporary file, until it is complete.


@copies_a_table
def apply(
    result: Annotated[
        Path,
        Argument(metavar="RESULT", help="What select, build, rank or relevant saved with --out."),
    ],
    file: File,
    out: Annotated[
        Path | None,
        Option(metavar="FILE|FOLDER", help="Write the table here.", show_default="standard output"),
    ] = None,
    keep: Annotated[list[str] | None, flags.column("Copy this column too; repeatable.")] = None,
    force: Annotated[
        bool, Option("--force", help="Overwrite --out, or apply a result that found no signal.")
    ] = False,
    in_sample: Annotated[
        bool,
        Option(
            "--in-sample",
            help="Give training rows the target encodings of new rows, which leak their target.",
        ),
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Write a table with only the selected columns, and any features that were built.

    The columns of the target, the groups and the time are copied too, if the table has them. A
    folder is written as a folder, with the same files and partitions.
    """
    with Terminal(as_json) as terminal:
        _apply(terminal, result, file, keep or [], out, force, in_sample)


def _apply(
    terminal: Terminal,
    result_path: Path,
    file: File,
    keep: Sequence[str],
    out: Path | None,
    force: bool,
    in_sample: bool,
) -> None:
    from featwalk._cli.files.writer import check_ending, names_a_file

    if terminal.is_for_scripts and not out:
        raise InputError("--json needs --out, since the table would go to standard output too.")
    check_ending(out)
    folder = out if out and file.has_parts and not names_a_file(out) else None
    if not folder:
        check_destinations([*file.paths, result_path], out=out)
    if out and file.would_read(out, is_folder=bool(folder)):
        raise InputError(f"--out {out} would become a part of the table. Choose another place.")
    if out and holds_data(out) and not force:
        raise InputError(f"--out {out} exists. Choose another file, or add --force to replace it.")
    terminal.watch(out)
    result = read_result(result_path)
    if _verdict(result) == "no_signal":
        finding = f"{result_path} found no signal: its columns predict no better than a constant."
        if not force:
            raise InputError(f"{finding} Add --force to cut the table down to them all the same.")
        terminal.note(f"Warning: {finding}")
    elif _verdict(result) == "keep_everything":
        advice = "use the raw columns" if "built" in result else "keep every column"
        terminal.note(f"Warning: The verdict in {result_path} is to {advice}.")
    built = None
    if result["format"] == BUILT_FORMAT:
        from featwalk._cli.built import Built

        built = Built.from_result(result, result_path, in_sample)
    if file.has_parts and (note := file.note_of_others):
        terminal.note(note)
    job = _Job(result, keep, built)
    if folder:
        with terminal.progress("Applying"):
            cut = job.cut_folder(file, folder, force)
    else:
        with _draft_of(out) as stream, terminal.progress("Applying"):
            cut = job.cut_in_either_layout(file, out, stream)
    terminal.note(f"Wrote {counted(cut.n_rows, 'row')} and {counted(len(cut.names), 'column')}.")
    terminal.for_scripts({"columns": cut.names, "n_rows": cut.n_rows, "out": str(out)})


def _verdict(result: dict[str, Any]) -> Any:
    """An assessment has the last word, since it tests on unseen rows. Else the search has it."""
    assessment = result.get("assessment")
    if isinstance(assessment, dict):
        return assessment.get("verdict")
    return result.get("stop_reason")


@contextmanager
def _draft_of(out: Path | None) -> Iterator[IO[bytes]]:
    """A stream whose bytes reach ``out``, or standard output, only if all goes well."""
    if out and is_replaceable(out):
        with atomic_path(out) as path, path.open("wb") as draft:
            yield draft
        return
    try:
        with SpooledTemporaryFile(MAX_HELD_BYTES) as held:
            yield held
            held.seek(0)
            with out.open("wb") if out else nullcontext(sys.stdout.buffer) as pipe:
                shutil.copyfileobj(held, pipe)
    except OSError as error:
        raise InputError(f"Cannot write {out or 'the table'}: {error.strerror}.") from None
    exit_if_output_failed(is_all_wanted=out is None)


@dataclass(frozen=True)
class _Job:
    """What to do with each table."""

    result: dict[str, Any]
    keep: Sequence[str]
    built: "Built | None"  # The new features, if the result has any.

    @property
    def columns(self) -> list[str]:
        """The table's own columns that the result selects."""
        return self.built.features.columns if self.built else list(self.result["selected"])

    @property
    def needed(self) -> list[str]:
        return self.built.features.needed if self.built else self.columns

    def cut_in_either_layout(self, file: File, out: Path | None, stream: IO[bytes]) -> "Cut":
        """Unless a flag gives the layout, try that of the result's table, and then the usual."""
        from featwalk._cli.files.content import Content

        content = None if file.has_parts else Content(file.path)
        settings = _settings(self.result)
        layout: dict[str, Any] = {flag: True for flag in LAYOUT_FLAGS if settings.get(flag)}
        if not layout or any(getattr(file, flag) for flag in LAYOUT_FLAGS):
            return self._cut(file, content, out, stream)
        try:
            return self._cut(replace(file, **layout), content, out, stream)
        except InputError as error:
            stream.seek(0)
            stream.truncate()
            try:
                return self._cut(file, content, out, stream)
            except InputError:
                raise error from None

    def _cut(
        self, file: File, content: "Content | None", out: Path | None, stream: IO[bytes]
    ) -> "Cut":
        from featwalk._cli.files.folder import Folder
        from featwalk._cli.files.formats import open_table
        from featwalk._cli.files.libsvm_file import GROUPS, LibsvmFile
        from featwalk._cli.files.sheet import transposed
        from featwalk._cli.files.writer import cut_libsvm, cut_sheet

        known_name = self.needed[0]
        sheet = (
            Folder.open(file, known_name).sheet
            if file.has_parts
            else open_table(file, known_name, content, may_stream=not file.transpose)
        )
        if isinstance(sheet, LibsvmFile):
            if self.built:
                raise InputError("New features cannot be added to a libsvm file. Give it as CSV.")
            kept = [name for text in self.keep for name in text.split(",") if name != GROUPS]
            kept += [name for name in _row_labels(self.result) if name.isdecimal()]
            names = list(dict.fromkeys([*self.columns, *kept]))
            return cut_libsvm(sheet, names, [*_outcomes(self.result), "target"][0], out, stream)
        if file.transpose and self.built:  # Written with a row for each sample.
            sheet, file = transposed(sheet), replace(file, transpose=False)
        places = self._places((transposed(sheet) if file.transpose else sheet).names)
        return cut_sheet(sheet, file, places, self._new(sheet, file), out, stream, _counter(sheet))

    def cut_folder(self, file: File, out: Path, force: bool) -> "Cut":
        """Each file to one with the same path, which keeps the partitions."""
        from featwalk._cli.files.folder import Folder, naming
        from featwalk._cli.files.writer import Cut, cut_sheet

        may_replace = partial(check_folder, file, force)
        may_replace(out)
        file = replace(file, no_header=file.no_header or self._had_no_header(file))
        folder = Folder.open(file, self.needed[0])
        names = [folder.sheet.names[place] for place in self._places(folder.sheet.names)]
        folder.schema_of(names)
        new, count = self._new(folder.sheet, file), _counter(folder.sheet)
        n_rows = 0
        with atomic_folder(out, may_replace) as draft:
            for part in folder.parts:
                places = list(part.places_of(names).values())
                if not places and not new.names:
                    raise InputError("Only partitions are selected. Add a column with --keep.")
                path = draft / part.name
                path.parent.mkdir(parents=True, exist_ok=True)
                with naming(part.name), path.open("xb") as stream:
                    n_rows += cut_sheet(part.sheet, file, places, new, path, stream, count).n_rows
        return Cut([*names, *new.names], n_rows)

    def _had_no_header(self, file: File) -> bool:
        """Whether the result's table had none, and this folder's first file lacks its names."""
        from featwalk._cli.files.formats import open_table

        if not _settings(self.result).get("no_header") or not file.paths:
            return False
        first = open_table(replace(file, path=file.paths[0]), self.needed[0], may_stream=True)
        return self.needed[0] not in first.names

    def _new(self, sheet: "Sheet", file: File) -> "NewColumns":
        from featwalk._cli.files.writer import NewColumns

        return self.built.columns_for(sheet, file) if self.built else NewColumns()

    def _places(self, names: list[str]) -> list[int]:
        """Of the selected columns, any target, groups and time, and those that --keep asks for."""
        header = Header(names)
        if absent := [name for name in self.needed if not header.has(name)]:
            hint = suggestion(absent[0], set(names) - set(self.needed))
            verb = "needs" if self.built else "selects"
            raise InputError(f"The table lacks {listing(absent)}, which the result {verb}.{hint}")
        read = {*self.needed, *(name for name in _outcomes(self.result) if header.has(name))}
        spelled = {name: header.one(name, "The result's") for name in read}
        if len(set(spelled.values())) < len(read):
            raise InputError(
                "The result has names that differ only by case, and the table lacks one."
            )
        wanted = {spelled[name] for name in read - set(self.needed) | set(self.columns)}
        labels = [name for name in _row_labels(self.result) if header.has(name)]
        wanted.update(header.one(name, "The result's") for name in labels)
        header.refuse_repeats(
            sorted({*wanted, *spelled.values()}), "Give each column its own name."
        )
        wanted.update(header.many(self.keep, "--keep"))
        if self.built and (clashes := wanted & set(self.built.features.features)):
            raise InputError(f"--keep names {listing(clashes)}, which the result computes anew.")
        return [place for place, name in enumerate(names) if name in wanted]


def _counter(sheet: "Sheet") -> Callable[[int], None]:
    """A function that is told of the rows written, and shows the progress."""
    from featwalk._cli.files.content import progress_of

    report = progress_of("writing")
    n_done = 0

    def count(n_rows: int) -> None:
        nonlocal n_done
        n_done += n_rows
        report(n_done / max(1, sheet.n_rows))

    return count


def _outcomes(result: dict[str, Any]) -> list[str]:
    """The result's target or targets, and its event."""
    target = result.get("target")
    names = [*(target if isinstance(target, list) else [target]), _settings(result).get("event")]
    return [name for name in names if isinstance(name, str)]


def _row_labels(result: dict[str, Any]) -> list[str]:
    """The columns of the groups, the time and the weights, which a model's training needs."""
    found = result.get("found")
    roles = [_settings(result), found if isinstance(found, dict) else {}]
    names = [each.get(role) for each in roles for role in ("groups", "time", "weights")]
    return [name for name in names if isinstance(name, str)]


def _settings(result: dict[str, Any]) -> dict[str, Any]:
    settings = result.get("settings")
    return settings if isinstance(settings, dict) else {}
