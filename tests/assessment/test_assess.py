import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import RFECV, SelectFromModel, SelectKBest, SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures
from sklearn.svm import LinearSVC
from tables import frame, mixed, planted

from featwalk import RankSelector, SubsetSelector, assess
from featwalk.assessment._fold_results import nogueira_stability
from featwalk.assessment._intervals import Estimate, jackknife


class Fixed(SelectorMixin, BaseEstimator):
    """It keeps the given columns, and notes the first cell of each row that it was shown."""

    shown = None

    def __init__(self, columns=(0,)):
        self.columns = columns

    def fit(self, X, y):
        if self.shown is not None:
            self.shown.append(set(np.asarray(X)[:, 0]))
        self.n_features_in_ = X.shape[1]
        return self

    def _get_support_mask(self):
        return np.isin(np.arange(self.n_features_in_), self.columns)


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (LogisticRegression(), "accuracy"),
        (LogisticRegression(), "neg_brier_score"),
        (LinearSVC(), "roc_auc"),
        (Ridge(), "r2"),
        (Ridge(), "neg_mean_absolute_error"),
    ],
)
def test_the_scores_are_those_of_a_cross_validated_pipeline(model, scoring):
    X, y = planted(120, 30, noise=1.5, classes=not isinstance(model, Ridge))
    options = {"cv": KFold(4, shuffle=True, random_state=0), "scoring": scoring}
    selector = SelectKBest(lambda X, y: np.abs(X.T @ (y - y.mean())), k=5)
    found = assess(selector, X, y, estimator=model, evidence=False, **options)
    expected = cross_val_score(make_pipeline(selector, model), X, y, **options)
    np.testing.assert_allclose(found.fold_scores, expected)
    assert found.interval[0] < found.score == pytest.approx(expected.mean())
    assert found.all_features_score == pytest.approx(cross_val_score(model, X, y, **options).mean())
    assert not hasattr(selector, "scores_")


def test_noise_is_called_noise_though_the_selection_looks_good():
    """One table in twenty or so may mislead by chance, so several are tried."""
    y, selector, model = np.arange(100) % 2, SelectKBest(k=10), LogisticRegression()
    options = {"estimator": model, "scoring": "accuracy", "evidence": False, "cv": 3}
    found = []
    for seed in range(5):
        X = np.random.default_rng(seed).normal(size=(100, 400))
        assert cross_val_score(model, selector.fit_transform(X, y), y).mean() > 0.65
        found.append(assess(selector, X, y, random_state=seed, **options))
    assert sum(each.verdict == "no_signal" for each in found) >= 3
    assert all((each.verdict == "no_signal") == ("No signal" in each.summary) for each in found)
    assert sum(each.interval[0] < 0.5 < each.interval[1] for each in found) >= 3


@pytest.mark.parametrize(
    ("columns", "n_columns", "verdict"),
    [((0, 1), 60, "better"), ((0,), 3, "keep_everything"), ((0, 1), 2, "keep_everything")],
)
def test_the_verdict_follows_the_planted_truth(columns, n_columns, verdict):
    assert (
        assess(
            Fixed(columns), *planted(n_columns=n_columns), evidence=False, random_state=0
        ).verdict
        == verdict
    )


def test_dropping_a_column_that_the_judge_ignores_is_as_good():
    judge = make_pipeline(FunctionTransformer(lambda X: X[:, :2]), LogisticRegression())
    found = assess(Fixed((0, 1)), *planted(n_columns=3), estimator=judge, random_state=0)
    assert (found.verdict, found.stability) == ("as_good", 1)


def test_a_rare_class_has_signal_though_accuracy_shows_none():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = rng.random(3000) < np.where(X[:, 0] > 0.5, 0.15, 0.02)
    found = assess(Fixed(), X, y, scoring="accuracy", evidence=False, random_state=0)
    assert found.score <= found.no_features_score + 0.001
    assert found.verdict != "no_signal"


def test_groups_stay_whole_and_unmask_a_column_that_names_them(monkeypatch):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(400) % 40)
    X = rng.normal(size=(40, 12))[groups]
    y = rng.integers(2, size=40)[groups]
    # Without columns of their own, a group's rows would be found as copies and kept together.
    X[:, 4:] = rng.normal(size=(400, 8))
    options = {"evidence": False, "random_state": 0}
    assert assess(Fixed(), X, y, **options).verdict == "no_signal"  # They are found.
    shuffled = KFold(shuffle=True, random_state=0)
    assert assess(Fixed(), X, y, cv=shuffled, **options).verdict != "no_signal"
    monkeypatch.setattr(Fixed, "shown", shown := [])
    assert assess(Fixed(), X, y, groups=groups, **options).verdict == "no_signal"
    assert [len(each) for each in shown] == [40] + [32] * 5


