"""The files that a command writes: where they may go, the result file, and plots."""

import io
import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from hashlib import file_digest
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import featwalk
from featwalk._cli.files.file import STANDARD_INPUT, File
from featwalk._cli.inputs import Data, Source
from featwalk._cli.terminal import Terminal
from featwalk._utils.checks import InputError, check_option, counted
from featwalk._utils.files import PLOT_CREATOR, plain, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A result has the lowest format that can hold it, so that an older featwalk applies what it can.
RESULT_FORMAT = 1
BUILT_FORMAT = 2  # It has features to compute.
PLOT_FORMATS = (".png", ".svg", ".pdf")
PLOT_DPI = 150
SQL_HEADING = "-- Features built by featwalk"
# A command that repeats a run leaves these out.
_DEFAULTS = {"task": "auto", "objective": "forest", "search": "guided", "min_features": 1}

# What only featwalk's own files hold near one of their ends, and their name, by the flag that
# writes them. A table from ``apply`` has no such mark.
_OWN_FILES = {
    "out": (rb'\A\{\s*"format": \d+,\s*"featwalk": "', "result"),
    "report": (
        rb"(?s)\A<!doctype html>.*default-src 'none'.*<title>Which (columns|features) ",
        "report",
    ),
    "sql": (rb"\A" + SQL_HEADING.encode(), "query"),
    "plot": (rb"(?s)\A(\x89PNG|%PDF|<\?xml).*" + PLOT_CREATOR.encode(), "plot"),
}
_END_BYTES = 2**16


def claim_outputs(
    terminal: Terminal,
    inputs: Sequence[Path],
    force: bool,
    checkpoint: Path | None = None,
    **outputs: Path | None,
) -> None:
    """Check a command's outputs before its work starts, so that a mistake costs no file.

    Without ``force``, a flag replaces only what featwalk wrote for that same flag. The terminal
    is told of them all, so that after Ctrl-C it can say what was saved.
    """
    if plot := outputs.get("plot"):
        check_option("The ending of --plot", plot.suffix.lower(), PLOT_FORMATS)
    check_destinations(inputs, **outputs)
    for flag, out in outputs.items():
        mark, kind = _OWN_FILES[flag]
        if out and not force and holds_data(out) and not _is_own(out, mark):
            raise InputError(
                f"--{flag} {out} exists, and is not a featwalk {kind}. Choose another file, or add "
                "--force to replace it."
            )
    terminal.watch(*outputs.values(), checkpoint)


def holds_data(out: Path) -> bool:
    """Whether to write there would lose something. A pipe or an empty file has nothing to lose."""
    return out.is_file() and out.stat().st_size > 0


def is_result(path: Path) -> bool:
    """Whether it is a file that --out wrote. ``path`` may be any text, too long for a name."""
    return os.path.isfile(path) and _is_own(path, _OWN_FILES["out"][0])  # noqa: PTH113


def _is_own(path: Path, mark: bytes) -> bool:
    with suppress(OSError, ValueError), path.open("rb") as file:
        ends = file.read(_END_BYTES)
        file.seek(max(file.tell(), path.stat().st_size - _END_BYTES))  # A PDF's metadata is last.
        if re.search(mark, ends + file.read()):
            if ends.startswith(b"{"):
                json.loads(path.read_bytes())  # This fails for a log of several results.
            return True
    return False


def check_destinations(inputs: Sequence[Path], **outputs: Path | None) -> None:
    """Refuse an output that cannot be written or would replace an input, before the work starts.

    The first input is the table. The keywords are the flags.
    """
    given = {f"--{flag}": out for flag, out in outputs.items() if out}
    for flag, out in given.items():
        if not _is_writable(out):
            raise InputError(
                f"{flag} {out} must be a file in a folder that exists and is writable."
            )
        for path in inputs:
            if out.is_file() and _is_same_file(out, path):
                which = "the table" if path == inputs[0] else f"the input {path}"
                raise InputError(f"{flag} names {which} itself. Choose another file.")
    for one, other in combinations(given, 2):
        if given[one].resolve() == given[other].resolve():
            raise InputError(f"{one} and {other} name the same file.")


def check_folder(file: File, force: bool, out: Path) -> None:
    """Refuse a folder for ``apply`` unless all that it holds would be written anew."""
    final = out.resolve()
    if any(path.resolve().is_relative_to(final) for path in file.paths):
        raise InputError(f"--out {out} holds the table itself. Choose another folder.")
    if os.path.ismount(final) or final == Path.cwd() or not os.access(final.parent, os.W_OK):
        raise InputError(
            f"--out {out} must be a folder that can be created or replaced. Name a new one, in a "
            "folder that exists and is writable."
        )
    held = {p.relative_to(final) for p in final.rglob("*") if p.is_symlink() or not p.is_dir()}
    if others := sorted(held - set(map(file.name_of, file.paths))):
        raise InputError(
            f"--out {out} holds other files, such as {str(others[0])!r}, which even --force does "
            "not delete. Choose a new or an empty folder."
        )
    if held and not force:
        raise InputError(
            f"--out {out} exists. Choose another folder, or add --force to replace it."
        )


