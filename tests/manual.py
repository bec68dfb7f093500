"""Run the manual's examples. As a script (``make outputs``), write what they print into the pages.

A page shows what a Python block prints in a ``text`` block that follows it, after the line
``<!-- output -->``. The script also retakes the README's picture of the report, with Chromium.
"""

import io
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MARKER = "<!-- output -->"
EXAMPLE = re.compile(rf"(```python\n(.*?)```\n)(\n{MARKER}\n```text\n.*?```\n)?", re.DOTALL)
WIDTH = 88  # What the site shows without scrolling.


def with_outputs(text):
    """Run a page's examples in order, as a reader would, and return it with their outputs."""
    names = {"__name__": "__main__"}

    def run(example):
        block, code, shown = example.groups()
        with redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        lines = "\n".join(textwrap.fill(line, WIDTH) for line in printed.getvalue().splitlines())
        return f"{block}\n{MARKER}\n```text\n{lines}\n```\n" if shown else block

    examples = EXAMPLE.findall(text)
    assert len(examples) == text.count("```python"), "A block is not closed."
    assert sum(bool(shown) for *_, shown in examples) == text.count(MARKER), "A marker is astray."
    return EXAMPLE.sub(run, text)


def photograph_the_demo():
    from playwright.sync_api import sync_playwright

    printed = subprocess.check_output([sys.executable, "-m", "featwalk", "demo"], text=True)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 885})
        page.goto(printed.split()[-1])
        page.screenshot(path=ROOT / "docs" / "figures" / "report.png")


if __name__ == "__main__":
    for page in PAGES:
        if MARKER in (text := page.read_text("utf-8")):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                page.write_text(with_outputs(text), "utf-8")
    photograph_the_demo()
