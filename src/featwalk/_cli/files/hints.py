"""Suggest the flag for a file's layout, when its header does not fit the command."""

from contextlib import suppress

from featwalk._cli.files.file import File
from featwalk._cli.files.header import (
    NO_HEADER_HINT,
    TRANSPOSE_HINT,
    is_number,
    looks_like_data,
)
from featwalk._cli.files.names import Header, folded
from featwalk._cli.files.sheet import Sheet
from featwalk._utils.checks import InputError, suggestion


def layout_hint(sheet: Sheet, header: Header, target: str, file: File) -> str:
    """The flag that may help, in case the header turns out not to fit the flags."""
    if file.no_header:
        return ""
    if header.has(target):
        is_first = folded(sheet.header[0]) == folded(target)
        is_a_row = is_first and not file.transpose and looks_like_data(sheet.header[1:])
        return TRANSPOSE_HINT if is_a_row else ""
    if file.transpose:
        return "If the target is in another file, name that with --target-file."
    if sheet.form.startswith("CSV in") and not (file.encoding or target.isascii()):
        return f"The file was read as {sheet.form}; --encoding sets another."
    if suggestion(target, header.names):
        return ""
    with suppress(InputError):
        first_cells = sheet.column(0).drop_null().to_pylist()
        if folded(target) in map(folded, first_cells):
            return f"A row starts with {target!r}. {TRANSPOSE_HINT}"
        if any(map(is_number, sheet.header)) or sheet.header[0].strip() in first_cells:
            return NO_HEADER_HINT
        are_names = len(set(first_cells)) > len(first_cells) / 2
        if are_names and not any(map(is_number, first_cells)):
            return f"{TRANSPOSE_HINT} If the target is in another file, add --target-file."
    return ""