def test_in_time_order_the_selector_sees_only_the_past(monkeypatch):
    X, y = planted(120)
    X[:, 0] = np.arange(120) + 0.5
    monkeypatch.setattr(Fixed, "shown", shown := [])
    assess(Fixed((1,)), X, y, cv=TimeSeriesSplit(3), evidence=False)
    assert [max(each) for each in shown[1:]] == [29.5, 59.5, 89.5]


@pytest.mark.usefixtures("no_charts")
def test_a_selector_in_time_order_is_assessed_so():
    selector = RankSelector("f-score", k=2, cv=TimeSeriesSplit(2))
    assert "3 folds in time order" in assess(selector, *planted(), cv=3, evidence=False).to_html()


@pytest.mark.parametrize(("signal", "alarms"), [(0, range(3)), (2, range(7, 9))])
def test_a_drifting_target_is_no_signal(signal, alarms):
    """Of eight tables, since one may mislead by chance."""
    options = {"estimator": LogisticRegression(class_weight="balanced"), "evidence": False}
    verdicts = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(200, 5)), rng.random(200) < np.linspace(0.1, 0.6, 200)
        X[:, 0] += signal * y
        verdicts.append(assess(Fixed(), X, y, cv=TimeSeriesSplit(), **options).verdict)
    assert sum(verdict != "no_signal" for verdict in verdicts) in alarms


def test_repeated_rows_draw_a_warning_unless_they_are_natural(recwarn):
    X, y = planted(60)
    twice = np.random.default_rng(0).permutation(120) % 60
    assess(Fixed(), X[twice] > 0, y[twice], evidence=False)
    assert not recwarn
    with pytest.warns(UserWarning, match="120 of 120 rows are copies") as caught:
        assess(Fixed(), X[twice], y[twice], evidence=False)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.filterwarnings("ignore:The run was stopped")
def test_an_unfinished_search_is_called_so():
    assert "unfinished" in assess(SubsetSelector(max_time=0), *planted(), evidence=False).summary


def test_repeating_the_folds_does_not_narrow_the_interval():
    def width(cv):
        options = {"estimator": LogisticRegression(), "evidence": False, "random_state": 0}
        return np.ptp(assess(Fixed(), *planted(), cv=cv, **options).interval)

    assert width(RepeatedKFold(n_splits=5, n_repeats=4)) > 0.7 * width(5)


