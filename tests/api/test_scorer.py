import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, ensemble, linear_model, metrics, model_selection, svm
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.tree import DecisionTreeClassifier

import polars_aggmetrics as am

X, Y = make_classification(300, n_informative=5, n_classes=3, random_state=0)
GRADES = ["low", "medium", "high"]
WORDS = np.array(GRADES)[Y]
COSTS = am.CostMatrix.asymmetric(GRADES, over=5, under=1)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("macro_f1", "f1_macro"), ("mae", "neg_mean_absolute_error"), ("accuracy", "accuracy")],
)
def test_it_matches_the_built_in_scorers(ours, theirs):
    scorer = pickle.loads(pickle.dumps(am.make_scorer(ours)))
    found = cross_val_score(LogisticRegression(), X, Y, scoring=scorer)
    np.testing.assert_allclose(found, cross_val_score(LogisticRegression(), X, Y, scoring=theirs))


def test_label_sets_ordered_categories_and_weights():
    rows, tags = make_multilabel_classification(random_state=0)
    tree = DecisionTreeClassifier(random_state=0)
    found = cross_val_score(tree, rows, tags, scoring=am.make_scorer("micro_f1"))
    np.testing.assert_allclose(found, cross_val_score(tree, rows, tags, scoring="f1_micro"))
    model, ordered = tree.fit(X[:99], WORDS[:99]), pd.Series(pd.Categorical(WORDS, GRADES, True))
    steps = abs(np.array([GRADES.index(word) for word in model.predict(X)]) - Y)
    assert am.make_scorer("mae")(model, X, ordered, Y) == pytest.approx(-np.average(steps, 0, Y))


@pytest.mark.parametrize("trained", [Y >= 0, Y != 1])
def test_decisions_match_columns_by_class(trained):
    model = LogisticRegression().fit(X[trained], WORDS[trained])
    places = [GRADES.index(word) for word in model.classes_]
    decided = (model.predict_proba(X) @ COSTS.to_numpy()[places]).argmin(1)
    assert (
        am.make_scorer("cost", COSTS, decide=True)(model, X, WORDS)
        == -COSTS.to_numpy()[Y, decided].sum()
    )
    assert am.make_scorer("mae", COSTS, decide=True)(model, X, WORDS) == -abs(decided - Y).mean()


def test_a_parallel_grid_search_prefers_the_cheaper_model():
    scorer = am.make_scorer("mean_cost", COSTS, decide=True)
    search = GridSearchCV(
        DecisionTreeClassifier(max_depth=3, random_state=0),
        {"ccp_alpha": [1, 0]},
        scoring=scorer,
        n_jobs=2,
        cv=2,
    )
    assert search.fit(X, WORDS).best_params_ == {"ccp_alpha": 0}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: am.make_scorer("macro_f11x"), "Unknown metric"),
        (lambda: am.make_scorer("mean_cost"), "needs `costs`"),
        (lambda: am.make_scorer("mae", decide=True), "needs `costs`"),
        (
            lambda: am.make_scorer("mae", COSTS, decide=True)(RidgeClassifier().fit(X, Y), X, Y),
            "predict_proba",
        ),
        (
            lambda: am.make_scorer("mae", COSTS, decide=True)(LogisticRegression().fit(X, Y), X, Y),
            "classes_",
        ),
    ],
)
def test_bad_scorers(call, message):
    with pytest.raises(am.AggMetricsError, match=message):
        call()


def test_weights_are_routed_as_for_scikit_learns_own_scorers():
    from sklearn import config_context
    from sklearn.exceptions import UnsetMetadataPassedError
    from sklearn.metrics import accuracy_score, make_scorer
    from sklearn.model_selection import cross_val_score
    from sklearn.naive_bayes import GaussianNB

    rng = np.random.default_rng(0)
    features, params = rng.normal(size=(90, 2)), {"sample_weight": rng.gamma(1, size=90)}
    y = (features[:, 0] + rng.normal(size=90) > 0).astype(int)
    with config_context(enable_metadata_routing=True):
        model = GaussianNB().set_fit_request(sample_weight=False)
        ours, theirs = (
            cross_val_score(
                model, features, y, params=params, scoring=s.set_score_request(sample_weight=True)
            )
            for s in (am.make_scorer("accuracy"), make_scorer(accuracy_score))
        )
        assert ours == pytest.approx(theirs)

        def unrequested(scoring):
            """Before 1.10 it refuses the weights, and from then on it asks for them by itself."""
            try:
                return (
                    cross_val_score(model, features, y, params=params, scoring=scoring)
                    .round(9)
                    .tolist()
                )
            except UnsetMetadataPassedError:
                return "refused"

        assert unrequested(am.make_scorer("accuracy")) == unrequested(make_scorer(accuracy_score))


def test_the_scorer_works_in_a_dict_and_tunes_a_threshold():
    from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
    from sklearn.naive_bayes import GaussianNB

    rng = np.random.default_rng(0)
    features = rng.normal(size=(90, 2))
    y = (features[:, 0] + rng.normal(size=90) > 0).astype(int)
    scoring = {"ours": am.make_scorer("accuracy"), "theirs": "accuracy"}
    search = GridSearchCV(GaussianNB(), {}, scoring=scoring, refit=False)
    found = search.fit(features, y, sample_weight=rng.gamma(1, size=90)).cv_results_
    assert found["mean_test_ours"] == pytest.approx(found["mean_test_theirs"])
    ours, theirs = (
        TunedThresholdClassifierCV(GaussianNB(), scoring=each, thresholds=10).fit(features, y)
        for each in scoring.values()
    )
    assert ours.best_threshold_ == pytest.approx(theirs.best_threshold_)


def test_a_tuned_threshold_is_not_won_by_an_undefined_value():
    X, y = datasets.make_classification(400, random_state=0)
    found = [
        model_selection.TunedThresholdClassifierCV(
            linear_model.LogisticRegression(), scoring=scoring, cv=2, thresholds=15
        )
        .fit(X, y)
        .best_threshold_
        for scoring in (
            "matthews_corrcoef",
            am.make_scorer("matthews_corrcoef"),
            am.make_scorer("matthews_corrcoef", undefined="zero"),
        )
    ]
    assert found[1:] == [found[0]] * 2


def test_label_sets_and_margins_score_as_in_scikit_learn():
    X, sets = datasets.make_multilabel_classification(200, allow_unlabeled=False, random_state=0)
    forest = ensemble.RandomForestClassifier(5, max_depth=3, random_state=0).fit(X, sets)
    margins = svm.LinearSVC().fit(X, y := sets.argmax(1))
    for ours, theirs, model, target in (
        ("macro_roc_auc", "roc_auc", forest, sets),
        ("samples_f1", "f1_samples", forest, sets),
        ("top_2_accuracy", "top_k_accuracy", margins, y),
    ):
        expected = metrics.get_scorer(theirs)(model, X, target)
        assert am.make_scorer(ours)(model, X, target) == pytest.approx(expected)
