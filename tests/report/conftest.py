import pytest


@pytest.fixture
def undrawn(cli, monkeypatch):
    """An empty folder, and pages whose charts are left out, as drawing takes most of the time."""
    monkeypatch.setattr("polars_aggmetrics._report.blocks._image", lambda chart: "")