def _is_writable(out: Path) -> bool:
    if out.is_dir() or out.parent.is_file():
        return False
    if out.exists() and not os.access(out, os.W_OK):
        return False
    # A file is drafted in its folder first. A pipe or a device is written directly.
    return not is_replaceable(out) or os.access(out.resolve().parent, os.W_OK)


def is_replaceable(out: Path) -> bool:
    """Whether a second write takes the place of the first, which in a pipe it does not."""
    return out.is_file() or not out.exists()


def _is_same_file(out: Path, path: Path) -> bool:
    with suppress(OSError):
        read = os.fstat(sys.stdin.fileno()) if path == STANDARD_INPUT else path.stat()
        return os.path.samestat(out.stat(), read)
    return False


def make_result(
    selector: Any, data: Data, settings: dict[str, Any], **fields: Any
) -> dict[str, Any]:
    """The result file of a fitted selector. ``fields`` are the command's own."""
    summary = selector.data_summary_
    found = {role: summary[role] for role in ("groups", "time") if summary[role] is not None}
    if_any = {"left_out": summary["left_out"], "found": found}
    return {
        "format": RESULT_FORMAT,
        "featwalk": featwalk.__version__,
        "selected": data.names(selector.support_),
        "target": data.reading.target_name,
        "task": selector.task_,
        "n_rows": summary["n_rows"],
        **{key: summary[key] for key in ("n_table_rows", "samples") if summary.get(key)},
        "n_columns": len(selector.support_) - len(summary["left_out"]),
        **fields,
        "settings": settings | data.settings,
        "seed": selector.seed_,
        **{key: value for key, value in if_any.items() if value},
    }


def was_sampled(selector: Any) -> bool:
    summary = selector.data_summary_
    return bool(summary["n_rows"] < (summary.get("n_table_rows") or 0) and summary.get("samples"))


def print_rows_used(terminal: Terminal, selector: Any) -> None:
    """Of a table that was not read whole."""
    if was_sampled(selector):
        summary = selector.data_summary_
        samples = [
            f"{counted(each['n_rows'], 'row')} of {counted(each['n_columns'], 'column')}"
            for each in summary["samples"]
        ]
        terminal.say(
            f"Of the table's {summary['n_table_rows']:,} rows, this used {', then '.join(samples)}."
        )


def write_result(out: Path | None, result: dict[str, Any]) -> None:
    if out:
        text = json.dumps(plain(result), indent=2, ensure_ascii=False, allow_nan=False)
        write_atomically(out, f"{text}\n".encode())


def deliver_result(terminal: Terminal, out: Path | None, result: dict[str, Any]) -> None:
    """Write it for --out and print it for --json. A full disk does not cost the printed one."""
    try:
        write_result(out, result)
    finally:
        terminal.for_scripts(result)


def read_result(path: Path) -> dict[str, Any]:
    """Check only what ``apply`` needs, so that a result may be written by hand."""
    wanted = (
        "Give the file that select, build, rank or relevant wrote with --out, and then the table."
    )
    try:
        result = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} is not JSON. {wanted}") from None
    if not isinstance(result, dict) or "format" not in result:
        raise InputError(f"{path} is not a featwalk result. {wanted}")
    if result["format"] not in (RESULT_FORMAT, BUILT_FORMAT):
        raise InputError(
            f"{path} has format {result['format']!r}, and this featwalk reads formats "
            f"{RESULT_FORMAT} and {BUILT_FORMAT}. Upgrade featwalk."
        )
    if result["format"] == RESULT_FORMAT and "built" in result:
        raise InputError(f"{path} was edited: a result with built features has format 2.")
    names = result.get("selected")
    if names == [] and "fdr" in result:
        raise InputError(f"{path} has no discovery, so there is no column to keep.")
    if not (names and isinstance(names, list) and all(isinstance(each, str) for each in names)):
        raise InputError(f'{path} has no list of column names under "selected". {wanted}')
    return result


def command_to_repeat(command: str, source: Source, result: dict[str, Any], report: Path) -> str:
    """A shell command that gives the same result and report, when run in the table's folder."""
    name = "-" if source.file.path == STANDARD_INPUT else source.file.name
    if name.startswith("-") and name != "-":  # It would pass for a flag.
        name = f"./{name}"
    words = ["featwalk", command, name]
    settings = {"target": source.target, **result["settings"], "seed": result["seed"]}
    for setting, given in settings.items():
        flag = f"--{setting.replace('_', '-')}"
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value != _DEFAULTS.get(setting):
                words += [flag, str(value)]
    return shlex.join([*words, "--report", report.name])


def notes_for_report(source: Source, data: Data) -> list[str]:
    """How the table was read, and a checksum that ``sha256sum`` can confirm."""
    notes = list(data.reading.notes)
    if source.file.has_parts or data.reading.is_lazy:  # There would be too many, or take too long.
        return notes
    for path in filter(Path.is_file, source.file.paths):  # A pipe cannot be read again.
        with path.open("rb") as file:
            notes.append(f"SHA-256 of {path.name}: {file_digest(file, 'sha256').hexdigest()}")
    return notes


def write_plot(plot: Path, figure: "Figure") -> None:
    image = io.BytesIO()
    form = plot.suffix.lower().removeprefix(".")
    figure.savefig(image, format=form, dpi=PLOT_DPI, metadata={"Creator": PLOT_CREATOR})
    write_atomically(plot, image.getvalue())
