"""Properties that are worked out numerically, against those known from the formulas."""

import math
import pickle

import aggmetrics
import numpy as np
import pytest
from support import MEASURES, count, random_log

import polars_aggmetrics as am

TABLE = {row["name"]: row for row in am.measures().to_dicts()}
SIGNED = {"informedness", "markedness", "mcc", "kappa"}


def test_the_table_lists_them_all():
    assert list(TABLE) == [*MEASURES, "selection_rate", "prevalence"]


@pytest.mark.parametrize("name", MEASURES)
def test_known_properties(name):
    row, known = TABLE[name], aggmetrics.get_measure(name)
    for fact in ("greater_is_better", "decomposable", "skew_invariant"):
        assert row[fact] == getattr(known, fact), fact
    assert (row["low"], row["high"]) == (-1 if name in SIGNED else 0, 1)
    counts = count(random_log(3, rows=200, segments=20), by="g")
    scores = counts.score(f"macro_{alias}" for alias in [name, *row["aliases"]])[:, 3:].drop_nulls()
    assert all(column.equals(scores[:, 0]) for column in scores)
    assert scores[:, 0].is_between(row["low"] - 1e-12, row["high"] + 1e-12).all()
    assert "wrong_direction" not in counts.diagnose(f"macro_{name}")["code"]
    assert pickle.loads(pickle.dumps(am.metric(name))) == am.metric(name)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda tp, fp, fn, tn: tp / (tp + 0.3 * fp + 0.7 * fn), (0, 1, True, False)),
        (lambda tp, fp, fn, tn: np.sqrt(tp / (tp + fn)), (0, 1, False, True)),
        (lambda tp, fp, fn, tn: tp - 2 * fp, (-math.inf, math.inf, False, False)),
        (lambda tp, fp, fn, tn: (tp - 3 * fn) / (tp + fn), (-3, 1, True, True)),
    ],
)
def test_a_custom_measure_is_worked_out(formula, expected):
    assert am.measures(am.Measure("mine", formula)).row(-1)[3:] == expected
