"""``featwalk apply``: cut a table down to the columns that a result selects."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from featwalk._cli import flags
from featwalk._cli.file_flags import copies_a_table
from featwalk._cli.files.file import File
from featwalk._cli.files.roles import Header
from featwalk._cli.outputs import check_destinations, holds_data, read_result
from featwalk._cli.terminal import Terminal, exit_if_output_failed
from featwalk._utils.checks import InputError, counted, listing, suggestion
from featwalk._utils.files import write_atomically

if TYPE_CHECKING:
    from featwalk._cli.files.content import Content
    from featwalk._cli.files.writer import Cut

LAYOUT_FLAGS = ("no_header", "transpose", "libsvm")


@copies_a_table
def apply(
    result: Annotated[
        Path,
        Argument(metavar="RESULT", help="What select, rank or relevant saved with --out."),
    ],
    file: File,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the table here.", show_default="standard output"),
    ] = None,
    keep: Annotated[list[str] | None, flags.column("Copy this column too; repeatable.")] = None,
    force: Annotated[
        bool, Option("--force", help="Overwrite --out, or apply a result that found no signal.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Write a table with only the selected columns.

    The columns of the target, the groups and the time are copied too, if the table has them.
    """
    with Terminal(as_json) as terminal:
        _apply(terminal, result, file, keep or [], out, force)


def _apply(
    terminal: Terminal,
    result_path: Path,
    file: File,
    keep: Sequence[str],
    out: Path | None,
    force: bool,
) -> None:
    from featwalk._cli.files.writer import check_ending

    if terminal.is_for_scripts and not out:
        raise InputError("--json needs --out, since the table would go to standard output too.")
    check_destinations([file.path, result_path], out=out)
    check_ending(out)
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
        terminal.note(f"Warning: The verdict in {result_path} is to keep every column.")
    cut = _cut_in_either_layout(file, result, keep, out)
    if out:
        write_atomically(out, cut.content)
    else:
        sys.stdout.buffer.write(cut.content)
        exit_if_output_failed(is_all_wanted=True)
    terminal.note(f"Wrote {counted(cut.n_rows, 'row')} and {counted(len(cut.names), 'column')}.")
    terminal.for_scripts({"columns": cut.names, "n_rows": cut.n_rows, "out": str(out)})


def _verdict(result: dict[str, Any]) -> Any:
    """An assessment has the last word, since it tests on unseen rows. Else the search has it."""
    assessment = result.get("assessment")
    if isinstance(assessment, dict):
        return assessment.get("verdict")
    return result.get("stop_reason")


def _cut_in_either_layout(
    file: File, result: dict[str, Any], keep: Sequence[str], out: Path | None
) -> "Cut":
    """Unless a flag gives the layout, try that of the result's table, and then the usual one."""
    from featwalk._cli.files.content import Content

    cut = partial(_cut, content=Content(file.path), result=result, keep=keep, out=out)
    settings = _settings(result)
    layout: dict[str, Any] = {flag: True for flag in LAYOUT_FLAGS if settings.get(flag)}
    if not layout or any(getattr(file, flag) for flag in LAYOUT_FLAGS):
        return cut(file)
    try:
        return cut(replace(file, **layout))
    except InputError as error:
        try:
            return cut(file)
        except InputError:
            raise error from None


def _cut(
    file: File, content: "Content", result: dict[str, Any], keep: Sequence[str], out: Path | None
) -> "Cut":
    from featwalk._cli.files.formats import open_table
    from featwalk._cli.files.libsvm_file import GROUPS, LibsvmFile
    from featwalk._cli.files.writer import cut_libsvm, cut_sheet

    selected = result["selected"]
    opened = open_table(file, known_name=selected[0], content=content)
    if isinstance(opened, LibsvmFile):
        kept = [name for text in keep for name in text.split(",") if name != GROUPS]
        kept += [name for name in _row_labels(result) if name.isdecimal()]
        names = list(dict.fromkeys([*selected, *kept]))
        return cut_libsvm(opened, names, [*_outcomes(result), "target"][0], out)
    return cut_sheet(opened, file, partial(_places, result=result, keep=keep), out)


def _outcomes(result: dict[str, Any]) -> list[str]:
    """The result's target or targets, and its event."""
    target = result.get("target")
    names = [*(target if isinstance(target, list) else [target]), _settings(result).get("event")]
    return [name for name in names if isinstance(name, str)]


def _row_labels(result: dict[str, Any]) -> list[str]:
    """The columns of the groups and the time, without which the table cannot be split rightly."""
    found = result.get("found")
    roles = [_settings(result), found if isinstance(found, dict) else {}]
    names = [each.get(role) for each in roles for role in ("groups", "time")]
    return [name for name in names if isinstance(name, str)]


def _settings(result: dict[str, Any]) -> dict[str, Any]:
    settings = result.get("settings")
    return settings if isinstance(settings, dict) else {}


def _places(names: list[str], result: dict[str, Any], keep: Sequence[str]) -> list[int]:
    """Of the selected columns, any target, groups and time, and those that --keep asks for."""
    header = Header(names)
    selected = result["selected"]
    absent = [name for name in selected if not header.has(name)]
    if absent:
        hint = suggestion(absent[0], set(names) - set(selected))
        raise InputError(f"The table lacks {listing(absent)}, which the result selects.{hint}")
    needed = set(selected)
    needed.update(name for name in _outcomes(result) if header.has(name))
    wanted = {header.one(name, "The result's") for name in needed}
    if len(wanted) < len(needed):
        raise InputError("The result has names that differ only by case, and the table lacks one.")
    labels = [name for name in _row_labels(result) if header.has(name)]
    wanted.update(header.one(name, "The result's") for name in labels)
    header.refuse_repeats(sorted(wanted), "Give each column its own name.")
    wanted.update(header.many(keep, "--keep"))
    return [place for place, name in enumerate(names) if name in wanted]
