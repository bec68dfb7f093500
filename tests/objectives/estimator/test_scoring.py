import numpy as np
import pytest
import sklearn
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    PredefinedSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import ExtraTreeClassifier
from tables import frame, kept, planted

from featwalk import SubsetSelector, score_subsets


@pytest.mark.parametrize(
    ("model", "scoring", "same_as"),
    [
        (LogisticRegression(), "neg_brier_score", "neg_brier_score"),
        (LinearSVC(), "balanced_accuracy", "balanced_accuracy"),
        (Ridge(), None, "neg_mean_squared_error"),
        (KNeighborsClassifier(), "roc_auc", "roc_auc"),
        (Ridge(), lambda model, X, y: model.coef_.sum(), lambda model, X, y: model.coef_.sum()),
    ],
)
@pytest.mark.filterwarnings("ignore:scoring cannot tell")
def test_scores_are_scikit_learns(model, scoring, same_as):
    X, y = planted()
    (score,) = score_subsets(X, y, [[0, 3]], objective=model, scoring=scoring, cv=4)
    assert score == pytest.approx(
        cross_val_score(model, X[:, [0, 3]], y, scoring=same_as, cv=4).mean()
    )


def test_groups_reach_the_splitter():
    X, y = planted(classes=False)
    groups = np.arange(300) % 7
    (score,) = score_subsets(X, y, [[0]], objective=Ridge(), scoring="r2", cv=7, groups=groups)
    expected = cross_val_score(Ridge(), X[:, [0]], y, cv=GroupKFold(7), groups=groups)
    assert score == pytest.approx(expected.mean())


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_model_and_the_metric(routing):
    X, y = planted()
    weights = np.random.default_rng(0).random(300) * 5
    train, test = np.arange(200), np.arange(200, 300)
    scaled = StandardScaler().fit(X[train]).transform(X)
    alone = LogisticRegression().fit(scaled[train], y[train], weights[train])
    shares = alone.predict_proba(scaled[test])[:, 1]
    with sklearn.config_context(enable_metadata_routing=routing):
        model = make_pipeline(StandardScaler(), LogisticRegression())
        if routing:
            model[0].set_fit_request(sample_weight=False)
            model[1].set_fit_request(sample_weight=True)
        (score,) = score_subsets(
            X,
            y,
            [range(8)],
            objective=model,
            scoring="neg_brier_score",
            cv=[(train, test)],
            sample_weight=weights,
        )
    assert score == pytest.approx(-brier_score_loss(y[test], shares, sample_weight=weights[test]))


def test_listed_folds_count_rows_of_weight_zero():
    X, y = planted(classes=False)
    used, fold = np.arange(300) % 3 > 0, np.arange(300) // 100
    options = {"subsets": [[0]], "objective": Ridge()}
    score = score_subsets(X, y, cv=PredefinedSplit(fold), sample_weight=used, **options)
    assert score == pytest.approx(
        score_subsets(X[used], y[used], cv=KFold(3).split(X[used]), **options), rel=0.02
    )
    assert score == pytest.approx(
        score_subsets(X[used], y[used], cv=PredefinedSplit(fold[used]), **options)
    )


def test_a_shuffled_splitter_without_a_seed_splits_once():
    X, y = planted(classes=False)
    cv = KFold(shuffle=True)
    first, again = score_subsets(X, y, [[0], [0]], objective=Ridge(), cv=cv)
    assert first == again
    assert cv.random_state is None


def test_the_seed_governs_an_unseeded_model_and_splitter():
    X, y = planted()
    options = {"objective": ExtraTreeClassifier(), "cv": KFold(shuffle=True), "random_state": 0}
    assert score_subsets(X, y, [range(8)], **options) == score_subsets(X, y, [range(8)], **options)


def test_the_users_model_decides_about_nan():
    X, y = planted()
    X[::10, 0] = np.nan
    imputing = make_pipeline(SimpleImputer(), LogisticRegression())
    assert {0, 1} <= set(kept(SubsetSelector(imputing, max_evals=40, random_state=0).fit(X, y)))
    with pytest.raises(ValueError, match="LogisticRegression does not accept missing"):
        score_subsets(X, y, [[0]], objective=LogisticRegression())


def test_a_pipeline_receives_the_frame_intact():
    X, y = planted(n_columns=3)
    X = frame(X).assign(x1=lambda t: (t.x1 > 0).map({True: "up", False: "down"}).astype("category"))
    encode = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")), remainder="passthrough"
    )
    selector = SubsetSelector(make_pipeline(encode, LogisticRegression()), random_state=0)
    assert kept(selector.fit(X, y)) == [0, 1]


