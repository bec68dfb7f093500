import ast
import base64
import re
import shlex
import shutil
from dataclasses import replace
from functools import cache
from hashlib import sha256
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from command_line import featwalk
from matplotlib.figure import Figure
from tables import frame, planted

from featwalk import Assessment, RankSelector, SubsetSelector, assess
from featwalk.objectives import Linear

NAMES = ["<script>document.title=1</script>", "=1+1", "$x$", "[red]", "$\\frac{$", "日本\x00語"]
page_of = cache(Assessment.to_html)  # Drawing the charts takes most of these tests' time.


@pytest.fixture(scope="module")
def hostile():
    X, y = planted(n_columns=6, n_relevant=6)
    table = frame(X).set_axis(NAMES, axis=1).assign(twin=X[:, 0] * 2, y=y)
    selector = SubsetSelector(include=NAMES, max_features=6)
    return assess(selector, table.drop(columns="y"), table.y.rename("</title><b>"), random_state=0)


@pytest.fixture(scope="module")
def wide():
    X, y = planted(80, 5000, classes=False)
    return assess(RankSelector("pearson", k=3), X, y, cv=2, random_state=0)


@pytest.fixture(scope="module")
def visit():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    troubles = []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)

        def visit(html, width=1100, **options):
            page = browser.new_page(
                viewport={"width": width, "height": 800}, offline=True, **options
            )
            page.on("pageerror", lambda error: troubles.append(error))
            page.on("console", lambda message: troubles.append(message.text))
            page.on("request", lambda request: troubles.append(request.url))
            page.set_content(html)
            assert not troubles
            return page

        yield visit


def test_names_stay_text_in_the_page(visit, hostile):
    page = visit(page_of(hostile))
    assert set(page.locator("#kept li").all_inner_texts()) == {*NAMES[:-1], "日本\\x00語"}
    assert page.title() == "Which columns to keep for </title><b>"
    assert page.locator("script").count() == 1


@pytest.mark.usefixtures("no_charts")
def test_the_command_and_the_notes_stay_text(visit, hostile):
    page = visit(hostile.to_html(command="featwalk select <b>.csv", notes=["Read <i>."]))
    assert page.locator("#settings dd").first.inner_text() == "featwalk select <b>.csv"
    assert page.inner_text("#settings + .note") == "Read <i>."


@pytest.mark.usefixtures("no_charts")
def test_a_column_of_groups_is_announced_once(visit):
    X, y = planted(120, 3)
    table = frame(X).assign(patient=[f"P{row % 30}" for row in range(120)])
    options = {"estimator": Linear(), "cv": 2, "evidence": False, "random_state": 0}
    with pytest.warns(UserWarning, match="'patient'"):
        found = assess(RankSelector("pearson", k=2), table, y, groups=table.patient, **options)
    above_the_figures = visit(found.to_html()).inner_text("main").partition("The held-out")[0]
    assert above_the_figures.count("patient") == 1


def test_names_stay_text_in_the_charts(hostile):
    drawings = re.findall(r'base64,([^"]+)', page_of(hostile))
    texts = {
        text
        for each in drawings
        for text in ElementTree.fromstring(base64.b64decode(each)).itertext()
    }
    assert {*NAMES[1:-1], "<script>docum…tle=1</script>"} <= texts


@pytest.mark.parametrize("width", [360, 1100])
def test_the_verdict_comes_first_and_everything_fits(visit, hostile, width):
    page = visit(page_of(hostile), width)
    assert page.inner_text("#verdict") == hostile.summary
    tops = [page.locator(each).bounding_box()["y"] for each in ("#verdict", "#kept", "#columns")]
    assert tops == sorted(tops)
    assert tops[1] < 800
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].filter(each => each.naturalWidth).length") == 4


def test_five_thousand_columns_can_be_found_and_searched(visit, wide):
    page = visit(page_of(wide))
    names = page.locator("#columns tbody td:first-child")
    assert page.evaluate('["x1000", "x4999"].every(name => window.find(name, true, false, true))')
    page.fill("#search", "X499")
    assert names.all_inner_texts()[0] == "x499"
    assert 11 <= names.count() < 100
    page.fill("#search", "")
    page.select_option("#status", "kept")
    assert sorted(names.all_inner_texts()) == sorted(wide.selected)


def test_after_going_back_the_table_matches_the_filter(visit, hostile, tmp_path):
    report, other = tmp_path / "report.html", tmp_path / "other.html"
    report.write_text(page_of(hostile), "utf-8")
    other.write_text("<p>Elsewhere</p>")
    page = visit("").context.browser.new_page()
    page.goto(report.as_uri())
    page.select_option("#status", "kept")
    page.goto(other.as_uri())
    page.go_back()
    page.wait_for_selector("text=6 of 6 shown")
    assert page.input_value("#status") == "kept"


