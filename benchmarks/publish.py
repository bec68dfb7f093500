"""Write the stored benchmark results into the manual: ``python benchmarks/publish.py``.

A benchmark ends by calling ``store_table``, which writes ``results/NAME.json``. A page shows that
table, and how it was measured, between ``<!-- table: NAME -->`` and ``<!-- end table -->``.
"""

import json
import os
import platform
import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MARKED_TABLE = re.compile(r"<!-- table: (\S+) -->(?:(?!<!--).)*<!-- end table -->", re.DOTALL)


def store_table(flags, name, header, rows, *, is_complete=True):
    """Print a table, and store it with the code, the command and the machine that measured it.

    A cell is a whole number, or text with the digits that the manual should show. A run of only
    part of the benchmark passes ``is_complete=False``, so that it replaces no published table.
    """
    rows = [[str(cell) for cell in row] for row in rows]
    print(as_markdown(header, rows), end="\n\n", flush=True)
    if is_complete:
        write_result(flags.results / f"{name}.json", _provenance(), header, rows)


def _provenance():
    describe = ["git", "describe", "--always", "--dirty"]
    # Folders differ from one machine to the next, and do not change the figures.
    arguments = re.sub(r" --(data|results)[ =]('.*?'|\S+)", "", shlex.join(sys.orig_argv[1:]))
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "version": version("featwalk"),
        "commit": subprocess.check_output(describe, cwd=ROOT, text=True).strip(),
        "command": f"python {arguments}".replace(f"{RESULTS.parent}/", ""),
        "machine": f"{os.cpu_count()} cores, {processor[1] if processor else platform.machine()}",
    }


def write_result(file, provenance, header, rows):
    """Write JSON with a line for each row, so that a diff shows which figures moved."""

    def dump(value):
        return json.dumps(value, ensure_ascii=False)

    fields = [f"  {dump(key)}: {dump(value)},\n" for key, value in provenance.items()]
    lines = ",\n".join(f"    {dump(row)}" for row in rows)
    text = f'{{\n{"".join(fields)}  "header": {dump(header)},\n  "rows": [\n{lines}\n  ]\n}}\n'
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")


def as_markdown(header, rows):
    """A Markdown table in which the columns of numbers are aligned to the right."""
    is_text = [
        any(re.match(r"\**[^\d*+-]", cell) for cell in cells)
        for _, *cells in zip(header, *rows, strict=True)
    ]
    rule = ["---" if each else "---:" for each in [True, *is_text[1:]]]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def with_stored_tables(text, results=RESULTS):
    """Return a page's text with each marked table written anew from its file."""

    def table(marker):
        stored = json.loads((results / f"{marker[1]}.json").read_text("utf-8"))
        caption = "<sub>Measured on featwalk {version} by `{command}` ({machine}).</sub>"
        body = as_markdown(stored["header"], stored["rows"]), caption.format_map(stored)
        return "\n\n".join([f"<!-- table: {marker[1]} -->", *body, "<!-- end table -->"])

    return MARKED_TABLE.sub(table, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_stored_tables(page.read_text("utf-8")), "utf-8")