@pytest.mark.parametrize("columns", [["x5", "x0"], [5, 0]])
def test_a_column_transformers_fixed_columns_follow_the_subset(columns):
    X, y = planted()
    scale = make_column_transformer((StandardScaler(), columns), remainder="passthrough")
    selector = SubsetSelector(make_pipeline(scale, LogisticRegression()), random_state=0)
    assert kept(selector.fit(frame(X), y)) == [0, 1]


@pytest.mark.parametrize(
    "wrap", [TransformedTargetRegressor, lambda model: make_pipeline(SimpleImputer(), model)]
)
def test_positions_are_followed_inside_a_model_too(wrap):
    X, y = planted(classes=False)
    model = wrap(make_pipeline(make_column_transformer((StandardScaler(), [1, 3])), Ridge()))
    plain = make_pipeline(StandardScaler(), Ridge())
    expected = score_subsets(X, y, [[1]], objective=plain, random_state=0)
    assert score_subsets(X, y, [[1, 6]], objective=model, random_state=0) == pytest.approx(expected)


def test_the_seed_governs_a_splitter_inside_the_model():
    grid = {"n_neighbors": [1, 3, 5, 7, 9]}
    model = GridSearchCV(KNeighborsClassifier(), grid, cv=KFold(2, shuffle=True))
    first, *again = score_subsets(*planted(), [[0, 1, 2]] * 3, objective=model, random_state=0)
    assert again == [first, first]


def test_a_metric_of_unknown_range_is_pointed_out():
    with pytest.warns(UserWarning, match="scoring cannot tell.*size_penalty"):
        score_subsets(*planted(), [[0]], objective=Ridge(), scoring=lambda m, X, y: m.coef_[0])


@pytest.mark.filterwarnings("ignore:.*rare classes")
@pytest.mark.parametrize("objective", ["forest", LogisticRegression()])
@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
@pytest.mark.parametrize("groups", [None, np.arange(300) // 10])
def test_probability_metrics_survive_a_class_of_one_row(objective, scoring, groups):
    X, y = planted()
    y[0] = 2
    selector = SubsetSelector(objective, scoring=scoring, max_evals=50, random_state=0)
    assert {0, 1} <= set(kept(selector.fit(X, y, groups=groups)))


@pytest.mark.parametrize("search", ["guided", "es-mcrfs", "random"])
def test_a_model_that_always_fails_raises_its_own_error_at_once(search):
    fits = []

    class Broken(LogisticRegression):
        def fit(self, X, y):
            fits.append(X.shape)
            raise ZeroDivisionError("broken")

    with pytest.raises(ZeroDivisionError, match="broken"):
        SubsetSelector(Broken(), search=search).fit(*planted())
    assert len(fits) <= 1 + 8 + 6  # For importances, the first evaluations, and the probes.


def test_a_model_that_fails_on_some_subsets_is_passed_over():
    model = make_pipeline(PCA(3), LogisticRegression())
    with pytest.warns(UserWarning, match="could not be scored.*n_components") as caught:
        selector = SubsetSelector(model, max_evals=60, random_state=0).fit(*planted())
    assert len(caught) == 1
    assert selector.support_.sum() >= 3
    assert np.isfinite(selector.score_)


@pytest.mark.filterwarnings("ignore")
def test_an_error_if_no_subset_can_be_scored():
    X, _ = planted(60)
    selector = SubsetSelector(LogisticRegression(), scoring="roc_auc", cv=3)
    with pytest.raises(ValueError, match=r"No subset could be scored.*fewer folds"):
        selector.fit(X, np.arange(60) < 2)


def test_a_nan_score_never_wins():
    def nan_if_small(model, X, y):
        return np.nan if getattr(model, "n_features_in_", 9) < 4 else model.score(X, y)

    selector = SubsetSelector(LogisticRegression(), scoring=nan_if_small, max_evals=40)
    with pytest.warns(UserWarning, match="a NaN score"):
        assert selector.fit(*planted()).support_.sum() >= 4


@pytest.mark.parametrize("objective", ["forest", LogisticRegression()])
@pytest.mark.parametrize("scoring", ["f1", "average_precision", "neg_brier_score", "roc_auc"])
def test_binary_metrics_take_any_labels(objective, scoring):
    X, y = planted()
    options = {"subsets": [[0]], "objective": objective, "scoring": scoring, "random_state": 0}
    expected = score_subsets(X, y, **options)
    for labels in (["no", "yes"], [-7, -2], [False, True]):
        assert score_subsets(X, np.array(labels)[y], **options) == pytest.approx(expected)
