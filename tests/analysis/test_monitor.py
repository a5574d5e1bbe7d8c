from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from support import count

import polars_aggmetrics as am
from benchmarks.weekly import caught, daily_counts, false_alarms
from polars_aggmetrics._analysis.monitoring.evidence import Periods, _History
from polars_aggmetrics._analysis.monitoring.monitor import Monitor


def days(errors, rows=200, labelled=None):
    """A day per number of errors. `labelled` maps a day to how many of its rows have a truth."""
    day, row = np.divmod(np.arange(len(errors) * rows), rows)
    known = np.array([(labelled or {}).get(each, rows) for each in range(len(errors))])
    log = pl.DataFrame({"day": day, "p": row >= rows - np.array(errors)[day]})
    return log.with_columns(y=pl.when(pl.Series(row < known[day])).then(False))


def watch(log, **options):
    return count(log, by="day").monitor("day", "accuracy", **options)


def test_healthy_years_rarely_raise_an_alarm():
    assert false_alarms(np.random.default_rng(0), 14) <= 0.075


def test_a_rise_is_caught_in_three_weeks():
    assert caught(np.random.default_rng(0), 30, start=60, days=21) >= 0.9


def test_only_the_broken_segment_is_named():
    rng = np.random.default_rng(1)
    healthy = daily_counts(rng, np.full(60, 0.1), segments=20)
    broken = daily_counts(rng, np.repeat([0.1, 0.2], [45, 15]))
    found = healthy.update(broken).monitor("day", "accuracy").filter(status="alarm")
    assert set(found["segment"]) == {0}
    assert found["day"].min() >= 45
    assert found["day"].max() == 59


def test_an_improvement_and_one_freak_day_are_no_alarm():
    assert "alarm" not in watch(days([20, 22] * 15 + [2] * 20))["status"]
    assert "alarm" not in watch(days([20, 22] * 15 + [150] + [20, 22] * 5))["status"]


def test_an_alarm_stands_until_the_level_recovers():
    status = watch(days([20, 22] * 15 + [60] * 40 + [20, 22] * 10))["status"]
    assert set(status[:28]) == {"reference"}
    assert set(status[35:70]) == {"alarm"}
    assert status[-1] == "ok"


def test_days_that_wait_for_labels_are_not_judged_but_older_short_ones_are():
    found = watch(days([20, 22] * 20, labelled={30: 100, 38: 120, 39: 0}))
    assert found.filter(status="incomplete").select("day", "evidence", "note").rows() == [
        (38, None, "60% labelled, where 100% is usual"),
        (39, None, "no labels yet"),
    ]
    assert found.select("status", "note").row(30) == ("ok", "50% labelled, where 100% is usual")


def test_a_log_that_is_always_partly_labelled_is_complete():
    found = watch(days([0] * 30, labelled=dict.fromkeys(range(30), 50)))
    assert "incomplete" not in found["status"]


def test_gaps_and_a_short_history_are_named():
    found = watch(days([20] * 10).filter(~pl.col("day").is_in([4, 5])))
    assert set(found["status"]) == {"reference"}
    assert found["note"].drop_nulls().to_list() == [
        "after a gap of 2 period(s)",
        "too short a history: 8 of 29 complete periods",
    ]


def test_bad_arguments():
    with pytest.raises(am.AggMetricsError, match="date, time or number"):
        watch(days([1]).cast({"day": pl.String}))
    with pytest.raises(am.AggMetricsError, match="reference"):
        watch(days([1]), reference=1)
    with pytest.raises(am.AggMetricsError, match="overlap"):
        count(days([1, 2]), by="day").rolling("day", 2).monitor("day", "accuracy")


