from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from support import GRADES, graded_log

import polars_aggmetrics as am

LOG = graded_log()
COSTS = am.CostMatrix.asymmetric(GRADES, over=3, under=1)
NAMES = {"truth": "grade", "pred": "pred", "labels": GRADES}
LINE = "gate log.parquet --truth grade --pred pred --labels low,medium,high --over 3 --under 1"
CHEAPER = '[[rule]]\nmetric = "mean_cost"\nnot_worse_by = 0\n'


def gate(rule, log=LOG, **options):
    return am.gate(log, [rule], **NAMES, costs=COSTS, **options)


@pytest.mark.parametrize(
    "rule",
    [
        'metric = "recall[>medium]"\nmin = 0.5\nby = ["region"]',
        'metric = "recall[high]"\nnot_worse_by = 0.05\neach_segment = true',
        'no_diagnostics = ["never_predicted"]\neach_segment = true',
    ],
)
def test_a_cheaper_challenger_that_never_predicts_the_top_grade_somewhere_fails(cli, rule):
    LOG.write_parquet("log.parquet")
    Path("rules.toml").write_text(CHEAPER)
    line = f"{LINE} --baseline old --by region --rules rules.toml --junit out.xml"
    assert cli(line).stdout.endswith("PASS: 0 fail, 0 inconclusive, 1 pass\n")
    Path("rules.toml").write_text(f"{CHEAPER}[[rule]]\n{rule}")
    assert cli(line, 1).stdout.endswith("FAIL: 1 fail, 0 inconclusive, 3 pass\n")
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")
    assert suite.find("testcase[failure]").get("name") == "region=south"


def test_no_data_exits_3_and_rules_may_share_the_config(cli):
    LOG.clear().write_parquet("log.parquet")
    Path("job.toml").write_text('by = ["region"]\n[[rule]]\nmetric = "mae"\nmax = 9')
    assert "no data" in cli(f"{LINE} --config job.toml --junit out.xml", 3).stdout
    assert ElementTree.parse("out.xml").find(".//error").get("type") == "inconclusive"


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        ({"metric": "accuracy", "min": 0.85}, "pass"),
        ({"metric": "accuracy", "min": 0.9}, "inconclusive"),
        ({"metric": "accuracy", "min": 0.95}, "fail"),
        ({"metric": "accuracy", "min": 0.5, "max": 0.8}, "fail"),
        ({"metric": "mae", "max": 0.14, "where": {"region": "north"}}, "pass"),
        ({"metric": "mae", "max": 0.14, "where": {"region": "south"}}, "fail"),
        ({"metric": "mae", "max": 9, "where": {"region": "west"}}, "inconclusive"),
        ({"metric": "mae", "max": 9, "by": "day", "where": {"region": "west"}}, "inconclusive"),
        ({"metric": "precision[high]", "min": 0, "by": "region"}, "inconclusive"),
        ({"min_rows": 3000, "min_coverage": 1}, "pass"),
        ({"min_rows": 1000, "by": "region"}, "fail"),
        ({"no_diagnostics": "never_predicted"}, "pass"),
    ],
)
def test_rules_are_judged_on_intervals(rule, status):
    result = gate(rule)
    assert result.status == status, result
    assert bool(result) == (status == "pass")
    assert result.exit_code == {"pass": 0, "fail": 1, "inconclusive": 3}[status]


@pytest.mark.parametrize("metric", ["accuracy", "mae"])
@pytest.mark.parametrize(("margin", "status"), [(0.05, "fail"), (0.4, "pass")])
def test_margins_follow_the_metrics_direction_paired_or_not(metric, margin, status):
    swapped, rule = (
        LOG.with_columns(pred="old", old="pred"),
        {"metric": metric, "not_worse_by": margin},
    )
    assert gate(rule, swapped, baseline="old").status == status
    old, new = am.count(LOG, **NAMES), am.count(swapped, **NAMES)
    assert am.gate(new, [rule], baseline=old).status == status


@pytest.mark.parametrize(
    "rule",
    [
        {"metric": "cost", "max": 1},
        {"metric": "mae", "not_worse_by": 9},
        {"min_coverage": 0},
        {"no_diagnostics": "never_predicted"},
    ],
)
@pytest.mark.parametrize("by", [[], ["region"]])
def test_no_data_never_passes(rule, by):
    for log in (LOG.clear(), LOG.with_columns(grade=None)):
        assert gate({**rule, "by": by}, log, baseline="old").status == "inconclusive"


def test_coverage_counts_the_unscored_rows():
    late = LOG.with_columns(grade=pl.when(pl.col("price") < 10).then("grade"))
    assert gate({"min_coverage": 0.9}, late).checks["value"].item() == (LOG["price"] < 10).mean()
    assert not gate({"min_coverage": 0.9}, late)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([], "at least one"),
        ({"rules": []}, "Did you mean 'rule'"),
        ([{"metric": "mae", "maxx": 1}], "Rule 1.*Did you mean 'max'"),
        ([{"metric": "mae"}], "demands nothing"),
        ([{"metric": "mae", "min_rows": 1}], "no bound"),
        ([{"max": 1}], "needs a `metric`"),
        ([{"metric": "mea", "max": 1}], "Unknown metric"),
        ([{"metric": "mae", "max": "1"}], "`max`"),
        ([{"metric": "mae", "min": 2, "max": 1}], "above"),
        ([{"metric": "mae", "max": 1, "by": "regio"}], "Did you mean 'region'"),
        ([{"metric": "mae", "max": 1, "where": {"shop": 1}}], "'shop' is not a key"),
        ([{"metric": "mae", "not_worse_by": 1}], "needs a baseline"),
        ([{"min_coverage": 90}], "0 to 1"),
        ([{"no_diagnostics": "never_predicte"}], "Did you mean 'never_predicted'"),
    ],
)
def test_rules_that_cannot_be_understood_are_errors(rules, message):
    with pytest.raises(am.AggMetricsError, match=message):
        am.gate(am.count(LOG, **NAMES, by="region"), rules)


def test_a_source_with_no_rules_is_refused_beside_others():
    with pytest.raises(am.AggMetricsError, match="at least one"):
        am.Rules([{"min_rows": 1}], [])
