import json
import shlex

import numpy as np
import pandas as pd
import pytest
from command_line import featwalk

from featwalk._cli.files.file import File
from featwalk._cli.inputs import Source
from featwalk._cli.outputs import command_to_repeat

COMMAND = "select loans.csv --target loss --model linear --no-assess --seed 0 --jobs 1"


@pytest.fixture(autouse=True)
def loans(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    income, score, debt, *noise = rng.normal(size=(6, 600))
    month = np.arange(600) // 200
    table = pd.DataFrame({"month": month, "salary": income + noise[0] / 2, "income": income})
    table = table.assign(score=score, debt=debt, rate=noise[1] + 2 * month)
    table["loss"] = income + score + debt + noise[2]
    monkeypatch.chdir(tmp_path)
    table.to_csv("loans.csv", index=False)
    return table


def test_the_limits_are_printed_saved_and_repeated(loans, tmp_path):
    limits = "--time month --max-correlation 0.7 --max-vif 5 --max-drift 0.25"
    prices = "--source bureau=score,DEBT --cost bureau,salary=4 --max-cost 9"
    stdout = featwalk(*f"{COMMAND} {limits} {prices} --out a.json".split()).stdout
    assert "Total cost: 5. Sources paid for: bureau.\n" in stdout
    assert f"salary: correlated {loans['salary'].corr(loans['income']):.2f} with income" in stdout
    assert "rate: drifts with a PSI of" in stdout

    result = json.loads((tmp_path / "a.json").read_text())
    assert result["selected"] == list(result["limits"]["vif"]) == ["income", "score", "debt"]
    source = Source(File(tmp_path / "loans.csv"), ["loss"])
    command = command_to_repeat("select", source, result, tmp_path / "a.html")
    words = shlex.split(command.removesuffix(" --report a.html"))[1:]
    again = json.loads(featwalk(*words, "--no-assess", "--json", "--jobs", 1).stdout)
    assert again["limits"] == result["limits"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--source score,debt", "must be NAME=COLUMN"),
        ("--source bureau=scoer", "--source"),
        ("--max-drift 0.2 --ignore month", "max_drift needs time (--time)"),
    ],
)
def test_a_mistake_is_named(flags, message):
    result = featwalk(*f"{COMMAND} {flags}".split())
    assert result.exit_code == 2
    assert message in result.stderr