@pytest.fixture(scope="module")
def leaking():
    X, y = planted(classes=False)
    return assess(RankSelector("pearson", k=3), frame(X).assign(copy=y), y, cv=2, random_state=0)


@pytest.mark.usefixtures("no_charts")
def test_a_page_with_a_warning_is_not_green(visit, hostile, leaking):
    def red_less_green(assessment):
        colour = visit(page_of(assessment)).eval_on_selector(
            "#verdict", "verdict => getComputedStyle(verdict).borderLeftColor"
        )
        red, green, _ = map(int, re.findall(r"\d+", colour))
        return red - green

    assert {hostile.verdict, leaking.verdict} <= {"better", "as_good"}
    assert red_less_green(replace(hostile, warnings=[])) < 0 < red_less_green(leaking)


@pytest.mark.usefixtures("no_charts")
def test_a_leak_comes_before_the_verdict_with_the_way_to_run_without_it(visit, leaking):
    page = visit(page_of(leaking))
    tops = [page.locator(each).bounding_box()["y"] for each in ("#leakage", "#verdict")]
    assert tops == sorted(tops)
    assert "exclude=['copy']" in page.inner_text("#leakage")


@pytest.fixture(scope="module")
def wide_page(visit, wide):
    """For the tests that neither search nor sort it."""
    return visit(page_of(wide))


def test_the_error_and_the_stability_are_in_view_at_once(wide_page, wide):
    page = wide_page
    page.evaluate("window.scrollTo(0, 0)")
    box = page.locator("#key-figures").bounding_box()
    error, stability = page.locator("#key-figures li").all_inner_texts()
    assert box["y"] + box["height"] < 500
    assert f"{(-wide.score) ** 0.5:.3f}" in error
    assert "fold" in stability


def test_the_kept_columns_copy_as_code_and_as_lines(visit, hostile):
    page = visit(page_of(hostile))
    page.click("#copy >> text=Copy as a Python list")
    assert ast.literal_eval(page.input_value("#list")) == hostile.selected
    assert page.inner_text("#copied") == "Copied."
    page.click("text=Copy as lines")
    assert page.input_value("#list").splitlines()[:5] == NAMES[:5]


def test_the_table_sorts_by_a_figure_both_ways(visit, hostile):
    page = visit(page_of(hostile))
    names = page.locator("#columns tbody td:first-child")
    order = np.argsort(hostile.columns["removal_loss"][:6])
    ascending = [NAMES[column].replace("\x00", "\\x00") for column in order]
    page.click("#columns th:has-text('without it')")
    assert names.all_inner_texts() == [*reversed(ascending), "twin"]
    page.click("#columns th:has-text('without it')")
    assert names.all_inner_texts() == [*ascending, "twin"]


def test_each_budget_copies_whole_and_follows_the_order_of_the_table(wide_page, wide):
    page = wide_page
    rows = page.locator("#budgets tbody tr")
    budgets = rows.locator("td:first-child").all_inner_texts()
    assert budgets == ["1", "2", "3", "5", "10", "5,000"]
    rows.nth(4).locator("text=Copy list").click()
    ten = ast.literal_eval(page.input_value("#list"))
    assert set(ten) == set(wide.sizes["columns"][4])
    assert ten == page.locator("#columns tbody td:first-child").all_inner_texts()[:10]


@pytest.fixture(scope="module")
def reviewed():
    """A copy of x0 with noise, and a column that stops mattering and shifts halfway."""
    rng = np.random.default_rng(0)
    X = frame(rng.normal(size=(1200, 5)))
    is_late = np.arange(1200) >= 600
    y = X.x0 + X.x1 + 2 * X.x2 * ~is_late + 0.3 * rng.normal(size=1200)
    X = X.assign(x3=X.x0 + 0.3 * X.x3, x2=X.x2 * np.where(is_late, 0.1, 1))
    selector = SubsetSelector(
        "linear",
        include=["x2"],
        max_correlation=0.8,
        costs={"x1": 3},
        tolerance="20%",
        current=["x0", "x2", "x4"],
    )
    days = pd.date_range("2024-01-01", periods=1200)
    return assess(selector, X, y, time=days, random_state=0), X


