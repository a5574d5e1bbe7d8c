"""Choose which claims to review, when a review has a fee and the team has only so many hours.

The claims are simulated. Their model ranks them well, but was trained on balanced classes, so it
overstates the chance of fraud.
"""

import numpy as np
import polars as pl

import polars_aggmetrics as am

FEE, REVIEWS_PER_DAY = 40, 25

# A fraud that is paid loses its amount. A review stops it, and costs the fee whatever it finds.
costs = am.CostMatrix(
    [[0, 0], [1, 0]], ["honest", "fraud"], actions=["pay", "review"], fixed=[0, FEE]
)


def simulate(days: int, per_day: int) -> pl.DataFrame:
    rng, rows = np.random.default_rng(0), days * per_day
    odds = np.exp(rng.normal(-4, 1.5, rows))
    return pl.DataFrame(
        {
            "day": np.arange(rows) // per_day,
            "amount": rng.lognormal(6, 1, rows).round(),
            "truth": np.where(rng.random(rows) < odds / (1 + odds), "fraud", "honest"),
            "p_fraud": 20 * odds / (1 + 20 * odds),
        }
    )


claims = simulate(days=120, per_day=400)
past, coming = claims.filter(pl.col("day") < 60), claims.filter(pl.col("day") >= 60)

policy = am.fit_policy(past, truth="truth", proba="p_fraud", costs=costs, stake="amount")
print(policy)

riskiest = pl.col("p_fraud").rank("ordinal", descending=True).over("day") <= REVIEWS_PER_DAY
rules = {
    "pay everything": pl.lit("pay"),
    "review the riskiest": pl.when(riskiest).then(pl.lit("review")).otherwise(pl.lit("pay")),
    "allocate the reviews": am.allocate(
        policy.calibrate("p_fraud"),
        costs=costs,
        capacity={"review": REVIEWS_PER_DAY},
        stake="amount",
    ).over("day"),
    "the policy, uncapped": policy.decide("p_fraud", stake="amount"),
}

print(f"\nPer day, on later claims, with room for {REVIEWS_PER_DAY} reviews:")
days, decision = coming["day"].n_unique(), pl.col("decision")
for name, rule in rules.items():
    reviews, cost = (
        coming.with_columns(decision=rule)
        .select(
            (decision == "review").sum(), decision.agg.cost("truth", costs=costs, stake="amount")
        )
        .row(0)
    )
    print(f"{name:<22}{reviews / days:5.1f} reviews, cost {cost / days:6,.0f}")