@pytest.mark.parametrize(
    ("errors", "labelled", "status"),
    [
        ([20, 22] * 20, {}, "pass"),
        ([20, 22] * 15 + [60] * 10, {}, "fail"),
        ([20, 22] * 15 + [60] * 10, {38: 100, 39: 100}, "fail"),
        ([20, 22] * 5, {}, "inconclusive"),
    ],
)
def test_the_gate_reads_the_latest_complete_period(errors, labelled, status):
    log = days(errors, labelled=labelled).with_columns(
        day=date(2026, 1, 1) + pl.col("day") * pl.lit(timedelta(days=1))
    )
    rules = [{"metric": "accuracy", "no_alarm": True}]
    assert am.gate(log, rules, truth="y", pred="p", time="day").status == status
    assert am.gate(count(log, by="day"), rules).status == status


def test_no_alarm_needs_a_time():
    with pytest.raises(am.AggMetricsError, match="time"):
        am.gate(count(days([1])), [{"metric": "accuracy", "no_alarm": True}])


def stormy(seed, broken, segments=6):
    """120 days of storms that hit all segments and both models. Segment 0 breaks on day 60."""
    rng, size = np.random.default_rng(seed), 120 * segments * 150
    day, segment = np.divmod(np.arange(size) // 150, segments)
    y = rng.random(size) < 1 / (1 + np.exp(1.5 - rng.normal(0, 0.8, 120)[day]))
    p, old = (np.where(rng.random(size) < 0.3, y, rng.random(size) < 0.1) for _ in range(2))
    hit = (segment == 0) & (day >= 60)
    p[hit] = broken(rng, p[hit])
    return pl.DataFrame({"day": day, "g": segment, "y": y, "p": p, "old": old})


def alarms(log, **options):
    counts = count(log, by=[key for key in ("g", "day") if key in log], **options)
    return counts.monitor("day", "accuracy").filter(status="alarm")


def shuffled(rng, pred):
    return rng.permutation(pred)


def test_controls_find_a_break_that_storms_hide():
    log = stormy(0, shuffled)
    assert alarms(stormy(0, lambda rng, pred: pred), baseline="old").is_empty()
    for found, signal in (
        (alarms(log), "segments"),
        (alarms(log.filter(g=0).drop("g"), baseline="old"), "baseline"),
    ):
        assert found["signal"].unique().to_list() == [signal]
        assert found["day"].to_list() == list(range(found["day"][0], 120))
        assert found["day"][0] < 80
        assert abs(found["since"][-1] - 60) <= 3


def test_a_stuck_model_needs_no_labels_to_be_caught():
    log = stormy(1, lambda rng, pred: False).with_columns(y=pl.when(pl.col("day") < 60).then("y"))
    first = alarms(log).row(0, named=True)
    assert (first["g"], first["signal"], first["since"]) == (0, "predictions", 60)
    assert first["day"] < 70


def test_a_break_in_every_segment_is_caught_by_the_total():
    log = days([20, 22] * 20 + [32] * 20).with_columns(g=pl.int_range(pl.len()) % 10)
    found = alarms(log).filter(day=59)
    assert (found.height, set(found["signal"])) == (10, {"total"})


def test_the_excess_is_the_loss_beyond_the_usual_since_the_onset():
    last = alarms(days([20, 22] * 20 + [61] * 100)).row(-1, named=True)
    assert (last["day"], last["since"], last["excess"]) == (139, 40, pytest.approx(4_000))


def test_a_short_history_does_not_understate_the_autocorrelation():
    periods = Periods(*np.zeros((6, 11), np.int64))._replace(
        time=np.arange(11.0), level=np.array([0, 1, 0, -1, 0] * 2 + [0.0]), noise=np.zeros(11)
    )
    history, series = _History(periods, 1), np.zeros(1, np.int64)
    for at in np.arange(10)[:, None]:
        history.learn(at, periods.level[at])
    found = history.scores(np.array([10]), *history.usual(series), series > 0)
    assert found[2].item() == pytest.approx(0.1)


def test_small_perfect_periods_raise_no_alarm():
    log = pl.concat(
        [days([0, 1] * 20, rows=2_000), days([0] * 80, rows=3).filter(pl.col("day") >= 40)]
    )
    assert "alarm" not in watch(log)["status"]


def test_one_broken_segment_brings_no_alarm_on_the_others():
    day, shop = np.divmod(np.arange(96_000) // 50, 32)
    rate = np.where((shop == 9) & (day >= 45), 1, 0.1)
    wrong = np.random.default_rng(0).random(len(day)) < rate
    log = pl.DataFrame({"y": False, "p": wrong, "day": day, "shop": shop})
    counts = am.count(log, truth="y", pred="p", by=["shop", "day"])
    assert "alarm" in counts.rollup("day").monitor("day", "accuracy")["status"]
    assert set(counts.monitor("day", "accuracy").filter(status="alarm")["shop"]) == {9}


def test_each_model_is_watched_alone_with_its_share_of_alpha():
    log = days([20, 22] * 15 + [45] * 10).with_columns(steady=days([20, 22] * 20)["p"])
    found = am.count(log, truth="y", models=["p", "steady"], by="day").monitor("day", "accuracy")
    assert found.filter(model="p").drop("model").equals(watch(log, alpha=0.025))
    assert "alarm" not in found.filter(model="steady")["status"]


def test_a_period_has_the_interval_of_its_score():
    counts = count(days([20, 22] * 20), by="day")
    found, scores = counts.monitor("day", "accuracy", ci=0.8), counts.score("accuracy", ci=0.8)
    for end in ("low", "high"):
        assert found[end].to_list() == pytest.approx(scores[f"accuracy_{end}"].to_list())


def test_notes_name_what_a_period_lacks():
    log, day = days([20, 22] * 20 + [200]), pl.col("day")
    lost = (day == 30) | ((day == 31) & (pl.int_range(pl.len()) % 5 == 0))
    log = log.with_columns(p=pl.when(~lost).then("p"), day=pl.when(day != 5).then(day))
    assert watch(log).drop_nulls("note").select("day", "note").rows() == [
        (6, "after a gap of 1 period(s)"),
        (30, "no predictions"),
        (31, "40 rows have no prediction"),
        (40, "far worse than any usual period"),
        (None, "no time"),
    ]


def test_the_excess_is_in_units_of_weight():
    log = days([20, 22] * 20 + [61] * 10).with_columns(w=2.5)
    assert alarms(log, weight="w")["excess"][-1] == pytest.approx(40 * 10 * 2.5)


def test_the_total_blames_only_the_segments_that_got_worse():
    shop = pl.int_range(pl.len()) % 200 // 20
    wrong = pl.int_range(pl.len()) % 20 < 2 + ((pl.col("day") >= 40) & (shop < 8))
    noise = pl.Series(np.random.default_rng(0).random(12_000) < 0.02)
    found = alarms(days([0] * 60).with_columns(g=shop, p=wrong | noise)).filter(day=59)
    assert found.filter(signal="total").height
    assert set(found["g"]) == set(range(8))


def test_a_shift_in_the_mix_of_predictions_needs_no_labels_either():
    log = stormy(2, lambda rng, pred: pred | (rng.random(len(pred)) < 0.25))
    found = alarms(log.with_columns(y=pl.when(pl.col("day") < 60).then("y")))
    assert found.select("g", "signal").unique().rows() == [(0, "predictions")]


def test_a_segment_is_set_against_others_rows_of_the_same_true_class():
    day, g = np.divmod(np.arange(60_000) // 200, 5)
    rng = np.random.default_rng(0)
    y = rng.random(60_000) < np.where((g == 0) & (day >= 40), 0.6, 0.2)
    log = pl.DataFrame({"day": day, "g": g, "y": y, "p": y & (rng.random(60_000) < 0.5)})
    assert alarms(log).filter(g=0)["signal"].unique().to_list() == ["level"]
    monitor = Monitor(
        count(log, by=["g", "day"])._table, "day", "accuracy", None, "exclude", 28, 0.95, 0
    )
    (against,) = (each for each in monitor._every_signal if each.name == "segments")
    assert abs(against.level[40:60].mean()) < 0.05
