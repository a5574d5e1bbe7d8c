"""Seeded logs scored by us, by aggmetrics and by scikit-learn."""

import itertools

import numpy as np
import polars as pl
import pytest
from aggmetrics import IndicatorMatrix
from sklearn import metrics as sk
from support import AVERAGES, CONVENTIONS, MEASURES, MODES, P, close, evaluate, oracle, random_log

import polars_aggmetrics as am

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn", "ignore:::aggmetrics")


@pytest.mark.parametrize("task", ["multiclass", "ordinal"])
@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_average_and_convention(measure, task):
    seed = MEASURES.index(measure)
    classes = 2 + seed % 4
    frame = random_log(seed, rows=50, classes=classes, segments=6)
    grid = list(itertools.product(AVERAGES, CONVENTIONS))
    scores = [
        P.agg.measure("y", measure, average=a, undefined=u, task=task, labels=range(classes)).alias(
            f"{a} {u}"
        )
        for a, u in grid
    ]
    found = frame.lazy().group_by("g").agg(scores).collect()
    for segment, *values in found.rows():
        rows = frame.filter(g=segment)
        matrix = IndicatorMatrix(
            rows["y"].to_numpy(), rows["p"].to_numpy(), task, n_classes=classes
        )
        for (average, undefined), value in zip(grid, values, strict=True):
            weightless = average == "weighted" and task == "ordinal" and rows["y"].max() == 0
            expected = None if weightless else oracle(matrix, measure, average, undefined)
            assert value == close(expected), (segment, average, undefined)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("classes", "declared"), [(5, True), (5, False), (40, True)])
def test_against_scikit_learn(mode, weight, classes, declared):
    frame = random_log(classes + MODES.index(mode), classes=classes)
    y, p = frame["y"].to_numpy(), frame["p"].to_numpy()
    theirs = {"sample_weight": weight and frame["w"].to_numpy()}
    ours = {"labels": range(classes) if declared else None, "weight": weight}
    labels = np.arange(classes) if declared else np.union1d(y, p)
    pairs = [
        (P.agg.accuracy("y", **ours), sk.accuracy_score(y, p, **theirs)),
        (P.agg.mae("y", **ours), sk.mean_absolute_error(y, p, **theirs)),
        (P.agg.mse("y", **ours), sk.mean_squared_error(y, p, **theirs)),
        (P.agg.matthews_corrcoef("y", **ours), sk.matthews_corrcoef(y, p, **theirs)),
        (P.agg.recall("y", **ours), sk.balanced_accuracy_score(y, p, **theirs)),
    ]
    for weighting in (None, "linear", "quadratic"):
        kappa = sk.cohen_kappa_score(y, p, labels=np.arange(classes), weights=weighting, **theirs)
        pairs.append((P.agg.cohen_kappa("y", weighting=weighting, **ours), kappa))
    for average in ("macro", "weighted", "micro"):
        mine = {"average": average, "undefined": "zero", **ours}
        other = {"average": average, "zero_division": 0, "labels": labels, **theirs}
        pairs += [
            (P.agg.precision("y", **mine), sk.precision_score(y, p, **other)),
            (P.agg.jaccard("y", **mine), sk.jaccard_score(y, p, **other)),
            (P.agg.fbeta("y", 1.5, **mine), sk.fbeta_score(y, p, beta=1.5, **other)),
        ]
    assert evaluate(mode, frame, [a for a, _ in pairs]) == close([b for _, b in pairs])

    cells = evaluate(mode, frame, P.agg.confusion("y", **ours))
    assert [(c["truth"], c["pred"]) for c in cells] == list(itertools.product(labels, labels))
    matrix = sk.confusion_matrix(y, p, labels=labels, **theirs)
    assert [c["count"] for c in cells] == close(list(matrix.ravel()))
    tables = sk.multilabel_confusion_matrix(y, p, labels=labels, **theirs)
    found = evaluate(mode, frame, P.agg.per_class("y", **ours))
    assert [c[k] for c in found for k in ("tn", "fp", "fn", "tp")] == close(list(tables.ravel()))


