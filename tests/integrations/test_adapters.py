"""The adapters for Optuna, MLflow and shap. ci/test-automl runs those for FLAML and AutoGluon."""

import numpy as np
import pytest
from sklearn.base import clone

from boostcore import BoostClassifier, BoostRanker, BoostRegressor, RandomForestClassifier

rng = np.random.default_rng(0)
X = np.where(rng.random((300, 3)) < 0.1, np.nan, rng.normal(size=(300, 3)))
y = np.nan_to_num(X[:, 0] + X[:, 1] * X[:, 2])
classes = np.digitize(y, [-0.5, 0.5])


def test_optuna_prunes_slow_trial():
    optuna = pytest.importorskip("optuna")
    from boostcore.integrations.optuna import PruningCallback

    def run_trial(trial):
        model = BoostRegressor(
            n_estimators=8, learning_rate=[0.3, 0.01][trial.number], callbacks=[PruningCallback(trial)]
        )
        return clone(model).fit(X, y, eval_set=[(X, y)]).evals_result_["validation_0"]["rmse"][-1]

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=2))
    study.optimize(run_trial, n_trials=2)
    assert [(trial.state.name, trial.last_step) for trial in study.trials] == [("COMPLETE", 7), ("PRUNED", 2)]
    assert study.trials[0].intermediate_values[7] == study.best_value
    with pytest.raises(ValueError, match=r"metric must be one of \['rmse'\]"):
        BoostRegressor(n_estimators=1, callbacks=[PruningCallback(optuna.trial.FixedTrial({}), "mae")]).fit(
            X, y, eval_set=[(X, y)]
        )


def test_mlflow_receives_curves(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tmp_path.as_uri() + "/runs")
    mlflow = pytest.importorskip("mlflow")
    from boostcore.integrations.mlflow import LoggingCallback

    qid = np.arange(len(X)) // 10
    with mlflow.start_run() as run:
        model = BoostRanker(n_estimators=6, callbacks=[LoggingCallback(period=2)])
        model.fit(X, classes, qid=qid, eval_set=[(X, classes, qid)])
    history = mlflow.MlflowClient().get_metric_history(run.info.run_id, "validation_0-ndcg_at_10")
    curve = model.evals_result_["validation_0"]["ndcg@10"]
    assert [(entry.step, entry.value) for entry in history] == [(step, curve[step]) for step in (0, 2, 4, 5)]


@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (BoostRegressor(n_estimators=5, grow_policy="symmetric"), y),
        (BoostClassifier(n_estimators=5), y > 0),
        (BoostClassifier(n_estimators=5), classes),
        (RandomForestClassifier(n_estimators=3), classes),
    ],
)
def test_tree_explainer_matches_explain(estimator, target):
    shap = pytest.importorskip("shap")
    from boostcore.integrations.shap import convert_model

    model = clone(estimator).fit(X, target)
    for background in (None, X[:20]):
        actual = shap.TreeExplainer(convert_model(model), background)(X[:30])
        expected = model.explain(X[:30], background)
        np.testing.assert_allclose(actual.values, expected.values, atol=1e-5)
        np.testing.assert_allclose(actual.base_values, expected.base_values, atol=1e-5)


def test_tree_explainer_rejects_categorical_splits():
    from boostcore.integrations.shap import convert_model

    model = BoostRegressor(n_estimators=2, categorical_features=[0]).fit(classes[:, None], y)
    with pytest.raises(ValueError, match=r"categorical splits. Use estimator.explain\(X\).to_shap"):
        convert_model(model)
