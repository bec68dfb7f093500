"""RelevanceSelector, against planted truths."""

import json

import numpy as np
import pandas as pd
import pytest
from command_line import featwalk
from relevance import awkward
from scipy.stats import false_discovery_control, kstest
from tables import kept

from featwalk import InputError, RelevanceSelector, assess
from featwalk.relevance._decoys import DecoyForests
from featwalk.relevance._p_values import against_null


def found(X, y, fdr=0.02, **options):
    return kept(RelevanceSelector(fdr=fdr, random_state=0).fit(X, y, **options))


def normal(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


@pytest.mark.parametrize(
    ("effect", "columns"),
    [
        (lambda X: X[:, 3], [3]),
        (lambda X: np.abs(X[:, 3]) > 0.7, [3]),
        (lambda X: np.sin(3 * X[:, 3]), [3]),
        (lambda X: X[:, 3] * X[:, 90] > 0, [3, 90]),
        (lambda X: np.digitize(X[:, 3], [-1, 0, 1]) % 3, [3]),
    ],
    ids=["line", "curve", "wave", "xor", "three classes"],
)
def test_it_finds_one_effect_of_each_kind(effect, columns):
    X = normal(300, 200)
    assert found(X, effect(X)) == columns


def test_the_forest_finds_three_columns_that_act_only_together():
    X = normal(1500, 10)
    assert found(X, X[:, 0] * X[:, 1] * X[:, 2] > 0) == [0, 1, 2]


def test_a_weak_effect_shows_beside_a_strong_one_and_a_twin_is_kept():
    X = normal(200, 101)
    X[:, 2] = X[:, 0] + 0.1 * X[:, 2]
    y = 10 * X[:, 0] + X[:, 1] + X[:, 100]
    assert abs(np.corrcoef(X[:, 1], y)[0, 1]) < 0.2
    assert found(X[:, :100], y) == [0, 1, 2]


def test_the_p_values_of_noise_are_no_smaller_than_uniform_and_give_the_q_values():
    X = normal(100, 1001)
    selector = RelevanceSelector(random_state=0).fit(X[:, 1:], X[:, 0])
    assert kstest(selector.p_values_, "uniform", alternative="greater").pvalue > 0.01
    assert selector.p_values_.min() < 0.02
    np.testing.assert_allclose(selector.q_values_, false_discovery_control(selector.p_values_))


def test_a_p_value_by_hand():
    null = np.arange(99.0)
    p_values = against_null(np.array([-1, 89, 98, 98 + 14.5]), null, min_scale=1)
    np.testing.assert_allclose(p_values, [1, 0.11, 0.02, 0.01 / np.e])


@pytest.mark.filterwarnings("ignore:.*rare classes")
@pytest.mark.parametrize("case", awkward.CASES, ids=lambda case: case.__name__)
def test_awkward_tables_give_the_true_columns_and_few_false_ones(case):
    supports = []
    for seed in range(3):
        arguments, adjust_for = case(np.random.default_rng(seed))
        selector = RelevanceSelector(fdr=0.05, adjust_for=adjust_for, random_state=seed)
        supports.append(selector.fit(**arguments).support_)
    n_true, n_false = map(np.sum, np.hsplit(np.array(supports), [awkward.N_RELEVANT]))
    assert n_true >= 3
    assert n_false <= 2


def test_without_their_groups_or_their_adjustment_those_tables_mislead():
    for case in (awkward.repeated_rows, awkward.batches):
        arguments, _ = case(np.random.default_rng(0))
        rows = np.random.default_rng(0).permutation(awkward.N_ROWS)
        assert len(found(pd.DataFrame(arguments["X"]).iloc[rows], arguments["y"][rows])) > 15


def test_a_function_of_the_adjusting_column_is_no_discovery():
    X = normal(300, 6)
    X[:, 1] = np.exp(X[:, 0])
    X[:, 2] = 2 * X[:, 0]
    y = np.exp(X[:, 0]) + X[:, 3] + X[:, 5]
    selector = RelevanceSelector(adjust_for=[0], random_state=0).fit(X[:, :5], y)
    assert kept(selector) == [3]
    assert selector.q_values_[0] == 1


def test_copied_rows_are_no_fresh_evidence():
    X = np.tile(normal(40, 51), (8, 1))
    with pytest.warns(UserWarning, match="count as one row"):
        assert found(X[:, 1:], X[:, 0], fdr=0.1) == []


def test_it_says_when_the_rows_are_too_few():
    X = normal(10, 200)
    y = X[:, 0] > np.median(X[:, 0])
    X[:, 0] = y
    with pytest.warns(UserWarning, match="With 10 rows, the rows are too few"):
        selector = RelevanceSelector(random_state=0).fit(X, y)
    assert selector.p_values_.min() == pytest.approx(2 / 252)  # 10 choose 5.
    assert kept(selector) == []


def test_the_result_is_the_same_for_any_n_jobs_and_after_a_stop(tmp_path, monkeypatch, capsys):
    X = pd.DataFrame(normal(150, 20)).assign(kind=list("abc") * 50).rename(columns=str)
    y = X["0"] * X["1"]
    whole = RelevanceSelector(random_state=3, verbose=1).fit(X, y)
    assert "100% decoys" in capsys.readouterr().err
    run = DecoyForests.run
    started = []

    def run_or_stop(self, number):
        started.append(number)
        if started == [0, 1, 2]:
            raise KeyboardInterrupt
        return run(self, number)

    monkeypatch.setattr(DecoyForests, "run", run_or_stop)
    selector = RelevanceSelector(random_state=3, checkpoint=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        selector.fit(X, y)
    selector.set_params(n_jobs=2, fdr=0.2).fit(X, y)
    assert sorted(started[3:]) == [2, 3]
    np.testing.assert_array_equal(selector.p_values_, whole.p_values_)
    np.testing.assert_array_equal(
        RelevanceSelector(random_state=3, n_jobs=2).fit(X, y).p_values_, whole.p_values_
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fdr": 10}, "fdr must be a share"),
        ({"fdr": 0}, "fdr must be a share"),
        ({"adjust_for": ["agee"]}, "adjust_for names 'agee'.*'age'"),
        ({"adjust_for": ["name"]}, "leaves nothing of the 40 rows"),
        ({"adjust_for": ["sick"]}, "explains all of the target"),
    ],
)
def test_refusals(options, message):
    X = pd.DataFrame(
        {"age": normal(40, 1)[:, 0], "name": map("p{}".format, range(40)), "sick": [0, 1] * 20}
    )
    with pytest.raises(InputError, match=message):
        RelevanceSelector(**options).fit(X, X["sick"])


@pytest.mark.parametrize(("signal", "verdicts"), [(3, ("better", "as_good")), (0, ("no_signal",))])
def test_it_can_be_assessed_even_if_it_finds_nothing(signal, verdicts):
    X = normal(120, 9)
    y = signal * X[:, 0] + X[:, 8]
    assessment = assess(RelevanceSelector(fdr=0.01), X[:, :8], y, cv=3, random_state=0)
    assert assessment.verdict in verdicts
    assert assessment.selected == (["x0"] if signal else [])
    assert assessment.summary in assessment.to_html().replace("&#39;", "'")


def test_the_command(tmp_path):
    X = normal(300, 12)
    X[:, 7] = X[:, 0] + 0.5 * X[:, 7]
    table = pd.DataFrame(X[:, :11]).add_prefix("g").rename(columns={"g7": "<i>twin"})
    table["batch"] = np.where(X[:, 5] > 0, "late", "early")
    table["y"] = 2 * X[:, 0] + X[:, 1] + 3 * (X[:, 5] > 0) + X[:, 11]
    path, out, report = (tmp_path / name for name in ("t.csv", "r.json", "r.html"))
    table.to_csv(path, index=False)
    flags = ["--target", "y", "--fdr", 0.02, "--adjust-for", "Batch", "--seed", 0]
    ran = featwalk("relevant", path, *flags, "--out", out, "--report", report)
    assert "3 discoveries among 11 columns at a false discovery rate of 0.02" in ran.stdout
    columns = json.loads(out.read_text())["columns"]
    clusters = {each["column"]: each["cluster"] for each in columns[:4]}
    assert clusters["g0"] == clusters["<i>twin"] != clusters["g1"]
    assert "<td>&lt;i&gt;twin</td>" in report.read_text()
    assert featwalk("apply", out, path).stdout.splitlines()[0] == "g0,g1,<i>twin,y"

    ran = featwalk(
        "relevant", path, "--target", "g3", "--fdr", 0.001, "--out", out, "--report", report
    )
    assert "No discovery" in ran.stdout
    assert "has no discovery" in featwalk("apply", out, path).stderr
