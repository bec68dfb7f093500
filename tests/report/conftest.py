import pytest


@pytest.fixture
def no_charts(monkeypatch):
    """Drawing the charts takes most of a page's time."""
    monkeypatch.setattr("featwalk._report.page.chart_as_url", lambda *_: "data:,")
