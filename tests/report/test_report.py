import os
import re
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import GRADES, graded_log

import polars_aggmetrics as am
from benchmarks.weekly import daily_counts

from .reading import first_screen, headings, opening, wrong_in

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


def test_it_leads_with_the_answers(report):
    log, costs = graded_log(), am.CostMatrix.asymmetric(GRADES, over=3, under=1)
    page = report(log, f"{FULL} --labels low,medium,high --unit EUR")
    text = first_screen(page)
    assert f"cost {log.select(am.cost('pred', 'grade', costs)).item():.0f} EUR in all" in text
    assert "Can pred replace old? Yes, it is better" in text
    assert "Is anything drifting? Too early to say" in text
    assert "Would a fitted decision rule cost less?" in text
    assert "Each step too high costs 3 and each step too low 1 EUR" in text
    assert "Rows of one day are not taken as independent" in text
    assert "loses most in region=south" in page
    assert headings(page)[:5] == ["Trend", "Segments", "Thresholds", "Calibration", "Diagnostics"]
    assert not re.search("n_unscored|q_value|>tp<", page)


def test_with_little_to_go_on(report):
    assert headings(report(graded_log(20), LINE)) == ["Classes", "Diagnostics", "Details"]
    assert "nothing to score" in report(graded_log(20).with_columns(grade=None), LINE)


def test_a_regression_is_named_among_improvements(cli):
    old, new = wrong_in([400] * 20 + [0], 1000), wrong_in([300] * 20 + [100], 1000)
    log = pl.DataFrame({"y": False, "p": new, "old": old, "g": np.repeat(range(21), 1000)})
    assert "worse in part g=20 is really worse" in opening(log, baseline="old", by="g")


def test_equal_models_have_no_regression(cli):
    for seed in range(4):
        old, new = np.random.default_rng(seed).random((2, 100_000)) < 0.2
        log = pl.DataFrame({"y": False, "p": new, "old": old, "g": np.arange(100_000) % 500})
        assert "No segment is worse" in opening(log, baseline="old", by="g", metric="accuracy")


def test_missing_labels_are_no_improvement(cli):
    day = pl.Series([date(2026, 1, 1), date(2026, 1, 2)])[np.repeat([0, 1], 1000)]
    log = pl.DataFrame({"p": wrong_in([500, 500], 1000), "day": day}).with_columns(
        y=pl.when((pl.col("day") == day[0]) | ~pl.col("p")).then(False)
    )
    by_day, against = opening(log, time="day"), opening(log[1000:], reference=log[:1000])
    assert "2 Jan 2026 is incomplete" in by_day
    assert "No verdict yet" in against
    assert "improvement" not in by_day + against


def test_days_that_wander_are_no_drift(cli):
    counts = daily_counts(np.random.default_rng(0), np.full(60, 0.1))
    assert "No alarm now" in opening(counts.rollup("day"), truth=None, pred=None, time="day")


def test_actions_are_priced_and_never_called_wrong(cli):
    costs = am.CostMatrix([[0, 1], [9, 1]], ["good", "bad"], actions=["pay", "review"])
    log = pl.DataFrame({"y": ["good", "bad"] * 50, "p": ["pay", "pay", "review", "review"] * 25})
    text = opening(log, costs=costs)
    assert "100 decisions cost 275 in all" in text
    assert "exactly right" not in text
    assert "Decisions" in headings(Path("report.html").read_text(encoding="utf-8"))


def test_the_flights_with_one_carrier_broken(cli, shared):
    log = pl.read_parquet(shared("flights") / "predictions.parquet")
    options = {
        "truth_from": shared("flights") / "labels.parquet",
        "labels": ["on_time", "minor", "major", "severe"],
        "rules": [{"metric": "mean_cost", "no_alarm": True, "by": "carrier", "skip_below": 1000}],
        **{"on": "id", "model_column": "model", "baseline": "v1", "truth": "severity"},
        **{"pred": "pred", "over": 1, "under": 4, "cluster": "date", "time": "date"},
    }
    healthy = opening(log, by="carrier", proba="proba", **options)
    assert "Can v2 replace v1? Yes, it is better" in healthy
    assert "No alarm now" in healthy
    assert "already are the decisions of least expected cost" in healthy

    broken = (pl.col("carrier") == "DL") & (pl.col("model") == "v2")
    broken &= pl.col("date") >= date(2013, 12, 10)
    pred = pl.when(broken).then(pl.lit("severe")).otherwise(pl.col("pred").cast(pl.String))
    text = opening(log.with_columns(pred=pred), by="carrier", **options)
    assert "carrier=DL is really worse" in text
    assert "Does it pass the rules? No" in text
    assert "Is anything drifting? Yes: carrier=DL" in text


def test_ten_thousand_segments(report):
    log = graded_log(40_000).with_columns(shop=pl.int_range(pl.len()) % 10_000)
    bad = log.head(300).with_columns(shop=pl.lit(9_999, pl.Int64), pred=pl.lit("high"))
    page = report(pl.concat([log, bad]), f"{LINE} --by shop --baseline old")
    assert "shop=9999 is really worse" in first_screen(page)
    assert "of 10,000 segments" in page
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
        for width in (1280, 390):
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
            assert MARKUP in page.inner_text("main")
            assert page.locator(".headline").bounding_box()["y"] < 200
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert (
                page.evaluate("[...document.images].map(i => i.naturalWidth > 200)") == [True] * 5
            )
        browser.close()
