"""How often 95% intervals hold the true value, in logs drawn from a known confusion."""

import numpy as np
import polars as pl

import polars_aggmetrics as am

from .data import Data
from .harness import report
from .workload import costs_for

# A forest's out-of-fold confusion on the UCI red wines, grades 3 to 8: skewed, with rare classes.
WINE = np.array(
    [
        [0, 1, 8, 1, 0, 0],
        [1, 0, 35, 16, 1, 0],
        [0, 0, 543, 137, 1, 0],
        [0, 3, 132, 466, 37, 0],
        [0, 0, 9, 88, 101, 1],
        [0, 0, 0, 7, 9, 2],
    ]
)
METRICS = ["accuracy", "mean_cost", "quadratic_kappa", "macro_f1"]


def coverage(rows: int, logs: int, *, weighted: bool, staked: bool = False) -> dict[str, float]:
    rng, costs = np.random.default_rng(rows), costs_for(range(6))
    truth, pred = np.divmod(np.arange(36), 6)
    cells = pl.DataFrame({"truth": truth, "pred": pred, "n": WINE.ravel()})
    exact = am.Counts.from_frame(cells, truth="truth", pred="pred", count="n")
    target = exact.score(METRICS, costs=costs)
    drawn = cells[rng.choice(36, rows * logs, p=WINE.ravel() / WINE.sum())].with_columns(
        log=np.repeat(np.arange(logs), rows),
        w=rng.lognormal(0, 0.75, rows * logs),
        s=rng.lognormal(-(0.75**2) / 2, 0.75, rows * logs),
    )
    amounts = {"weight": "w" if weighted else None, "stake": "s" if staked else None}
    counts = am.count(drawn, truth="truth", pred="pred", by="log", labels=range(6), **amounts)
    found = counts.score(METRICS, costs=costs, ci=0.95)
    return found.select(
        pl.lit(target[name].item()).is_between(f"{name}_low", f"{name}_high").mean().alias(name)
        for name in METRICS
    ).row(0, named=True)


def run(data: Data) -> None:
    for rows in (30, 200, 5_000):
        bounds = {"least": 92} if rows == 30 else {"least": 93, "most": 98}
        for kind in ("plain", "weighted", "staked"):
            found = coverage(
                rows, data.size(2_000), weighted=kind == "weighted", staked=kind == "staked"
            )
            for name in ["mean_cost"] if kind == "staked" else METRICS:
                judged = {} if name == "macro_f1" or kind == "staked" else bounds
                report(f"n={rows:,}, {kind}: {name}", 100 * found[name], "% covered", **judged)
    for kind in ("plain", "weighted", "staked"):
        logs = data.size(200)
        alarms = sum(not null_slices(seed, kind).is_empty() for seed in range(logs))
        report(f"{kind} logs with a false slice", 100 * alarms / logs, "%", most=7)


def null_slices(seed: int, kind: str) -> pl.DataFrame:
    """A log with skewed costs and 120 slices, many of them tiny, of which none is different."""
    rng, rows = np.random.default_rng(seed), 5_000
    truth, pred = np.divmod(rng.choice(36, rows, p=WINE.ravel() / WINE.sum()), 6)
    keys = {
        name: rng.choice(size, rows, p=rng.dirichlet(np.full(size, 0.5)))
        for name, size in (("region", 20), ("device", 6))
    }
    log = pl.DataFrame({"truth": truth, "pred": pred, "w": rng.lognormal(0, 1.5, rows), **keys})
    amounts = {"weighted": {"weight": "w"}, "staked": {"stake": "w"}}.get(kind, {})
    counts = am.count(log, truth="truth", pred="pred", by=list(keys), labels=range(6), **amounts)
    return counts.slices("mean_cost", costs=costs_for(range(6)).to_numpy() ** 3)