@pytest.mark.parametrize("classes", [4, 40])
@pytest.mark.parametrize("seed", range(3))
def test_row_losses_and_thresholds_against_numpy(run, seed, classes):
    frame = random_log(seed, classes=classes)
    y, p, w, s = (frame[name].to_numpy() for name in "ypws")
    prices = np.random.default_rng(seed).normal(size=(classes, classes))
    options = {"labels": range(classes), "weight": "w"}
    per_class = [np.average(abs(p - y)[y == c], weights=w[y == c]) for c in np.unique(y)]
    pairs = [
        (P.agg.cost("y", prices, stake="s", **options), (prices[y, p] * w * s).sum()),
        (P.agg.mean_cost("y", prices, stake="s", **options), np.average(prices[y, p] * s, 0, w)),
        (P.agg.within("y", 2, **options), np.average(abs(p - y) <= 2, weights=w)),
        (P.agg.over_rate("y", **options), np.average(p > y, weights=w)),
        (P.agg.under_rate("y", **options), np.average(p < y, weights=w)),
        (P.agg.mae("y", average="macro", **options), np.mean(per_class)),
    ]
    assert run(frame, [a for a, _ in pairs]) == close([b for _, b in pairs])
    sizes = [p == y, abs(p - y) == 1, abs(p - y) > 1, p > y, p < y]
    assert list(run(frame, P.agg.errors("y")).values()) == [size.sum() for size in sizes]
    thresholds = run(frame, P.agg.per_threshold("y", **options))
    assert [part["above"] for part in thresholds] == list(range(classes - 1))
    for k, part in enumerate(thresholds):
        cells = [(y > k) & (p > k), (y <= k) & (p > k), (y > k) & (p <= k), (y <= k) & (p <= k)]
        assert [part[c] for c in ("tp", "fp", "fn", "tn")] == close([w[c].sum() for c in cells])


@pytest.mark.parametrize("task", ["multiclass", "ordinal"])
@pytest.mark.parametrize("labels", [None, range(3), range(40)])
@pytest.mark.parametrize("weight", [None, "w"])
def test_dominance_against_its_definition(task, labels, weight):
    frame = random_log(5, rows=600, classes=3, segments=200).with_columns(
        o=pl.when(pl.col("times") > 0).then(pl.when(pl.col("s") > 20).then("y").otherwise("g") % 3)
    )
    dominance = P.agg.dominance("y", "o", task=task, labels=labels, weight=weight)
    found = dict(frame.group_by("g").agg(dominance).rows())
    assert set(found.values()) == {"dominates", "dominated", "equivalent", "incomparable", None}
    for (segment,), rows in frame.drop_nulls().group_by("g"):
        y, w = rows["y"].to_numpy(), rows["w"].to_numpy() if weight else np.ones(len(rows))

        def errors(p, y=y, w=w):
            if task == "ordinal":
                return [w[((y > k) == up) & ((p > k) != up)].sum() for k in (0, 1) for up in (0, 1)]
            return [w[(y == a) & (p == b)].sum() for a, b in itertools.permutations(range(3), 2)]

        gap = np.subtract(errors(rows["p"].to_numpy()), errors(rows["o"].to_numpy()))
        expected = [["equivalent", "dominated"], ["dominates", "incomparable"]]
        assert found[segment] == expected[int(gap.min() < 0)][int(gap.max() > 0)]


@pytest.mark.parametrize("classes", [2, 6, 30])
@pytest.mark.parametrize("shape", ["list", "array", "struct"])
def test_decisions_against_numpy(classes, shape):
    rng = np.random.default_rng(classes)
    proba, prices = rng.dirichlet(np.ones(classes), 200), rng.normal(size=(classes, classes))
    column = {"array": P, "list": P.arr.to_list(), "struct": P.arr.to_struct()}[shape]
    frame = pl.DataFrame({"p": proba}).select(column)
    labels = range(10, 10 + classes)
    costs = am.CostMatrix(prices, labels)
    results = [P.agg.decide(costs), P.agg.argmax(labels), P.agg.expected_costs(costs)]
    for out in (frame.select(results), frame.lazy().select(results).collect()):
        assert out["p_decide"].to_list() == list((proba @ prices).argmin(1) + 10)
        assert out["p_argmax"].to_list() == list(proba.argmax(1) + 10)
        expected = out["p_expected_costs"].struct.unnest().to_numpy()
        np.testing.assert_allclose(expected, proba @ prices, atol=1e-12)
