"""The FLAML learner and the AutoGluon model, with the real packages. ci/test-automl runs this."""

import pickle

import numpy as np
import pandas as pd
import pytest
from autogluon.tabular import TabularPredictor
from flaml import AutoML
from sklearn.metrics import accuracy_score, r2_score

from boostcore.integrations.autogluon import BoostModel
from boostcore.integrations.flaml import BoostLearner

rng = np.random.default_rng(0)
X = pd.DataFrame({"amount": rng.normal(size=900), "shop": rng.choice(["north", "south", "west"], 900)})
y = 2 * X["amount"] + 3 * (X["shop"] == "west") + rng.normal(size=900) / 4
TARGETS = {
    "regression": y,
    "binary": y > 1,
    "multiclass": pd.Series(np.array(["low", "mid", "high"])[np.digitize(y, [0, 2])]),
}


def run_flaml(target, **options):
    automl = AutoML()
    automl.add_learner("boostcore", BoostLearner)
    automl.fit(X, target, estimator_list=["boostcore"], max_iter=3, n_jobs=1, verbose=0, **options)
    return pickle.loads(pickle.dumps(automl))


@pytest.mark.parametrize("task", TARGETS)
def test_flaml_learns(task):
    automl = run_flaml(TARGETS[task], task=task, time_budget=60, sample_weight=np.linspace(1, 2, len(X)))
    score = r2_score if task == "regression" else accuracy_score
    assert score(TARGETS[task], automl.predict(X)) > 0.85


def test_flaml_ranks():
    relevance = pd.Series(np.digitize(y, [0, 2]))
    automl = run_flaml(relevance, task="rank", groups=np.arange(len(X)) // 10)
    assert np.corrcoef(automl.predict(X), relevance)[0, 1] > 0.8


@pytest.mark.parametrize(
    ("task", "params", "options"),
    [
        ("regression", {}, {"time_limit": 60}),
        ("binary", {"effort": "low"}, {"num_bag_folds": 2}),
        ("multiclass", {"n_estimators": 300}, {"refit_full": True}),
    ],
)
def test_autogluon_learns(tmp_path, task, params, options):
    data = X.assign(target=TARGETS[task])
    TabularPredictor("target", problem_type=task, path=str(tmp_path), verbosity=0).fit(
        data,
        hyperparameters={BoostModel: params},
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        raise_on_model_failure=True,
        **options,
    )
    predictor = TabularPredictor.load(str(tmp_path))
    assert predictor.model_names()[0].startswith("Boostcore")
    assert predictor.evaluate(data)["r2" if task == "regression" else "accuracy"] > 0.85


def test_autogluon_predicts_quantiles(tmp_path):
    predictor = TabularPredictor(
        "target", problem_type="quantile", quantile_levels=[0.1, 0.9], path=str(tmp_path), verbosity=0
    )
    predictor.fit(
        X.assign(target=y), hyperparameters={BoostModel: {"effort": "low"}}, raise_on_model_failure=True
    )
    quantiles = predictor.predict(X)
    assert y.between(quantiles[0.1], quantiles[0.9]).mean() == pytest.approx(0.8, abs=0.12)
