"""``featwalk demo``: run ``featwalk select`` on a simulated table whose truth is known."""

import json
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import typer

from featwalk._cli.terminal import Terminal

N_ROWS = 2000
N_NOISE = 50
CAUSES = ("contract", "months_as_customer", "monthly_fee", "support_calls", "satisfaction")
COMMAND = (
    "select customers.csv --target churned --model linear --seed 0 "
    "--out result.json --report report.html"
)


def demo(context: typer.Context) -> None:
    """Try featwalk on a simulated table of customers.

    It runs select, and leaves the table, the result and the report in a new temporary folder.
    """
    with Terminal() as terminal:
        import pyarrow as pa
        from pyarrow import csv

        folder = Path(tempfile.mkdtemp(prefix="featwalk-demo-")).resolve()
        csv.write_csv(pa.table(_customers()), folder / "customers.csv")
        terminal.say(
            f"Which columns predict who cancels a subscription? These {N_ROWS:,} customers are "
            "simulated, so we know."
        )
        terminal.say(
            "The table has text, missing values, an identifier, redundant columns and noise."
        )
        terminal.say_lines(f"\n$ featwalk {COMMAND}")
        with chdir(folder):
            context.find_root().command.main(COMMAND.split(), standalone_mode=False)

        kept = set(json.loads((folder / "result.json").read_text("utf-8"))["selected"])
        terminal.say_lines(f"\nThe simulation made churn depend on {', '.join(CAUSES)}.")
        terminal.say(
            f"featwalk kept {len(kept.intersection(CAUSES))} of these {len(CAUSES)}, and "
            f"{len(kept.difference(CAUSES)) or 'none'} of the other columns."
        )
        terminal.say(f"Open the report: {(folder / 'report.html').as_uri()}")


def _customers() -> dict[str, Any]:
    import numpy as np

    rng = np.random.default_rng(0)
    contract = rng.choice(["monthly", "one year", "two years"], N_ROWS, p=[0.5, 0.3, 0.2])
    months = rng.integers(1, 73, N_ROWS)
    fee = rng.uniform(20, 120, N_ROWS).round(2)
    calls = rng.poisson(1.5, N_ROWS)
    satisfaction = rng.integers(1, 11, N_ROWS)
    log_odds = (
        2.0 * (contract == "monthly")
        - 0.04 * months
        + 0.03 * fee
        + 0.7 * calls
        - 0.35 * satisfaction
        - 1.8
    )
    return {
        "customer_id": [f"C{number:05}" for number in range(N_ROWS)],
        "region": rng.choice(["north", "east", "south", "west"], N_ROWS),
        "age": rng.integers(18, 85, N_ROWS),
        "contract": contract,
        "months_as_customer": months,
        "monthly_fee": fee,
        "data_used_gb": (fee * rng.lognormal(0, 0.4, N_ROWS)).round(1),
        "support_calls": calls,
        "support_minutes": rng.gamma(calls, 6).round(),
        "satisfaction": np.ma.masked_where(rng.random(N_ROWS) < 0.15, satisfaction),
        **{f"usage_{n + 1}": rng.gamma(9, 1, N_ROWS).round(1) for n in range(N_NOISE)},
        "churned": np.where(rng.logistic(size=N_ROWS) < log_odds, "yes", "no"),
    }
