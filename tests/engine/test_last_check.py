"""No run ends behind all the columns, a single column or a constant, whatever its search."""

import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor
from tables import kept, planted

from featwalk import SubsetSelector
from featwalk.extend import Choice
from featwalk.objectives import Forest

X, y = planted(300, 8, 3, classes=False)


@dataclass
class Stubborn:
    """Chooses these columns, whatever they score."""

    columns: tuple

    def propose(self, problem, rng):
        yield []
        return Choice(np.isin(np.arange(len(problem.candidates)), self.columns))


def fitted(columns, objective="linear", X=X, y=y, **settings):
    """The selector, and the codes of its warnings."""
    selector = SubsetSelector(objective, search=Stubborn(columns), random_state=0, **settings)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        selector.fit(X, y)
    return selector, [each.message.code for each in caught if hasattr(each.message, "code")]


@pytest.mark.parametrize("objective", [Forest(40), "linear", LinearRegression()], ids=repr)
def test_an_answer_behind_all_columns_gets_back_those_that_it_lacks(objective):
    selector, codes = fitted((0,), objective)
    assert (kept(selector), codes) == ([0, 1, 2], ["selection_replaced"])
    assert selector.score_ > -0.2 * y.var()


def test_a_good_answer_stands():
    selector, codes = fitted((0, 1, 2, 5))
    assert (kept(selector), codes, selector.stop_reason_) == ([0, 1, 2, 5], [], "finished")


@pytest.mark.parametrize(
    "setting", [{"size_penalty": 1}, {"max_features": 1}, {"max_evals": 1}], ids=str
)
def test_the_users_penalty_and_budgets_win(setting):
    strongest = np.abs(X.T @ y).argmax()
    selector, codes = fitted((strongest,), **setting)
    assert (kept(selector), codes) == ([strongest], [])


def test_it_keeps_to_the_constraints():
    selector, _ = fitted((6, 7), include=[7], exclude=[0], max_features=3)
    assert kept(selector) == [1, 2, 7]


def test_a_column_with_one_ruinous_cell_is_dropped():
    spoiled = X.copy()
    spoiled[7, 0] = -999.5
    selector, codes = fitted((0, 1, 2), LinearRegression(), spoiled)
    assert kept(selector) == [1, 2]
    assert "selection_replaced" in codes


def test_where_nothing_beats_a_constant_there_is_no_signal():
    noise = np.random.default_rng(1).normal(size=300)
    selector, codes = fitted((0, 1), DecisionTreeRegressor(), y=noise)
    assert selector.stop_reason_ == "no_signal"
    assert "behind_constant" in codes


def test_a_model_that_overfits_a_real_signal_keeps_its_columns():
    noisy = y + 2.5 * np.random.default_rng(1).normal(size=300)
    selector, codes = fitted((0, 1, 2), DecisionTreeRegressor(), y=noisy)
    assert (kept(selector), selector.stop_reason_) == ([0, 1, 2], "finished")
    assert codes == ["behind_constant"]


@pytest.mark.parametrize("n_lines_lost", [0, 2, 5])
def test_a_run_that_was_stopped_in_the_check_resumes_to_the_same_end(tmp_path, n_lines_lost):
    whole, _ = fitted((0,), checkpoint=tmp_path)
    (journal,) = tmp_path.iterdir()
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[: len(lines) - n_lines_lost]))
    resumed, codes = fitted((0,), checkpoint=tmp_path)
    assert (kept(resumed), resumed.score_) == (kept(whole), whole.score_)
    assert codes == ["selection_replaced"]
