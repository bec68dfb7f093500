"""What the benchmarks share: flags, tables, and results that survive an interruption."""

import argparse
import hashlib
import json
from pathlib import Path

import pandas as pd

import featwalk

HERE = Path(__file__).resolve().parent


def flag_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        default=HERE.parents[1] / "shared" / "data",
        help="a folder of NAME.csv.gz files, each with a column called target",
    )
    parser.add_argument("--results", type=Path, default=HERE / "results")
    return parser


def parse_flags(parts):
    parser = flag_parser("Measure the figures in docs/benchmarks.md.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    parser.add_argument("--tables", nargs="+", help="other tables than each part's own")
    flags = parser.parse_args()
    if unknown := set(flags.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    return flags


def table_path(flags, name):
    return flags.data / f"{name}.csv.gz"


def load_table(flags, name):
    table = pd.read_csv(table_path(flags, name), keep_default_na=False, na_values=[""])
    return table.drop(columns="target"), table["target"].to_numpy()


def as_numbers(X):
    """For scikit-learn's forests: categories by number, and missing cells left missing."""
    text = X.select_dtypes(exclude="number")
    codes = {name: X[name].astype("category").cat.codes for name in text}
    return X.assign(**codes).to_numpy(float)


def remembered(flags, measure, *arguments):
    """Run ``measure`` unless this very code has already done so on this folder."""
    digest = hashlib.sha256(str(flags.data.resolve()).encode())
    for folder in (Path(featwalk.__file__).parent, HERE):
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    name = "-".join([measure.__name__, *map(str, arguments)])
    file = flags.results / digest.hexdigest()[:12] / f"{name}.json"
    if not file.exists():
        store(file, measure(flags, *arguments))
    return json.loads(file.read_text())


def store(file, measured):
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".draft")
    draft.write_text(json.dumps(measured))
    draft.replace(file)


def format_row(*cells, header=False):
    rule = "\n| --- |" + " ---: |" * (len(cells) - 1) if header else ""
    return f"| {' | '.join(map(str, cells))} |{rule}"


def print_row(*cells, header=False):
    print(format_row(*cells, header=header), flush=True)
