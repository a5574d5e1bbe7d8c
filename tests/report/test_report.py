import os
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from support import GRADES, graded_log

import polars_aggmetrics as am

LINE = "report log.parquet --truth grade --pred pred -o report.html"
FULL = f"{LINE} --by region --over 3 --under 1 --baseline old --proba proba --time day --every 1w"
FULL += " --metric mae --metric mean_cost"
MARKUP = "<img src=x onerror=alert(1)>'\"&"


@pytest.fixture
def report(cli):
    def write(log, line):
        log.write_parquet("log.parquet")
        cli(line)
        return Path("report.html").read_text(encoding="utf-8")

    return write


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page)


def test_it_leads_with_the_conclusion(report):
    log, costs = graded_log(), am.CostMatrix.asymmetric(GRADES, over=3, under=1)
    page = report(log, f"{FULL} --labels low,medium,high")
    cost, cheapest = log.select(
        am.cost("pred", "grade", costs), am.decide("proba", costs).agg.cost("grade", costs)
    ).row(0)
    opening = page.partition("<h2>")[0]
    assert f"cost {cost:.0f} in all" in opening
    assert "loses most in region=south" in opening
    assert re.search("Against the baseline, .* a real improvement", opening)
    assert "In the latest period" in opening
    assert f"save nothing and add {cheapest - cost:.0f} " in opening
    assert headings(page) == [
        "Scorecard",
        "Thresholds",
        "Worst slices",
        "Comparison",
        "Trend",
        "Diagnostics",
    ]
    assert "never_predicted" in page


def test_with_little_to_go_on(report, cli):
    assert headings(report(graded_log(20), LINE)) == ["Scorecard", "Classes", "Diagnostics"]
    assert "nothing to score" in report(graded_log(20).with_columns(grade=None), LINE)


def test_ten_thousand_segments(report):
    log = graded_log(40_000).with_columns(shop=pl.int_range(pl.len()) % 10_000)
    bad = log.head(300).with_columns(shop=pl.lit(9_999, pl.Int64), pred=pl.lit("high"))
    page = report(pl.concat([log, bad]), f"{LINE} --by shop --baseline old")
    assert "Of 10,000 segments, only the 20" in page
    assert "loses most in shop=9999" in page
    assert len(page.encode()) < 5_000_000


@pytest.mark.skipif(
    not (shutil.which("chromium") or os.environ.get("REQUIRE_CHROMIUM")),
    reason="no chromium on PATH",
)
def test_in_a_browser_at_desktop_and_phone_width(report):
    from playwright.sync_api import sync_playwright

    names = pl.col("grade", "pred", "old", "region").replace(
        {"high": MARKUP, "south": f"</td>{MARKUP}"}
    )
    log = graded_log().with_columns(names).cast({"grade": pl.Enum(["low", "medium", MARKUP])})
    assert "<img src=x" not in report(log, f"{FULL} --title '<script>alert(1)</script>'")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for width in (1280, 375):
            page, events = (
                browser.new_page(viewport={"width": width, "height": 800}, offline=True),
                [],
            )
            for event in ("request", "dialog", "console", "pageerror"):
                page.on(
                    event, lambda seen, events=events: events.append(getattr(seen, "url", seen))
                )
            page.goto(address := Path("report.html").resolve().as_uri())
            assert [event for event in events if not str(event).startswith("data:")] == [address]
            assert page.inner_text("h1") == "<script>alert(1)</script>"
            assert MARKUP in page.inner_text(".conclusion")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert (
                page.evaluate("[...document.images].map(i => i.naturalWidth > 200)") == [True] * 7
            )
        browser.close()
