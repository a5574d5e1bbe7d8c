"""The whole weekly job: a report on two models, against one group-by over the same columns."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import polars_aggmetrics as am

from .data import GRADES, Data, copies_of
from .harness import alone, race, report

OPTIONS: dict[str, Any] = {
    **{"truth": "truth", "pred": "pred", "baseline": "old", "proba": "proba"},
    **{"by": "segment", "time": "day", "stake": "stake", "cluster": "customer"},
    **{"labels": GRADES[:5], "over": 1, "under": 4},
    "rules": [
        {"metric": "mean_cost", "not_worse_by": "2%"},
        {"metric": "mean_cost", "no_alarm": True, "by": "segment"},
    ],
}


def weekly_log(rows: int) -> pl.DataFrame:
    """Five grades, 200 segments, 180 days and 200,000 customers. 3% of the rows have no truth."""
    rng, names = np.random.default_rng(0), pl.Series(GRADES[:5])
    proba = rng.dirichlet(np.full(5, 0.4), rows)
    truth = (rng.random((rows, 1)) > proba.cumsum(1)[:, :4]).sum(1)
    old = np.where(rng.random(rows) < 0.8, proba.argmax(1), rng.integers(0, 5, rows))
    columns = {
        "segment": pl.Series([f"shop {at}" for at in range(200)])[rng.integers(0, 200, rows)],
        "day": pl.Series(np.arange(rows) * 180 // rows + 20_454, dtype=pl.Int32).cast(pl.Date),
        "customer": rng.integers(0, 200_000, rows),
        "stake": rng.gamma(2, 50, rows),
        "truth": names[truth].set(pl.Series(rng.random(rows) < 0.03), None),
    }
    return pl.DataFrame(
        columns | {"old": names[old], "pred": names[proba.argmax(1)], "proba": proba}
    )


def one_group_by(path: Path) -> pl.DataFrame:
    """It reads every column that the job does."""
    right = [(pl.col(name) == pl.col("truth")).mean() for name in ("pred", "old")]
    others = pl.sum("stake"), pl.max("customer"), pl.col("proba").arr.first().sum()
    return pl.scan_parquet(path).group_by("segment", "day").agg(*right, *others).collect()


def weekly_report(path: Path) -> None:
    am.report(path, path.parent / "report.html", **OPTIONS)


def run(data: Data) -> None:
    weekly_log(data.size(5_000_000)).write_parquet(path := data.folder / "weekly.parquet")
    took = race(3, group_by=lambda: one_group_by(path), job=lambda: weekly_report(path))
    report("the report on 5M rows", took["job"] / took["group_by"], "x one group-by")
    for copies in (1, 10):
        folder = copies_of(str(path), data.folder / f"weekly-{copies}", copies)
        seconds, peak = alone(weekly_report, folder)
        report(f"the report on {5 * copies}M rows ({seconds:.0f} s)", peak, "MB peak")