def test_a_review_shows_its_requirements_changes_costs_and_periods(visit, reviewed):
    assessment, X = reviewed
    page = visit(page_of(assessment), 360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    correlations = X[assessment.selected].corr().abs().to_numpy()
    largest = correlations[np.triu_indices_from(correlations, 1)].max()
    assert f"at most 0.8\t{largest:.2f}" in page.inner_text("#requirements")
    assert "x1\tadded" in page.inner_text("#changes")
    assert "Barred: correlated 0.9" in page.inner_text("#columns tr:has(td:text-is('x3'))")
    costs = page.locator("#budgets tbody td:nth-child(2)").all_inner_texts()
    assert list(map(float, costs)) == assessment.sizes["cost"].tolist()

    def styles(table):
        cells = page.locator(f"#{table} tr:has(td:text-is('x2')) td")
        return cells.evaluate_all("cells => cells.map(cell => cell.className)")[1:]

    assert styles("drift")[-1] == "bad" != styles("drift")[0]
    assert "good" in styles("usefulness")[:2]
    assert styles("usefulness")[-1] != "good"


@pytest.mark.parametrize("command", ["select", "relevant"])
def test_the_pages_own_command_writes_the_same_page(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = planted(120, 4)
    table, report = Path("it's $a table.csv"), Path("a report.html")
    frame(X).assign(**{"is; sold": y}).to_csv(table, index=False)
    flags = ["--model", "linear", "--folds", 2, "--max-vif", 5] if command == "select" else []
    featwalk(command, table, "--target", "is; sold", *flags, "--report", report)
    first = report.read_text("utf-8")
    assert sha256(table.read_bytes()).hexdigest() in first
    assert all(f"<dt>{name}</dt>" in first for name in ("date", "data checksum", "versions"))
    report.unlink()
    shown = re.search(r"<dt>command</dt><dd><code>(.*?)</code>", first)[1]
    featwalk(*shlex.split(unescape(shown))[1:])
    without_date = re.compile(r"<dt>date</dt>.*").sub
    assert without_date("", report.read_text("utf-8")) == without_date("", first)


def test_the_discoveries_copy_and_fit_a_phone(visit, tmp_path):
    X, y = planted(600, 14, n_relevant=12, classes=False)
    table, report = tmp_path / "t.csv", tmp_path / "r.html"
    frame(X).assign(y=y).to_csv(table, index=False)
    featwalk("relevant", table, "--target", "y", "--seed", 0, "--report", report)
    page = visit(report.read_text("utf-8"), 360)
    assert "about 1 of these 12" in page.inner_text("#verdict")
    page.click("text=Copy as a Python list")
    assert set(ast.literal_eval(page.input_value("#list"))) == {f"x{i}" for i in range(12)}
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.usefixtures("no_charts")
def test_a_printout_has_every_kept_column_and_no_controls(visit):
    X, y = planted(60, 300, classes=False)
    found = assess(RankSelector("pearson", k=150), X, y, cv=2, evidence=False, random_state=0)
    page = visit(found.to_html())
    page.fill("#search", "x1")
    page.emulate_media(media="print")
    page.wait_for_selector("text=150 more dropped columns are left out")
    assert set(page.locator("#columns tbody td:first-child").all_inner_texts()) == {*found.selected}
    assert page.locator("#search:visible, .copy:visible").count() == 0


def test_it_reads_without_scripts(visit, hostile):
    assert (
        visit(page_of(hostile), java_script_enabled=False).locator("#columns tbody tr").count() == 7
    )


def test_two_reports_share_a_notebook(visit, hostile, wide, monkeypatch):
    monkeypatch.setattr(Assessment, "to_html", page_of)
    page = visit(f"<h1>Notebook</h1>{hostile._repr_html_()}{wide._repr_html_()}")
    counts = [page.frame_locator(f"iframe >> nth={i}").locator("#count") for i in range(2)]
    assert [each.inner_text() for each in counts] == ["7 of 7 shown", "500 of 5000 shown"]


@pytest.mark.usefixtures("no_charts")
def test_it_is_written_to_a_path(hostile, tmp_path):
    assert hostile.to_html(tmp_path / "r.html") == (tmp_path / "r.html").read_text("utf-8")


def test_each_chart_draws_its_figures_on_given_axes(hostile):
    scores, sizes, stability, progress = Figure().subplots(4)
    assert hostile.plot_scores(scores).lines[0].get_xdata()[0] == -hostile.score
    # Six columns are forced in, so no smaller subset is allowed.
    assert hostile.plot_sizes(sizes).lines[0].get_xdata().tolist() == [6, 7]
    assert [bar.get_width() for bar in hostile.plot_stability(stability).patches] == [5] * 6
    assert "optimistic" in hostile.plot_progress(progress).get_ylabel()
    assert np.isfinite(progress.lines[0].get_ydata()).all()
