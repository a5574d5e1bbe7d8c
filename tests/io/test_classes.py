"""Which column, row or category is which class."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import polars_aggmetrics as am

GRADES = ["low", "medium", "high"]


def scored(cli, text, flags, code=0):
    Path("log.csv").write_text(text)
    result = cli(f"score log.csv --truth y {flags} --format json", code)
    return (None if code else json.loads(result.stdout)[0]), result.stderr


def test_the_order_of_columns_is_no_scale_without_a_word(cli):
    text = "y,p_high,p_low,p_medium\nmedium,0.8,0.1,0.1\n"
    flags = "--proba p_high,p_low,p_medium --over 3 --under 1"
    assert "['high', 'low', 'medium']" in scored(cli, text, flags)[1]
    found, told = scored(cli, text, f"{flags} --labels low,medium,high")
    assert (found["mae"], found["cost"], told) == (1, 3, "")


def test_integers_keep_their_own_order(cli):
    flags = "--proba p_1,p_10,p_2 --decide --over 1 --under 1"
    assert scored(cli, "y,p_1,p_10,p_2\n2,0.4,0.35,0.25\n", flags)[0]["cost"] == 0


@pytest.mark.parametrize("pattern", ["{}_prob", "p_{}", "P({})", "model.{}.score", "prob{}"])
@pytest.mark.parametrize("case", [str, str.upper, str.title])
def test_names_that_hold_the_labels_overrule_position(pattern, case):
    high, low = (pattern.format(case(label)) for label in ("high", "low"))
    log = pl.DataFrame({"y": ["high", "low"], high: [0.9, 0.2], low: [0.1, 0.8]})
    counts = am.count(log, truth="y", proba=[high, low], labels=["low", "high"])
    assert counts.score("accuracy")["accuracy"].item() == 1


def test_ordered_chunks_share_one_scale():
    def chunk(labels):
        return pa.DictionaryArray.from_arrays(pa.array([0, 1]), pa.array(labels), ordered=True)

    column = pa.chunked_array([chunk(["low", "high"]), chunk(GRADES)])
    assert am.count(pa.table({"y": column}), truth="y", pred="y").scale() == tuple(GRADES)


def test_intervals_and_enums_through_arrow():
    cut = pd.DataFrame({"y": [0, 1], "band": pd.cut([1, 7], [0, 5, 10])})
    assert am.count(cut, truth="y", pred="y", by="band").segments()["n"].to_list() == [1, 1]
    enum = pa.table(pl.DataFrame({"y": GRADES}, {"y": pl.Enum(GRADES)}))
    assert am.count(enum, truth="y", pred="y").scale() == tuple(GRADES)


def test_cost_files_are_never_read_transposed(cli):
    flags = "--pred p --costs c.csv --metric cost"
    Path("c.csv").write_text(",Actual,\n,low,high\nlow,0,1\nhigh,100,0\n")
    assert "truth" in scored(cli, "y,p\nlow,high\n", flags, 2)[1]
    Path("c.csv").write_text("actual,predicted,cost\nlow,high,100\nhigh,low,1\n")
    assert scored(cli, "y,p\nlow,high\n", flags)[0]["cost"] == 100


def test_labels_that_differ_by_a_leading_zero(cli):
    found, _ = scored(cli, "y,p\n010,10\n10,10\n", "--pred p --labels 010,10")
    assert found["accuracy"] == 0.5


@pytest.mark.parametrize("labels", [["ok", "fraud"], [0, 1]])
def test_actions_are_counted_at_the_cost_of_the_expression(labels):
    costs = am.CostMatrix([[0, 9, 1], [20, 0, 2]], labels, ["pass", "block", "review"])
    log = pl.DataFrame({"y": labels * 2, "q": [0.01, 0.02, 0.3, 0.99]})
    log = log.with_columns(p=am.decide("q", costs))
    expected = log.select(am.cost("p", "y", costs)).item()
    assert expected == 21
    assert am.count(log, truth="y", pred="p").score("cost", costs=costs)["cost"].item() == expected
    found = am.compare(log, truth="y", baseline="p", candidate="p", metrics="cost", costs=costs)
    assert found["candidate"].item() == expected


def test_grouped_tables_and_label_sets_on_the_command_line(cli):
    assert scored(cli, "y,p,k\n1,1,3\n1,0,1\n", "--pred p --count k")[0]["accuracy"] == 0.75
    sets = 'y,p\n"[""a"",""b""]","[""b"",""a""]"\n"[""a""]",[]\n'
    assert scored(cli, sets, "--pred p --task multilabel")[0]["subset_accuracy"] == 0.5