@pytest.mark.parametrize(
    "selector",
    [
        SubsetSelector("cfs", search="best-first"),
        RankSelector("f-score", k=2),
        SelectFromModel(LogisticRegression()),
        make_pipeline(SimpleImputer(), SelectKBest(k=2)),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.parametrize("form", [np.asarray, frame, sparse.csr_array])
def test_takes_any_selector_and_any_table(selector, form):
    X, y = planted(150, 4)
    assert assess(selector, form(X), y, cv=2, random_state=0).selected == ["x0", "x1"]


def test_hands_groups_to_a_selector_that_takes_them():
    selector, groups = RFECV(LogisticRegression(), cv=GroupKFold(2)), np.arange(300) % 6
    assert assess(selector, *planted(n_columns=3), groups=groups, cv=2).support[:2].all()


def test_a_judge_may_fail_on_the_dropped_columns():
    X, y = planted(n_columns=3)
    X[0, 2] = np.nan
    found = assess(Fixed((0, 1)), X, y, estimator=LogisticRegression())
    assert np.isnan(found.all_features_score)
    assert "fails with all the columns" in found.summary


def test_a_selector_may_keep_nothing():
    found = assess(Fixed(()), *planted(n_columns=3), random_state=0)
    assert (found.verdict, found.score) == ("keep_everything", found.no_features_score)
    assert "Keep everything" in found.to_html()


def test_rows_of_weight_zero_have_no_say():
    X, y = planted()
    weights = np.arange(300) < 200
    weighted = assess(
        Fixed(), X, np.where(weights, y, 1 - y), sample_weight=weights, random_state=0
    )
    assert weighted.score == assess(Fixed(), X[:200], y[:200], random_state=0).score


def test_a_fitted_selector_is_assessed_with_its_own_seed():
    X, y = planted(60, 30, noise=3)
    selector = SubsetSelector(search="random", max_evals=10).fit(X, y)
    assert (assess(selector, X, y, cv=2, evidence=False).support == selector.support_).all()


def test_without_a_refit_only_the_folds_select(monkeypatch):
    fitted = Fixed((0, 1)).fit(*planted())
    monkeypatch.setattr(Fixed, "shown", shown := [])
    found = assess(fitted, *planted(), cv=2, evidence=False, refit=False)
    assert ([len(rows) for rows in shown], found.selected) == ([150, 150], ["x0", "x1"])


@pytest.mark.usefixtures("no_charts")
def test_without_a_refit_the_page_is_the_same_and_the_fits_warnings_are_kept():
    X, y = planted(100, 4)
    fitted = SubsetSelector("linear", search="forward").fit(X, y)
    options = {"cv": 2, "evidence": False, "random_state": 0}
    again, held = (assess(fitted, X, y, refit=refit, **options) for refit in (True, False))
    assert held.to_html() == again.to_html()
    fitted.warnings_ = [{"code": code, "message": f"Of {code}."} for code in ("reading", "leak")]
    assert assess(fitted, X, y, refit=False, **options).warnings == fitted.warnings_[:1]


@pytest.mark.filterwarnings("ignore:Left out 'index'")
def test_without_a_refit_the_selection_must_be_of_this_table():
    X, y = planted(60, 2)
    table = frame(X).reset_index()
    fitted = SelectKBest(k=3).fit(table, y)
    with pytest.raises(ValueError, match="fitted on other columns"):
        assess(fitted, table.iloc[:, ::-1], y, refit=False)
    with pytest.raises(ValueError, match=r"keeps 'index'.*identifier"):
        assess(fitted, table, y, refit=False)


@pytest.mark.parametrize("selector", [SubsetSelector(max_evals=20), SelectKBest(k=2)], ids=str)
def test_the_result_does_not_depend_on_n_jobs(selector):
    one, two = (
        assess(selector, *planted(n_columns=4), cv=2, n_jobs=n, random_state=0) for n in (1, 2)
    )
    np.testing.assert_equal(one.columns["removal_loss"], two.columns["removal_loss"])
    assert one.interval == two.interval


@pytest.mark.usefixtures("no_charts")
def test_it_resumes_and_runs_only_one_finished_fold_again(tmp_path, monkeypatch):
    class Stopping(list):
        def append(self, rows):
            super().append(rows)
            if len(self) == 4:
                raise KeyboardInterrupt

    monkeypatch.setattr(Fixed, "shown", shown := Stopping())
    with pytest.raises(KeyboardInterrupt):
        assess(Fixed(), *planted(), checkpoint=tmp_path)
    resumed = assess(Fixed(), *planted(), checkpoint=tmp_path)
    assert len(shown) == 4 + 1 + 3
    assert resumed.to_html() == assess(Fixed(), *planted(), random_state=resumed.seed).to_html()


def test_stored_folds_are_not_used_once_the_scorer_is_edited(tmp_path):
    class Priced:
        price = 0

        def __call__(self, model, X, y):
            return model.score(X, y) - self.price

    def run(**options):
        judging = {"estimator": LogisticRegression(), "scoring": Priced(), "evidence": False}
        return assess(SelectKBest(k=2), *planted(), cv=2, random_state=0, **judging, **options)

    run(checkpoint=tmp_path)
    Priced.price = 1
    with pytest.warns(UserWarning, match="no longer hold"):
        assert run(checkpoint=tmp_path).interval == run().interval


def test_our_selector_resumes_inside_the_folds_too(tmp_path):
    whole = assess(SubsetSelector(max_evals=20), *mixed(), cv=2, checkpoint=tmp_path)
    files = list(tmp_path.iterdir())
    assert len(files) == 4
    for file in files:
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 3])
    resumed = assess(SubsetSelector(max_evals=20), *mixed(), cv=2, checkpoint=tmp_path, n_jobs=2)
    assert (resumed.interval, resumed.summary) == (whole.interval, whole.summary)


@pytest.mark.parametrize(
    ("selector", "options", "message"),
    [
        (LogisticRegression(), {}, "must be a scikit-learn selector"),
        (PolynomialFeatures(), {}, "makes new columns"),
        (FrozenEstimator(Fixed().fit(*planted(24, 2))), {}, "frozen or prefit"),
        (SelectFromModel(LogisticRegression(), prefit=True), {}, "frozen or prefit"),
        (SelectKBest(), {"refit": False}, "needs a selector that is fitted"),
        (SubsetSelector(), {"refit": False}, "needs a selector that is fitted"),
        (Fixed(), {"cv": 1}, "cv must be"),
        (Fixed(), {"estimator": "cfs"}, "estimator must be"),
        (Fixed(), {"cv": LeaveOneOut(), "scoring": "roc_auc", "evidence": False}, "undefined"),
    ],
)
def test_a_mistake_is_named(selector, options, message):
    with pytest.raises(ValueError, match=message):
        assess(selector, *planted(24, 2), **options)


def test_stability_by_hand():
    # Shares 1, 2/3, 1/3, 0: the variances average 1/6, against 1/4 by chance.
    assert nogueira_stability(
        np.array([[1, 1, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0]], bool)
    ) == pytest.approx(1 / 3)


def test_the_jackknife_of_a_mean_gives_its_textbook_error():
    values = np.random.default_rng(0).normal(size=30)
    estimate = Estimate.of([jackknife(lambda at: values[at].mean(), np.arange(30))])
    assert estimate == pytest.approx((values.mean(), pd.Series(values).sem(), 29))
