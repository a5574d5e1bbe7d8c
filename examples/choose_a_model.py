"""From scikit-learn's `cross_val_predict` to the model to ship. It needs scikit-learn."""

import numpy as np
import polars as pl
from sklearn import datasets, dummy, linear_model, model_selection, neighbors, tree

import polars_aggmetrics as am

# A year's progression of diabetes in 442 patients, cut into three grades.
features, progression = datasets.load_diabetes(return_X_y=True)
grade = np.digitize(progression, [100, 200])
candidates = {
    "always the prior": dummy.DummyClassifier(),
    "logistic": linear_model.LogisticRegression(C=100),
    "neighbours": neighbors.KNeighborsClassifier(25),
    "deep tree": tree.DecisionTreeClassifier(random_state=0),
}
out_of_fold = {
    name: model_selection.cross_val_predict(model, features, grade, method="predict_proba")
    for name, model in candidates.items()
}
log = pl.DataFrame({"grade": grade, **out_of_fold})

# Each model takes the decision of least expected cost, and a step too low costs 3 steps too high.
options = {"truth": "grade", "models": list(candidates), "decide": True}
costs = am.StepCosts(over=1, under=3)
board = am.leaderboard(log, **options, metric="mean_cost", costs=costs)
print(board.select("model", "value", "behind_low", "behind_high", "contender"))

# The price of 3 is a guess, so see whether the choice holds from 2 to 5.
stretches = am.break_even(log, **options, ratios=(2, 5))
leader = board.row(0, named=True)
holds = all(leader["model"] in contenders for contenders in stretches["contenders"])
print(f"Ship {leader['model']!r}, and expect a cost of {leader['expected']:.2f} per patient.")
print(f"It {'is' if holds else 'is not'} a contender at every price from 2 to 5.")
