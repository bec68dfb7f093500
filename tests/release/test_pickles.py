"""Objects that the release pickled still open, answer as they did, and can be used further."""

import json
import pickle
from html import unescape

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from release.samples import STORED, X, batch, y
from sklearn.base import clone

EXPECTED = json.loads((STORED / "pickles.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def samples_of(*kinds):
    return pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith(kinds)])


def load(name):
    return pickle.loads((STORED / "pickles" / f"{name.replace('/', '-')}.pickle").read_bytes())


def test_every_class_that_a_release_could_pickle_is_found_under_its_old_name():
    for name in (STORED / "pickled-classes.txt").read_text().split():
        module, class_name = name.rsplit(".", 1)
        assert isinstance(pickle.loads(f"c{module}\n{class_name}\n.".encode()), type), name


@pytest.mark.parametrize("name", EXPECTED)
def test_it_keeps_its_public_attributes_and_can_be_pickled_again(name):
    sample = pickle.loads(pickle.dumps(load(name)))
    assert [each for each in EXPECTED[name]["attributes"] if not hasattr(sample, each)] == []
    assert type(sample).__name__ in repr(sample)


@samples_of("subset", "rank")
def test_a_selector_keeps_the_same_columns(name):
    kept = load(name).set_output(transform="pandas").transform(X)
    assert kept.equals(X[EXPECTED[name]["names"]])


@samples_of("subset")
def test_a_search_keeps_its_history(name):
    selector = load(name)
    assert np.isfinite(selector.history_["score"]).any()
    assert np.isin(selector.front_["score"], selector.history_["score"]).all()


@samples_of("subset", "rank", "construction")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_estimator_can_be_cloned_and_fitted_again(name):
    """This reads every setting, so it fails on a new one that an old pickle lacks."""
    estimator = load(name)
    names = clone(estimator).fit(X, y).get_feature_names_out().tolist()
    assert names
    assert estimator.fit(X, y).get_feature_names_out().tolist() == names


@samples_of("stream")
def test_partial_fit_goes_on_from_the_pickled_sums(name):
    selector = load(name)
    assert selector.get_feature_names_out().tolist() == EXPECTED[name]["names"]
    selector.partial_fit(*batch(2))
    assert selector.get_feature_names_out().tolist() == EXPECTED[name]["names_after_batch"]
    scores = selector.scores_ if hasattr(selector, "scores_") else selector.score_
    assert scores == pytest.approx(EXPECTED[name]["scores_after_batch"])


@samples_of("construction")
def test_candidate_features_are_computed_as_before(name):
    features = load(name).set_output(transform="pandas").transform(X)
    assert list(features) == EXPECTED[name]["names"]
    assert features.iloc[-1].tolist() == pytest.approx(EXPECTED[name]["last_row"])


@samples_of("assessment")
def test_an_assessment_gives_its_summary_and_page(name):
    assessment = load(name)
    assert assessment.summary == EXPECTED[name]["summary"]
    assert assessment.selected == EXPECTED[name]["selected"]
    page = unescape(assessment.to_html())
    assert assessment.summary in page
    assert all(column in page for column in assessment.selected)


@samples_of("assessment")
def test_an_assessment_has_the_later_fields_too(name):
    fields = json.loads(json.dumps(load(name).to_dict(), allow_nan=False))
    assert fields["selected"] == EXPECTED[name]["selected"]
    assert (fields["sizes"]["size"], fields["included_score"]) == ([], None)


@pytest.mark.parametrize("plot", ["plot_scores", "plot_sizes", "plot_stability", "plot_progress"])
def test_an_assessment_draws_its_plots(plot):
    axes = getattr(load("assessment/subset"), plot)(Figure().subplots())
    assert axes.has_data()


@samples_of("slices")
def test_slices_give_their_frequencies_and_plot(name):
    slices = load(name)
    assert slices.frequency.tolist() == EXPECTED[name]["frequency"]
    assert any(axes.has_data() for axes in slices.plot().axes)


def test_what_the_later_release_pickled_keeps_its_columns_and_its_page():
    """The file holds the objects of commit db7fafe, and what they answered then."""
    stored = load("db7fafe")
    for name, estimator in stored["estimators"].items():
        assert list(estimator.set_output(transform="pandas").transform(X)) == stored["names"][name]
        assert clone(estimator).get_params().keys() == estimator.get_params().keys()
    boosting = stored["estimators"]["boosting"]
    assert boosting.warnings_ == []
    for table in (boosting.front_, boosting.history_):
        assert pd.DataFrame(table)["subset"].map(sum).tolist() == table["size"].tolist()
    assert any(",2)" in name for name in stored["names"]["pipeline"])
    assert stored["summary"] in unescape(stored["assessment"].to_html())
