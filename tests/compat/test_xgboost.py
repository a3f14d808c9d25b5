"""boostcore.compat.xgboost against XGBoost, on features with so few values that the bins are equal."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import mean_absolute_error

import boostcore.compat.xgboost as xgb

rng = np.random.default_rng(0)
X = rng.integers(0, 12, (1500, 4)).astype(float)
signal = np.sin(X[:, 0]) + X[:, 1] / 6 + X[:, 2] * X[:, 3] / 60 + rng.normal(size=len(X)) / 2
positive = 5 * np.exp(signal / 2)
binary = 1.0 * (signal > 2)
classes = np.digitize(signal, [1, 2])
weight = rng.uniform(2, 8, len(X))
qid = np.arange(len(X)) // 15
BASE = {"max_depth": 3, "nthread": 1}
PENALTIES = {"alpha": 3, "lambda": 40, "gamma": 5, "min_child_weight": 30}
MULTICLASS = {"objective": "multi:softprob", "num_class": 3}
QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.7]}


def train_model(library, params, y, data=X, n_rounds=4, obj=None, **arguments):
    return library.train({**BASE, **params}, library.DMatrix(data, y, **arguments), n_rounds, obj=obj)


@pytest.mark.parametrize(
    ("params", "y", "arguments"),
    [
        ({"eta": "0.5", "base_score": 3, "max_delta_step": 1}, signal, {}),
        (PENALTIES, signal, {"weight": weight * (X[:, 3] != 2)}),
        ({"grow_policy": "lossguide", "max_leaves": 5, "max_depth": 0}, signal, {}),
        ({"monotone_constraints": "(0,1,0,-1)"}, signal, {"base_margin": X[:, 0] / 5}),
        ({"interaction_constraints": "[[0, 1]]"}, signal, {"missing": 3}),
        ({}, signal, {"data": sparse.csr_matrix(X - 5)}),
        ({}, signal, {"data": sparse.csr_matrix(X > 7)}),
        ({}, np.column_stack([signal, positive]), {}),
        ({"multi_strategy": "multi_output_tree"}, np.column_stack([signal, positive]), {}),
        ({"objective": "reg:pseudohubererror", "huber_slope": 3}, signal, {"weight": weight}),
        ({"objective": "reg:absoluteerror"}, signal, {"weight": weight}),
        (QUANTILES, signal, {}),
        ({"objective": "reg:squaredlogerror"}, positive, {}),
        ({"objective": "count:poisson", **PENALTIES}, positive, {"weight": weight}),
        ({"objective": "count:poisson", "max_delta_step": 0.1}, positive, {}),
        ({"objective": "reg:gamma", **PENALTIES}, positive, {}),
        ({"objective": "reg:tweedie", **PENALTIES}, positive, {}),
        ({"objective": "reg:logistic"}, positive / positive.max(), {}),
        ({"objective": "binary:logistic", "scale_pos_weight": 3, **PENALTIES}, binary, {"weight": weight}),
        ({"objective": "binary:logistic"}, np.column_stack([binary, classes == 1]), {}),
        ({"objective": "binary:logitraw"}, binary, {}),
        ({**MULTICLASS, **PENALTIES, "max_delta_step": 0.8}, classes, {"weight": weight}),
        ({**MULTICLASS, "objective": "multi:softmax"}, classes, {"base_margin": X[:, :3] / 20}),
        ({"booster": "dart", "rate_drop": 1}, signal, {}),
        ({}, 100 * signal, {"obj": lambda scores, rows: (scores - rows.get_label(), 1 + 0 * scores)}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*dart")
def test_predictions_match(xgboost, params, y, arguments):
    data = arguments.get("data", X)
    options = {name: arguments[name] for name in arguments.keys() & {"missing", "base_margin"}}
    boosters = {library: train_model(library, params, y, **arguments) for library in (xgb, xgboost)}
    for output_margin in (False, True):
        actual, expected = (
            booster.predict(library.DMatrix(data, **options), output_margin=output_margin)
            for library, booster in boosters.items()
        )
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)
    for kind in ("weight", "gain", "total_cover"):
        actual, expected = (booster.get_score(importance_type=kind) for booster in boosters.values())
        assert actual == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize(
    ("params", "y", "metrics"),
    [
        ({"objective": "reg:tweedie"}, positive, ""),
        (
            {"objective": "count:poisson"},
            positive,
            "rmse rmsle mae mape mphe poisson-nloglik gamma-nloglik gamma-deviance tweedie-nloglik@1.2",
        ),
        ({"objective": "binary:logistic"}, binary, "logloss error error@0.7 auc"),
        (MULTICLASS, classes, "mlogloss merror auc"),
        ({"objective": "binary:logistic"}, binary, "ndcg ndcg@3 map map@4"),
    ],
)
def test_metrics_match(xgboost, params, y, metrics):
    arguments = {"qid": qid} if "ndcg" in metrics else {"weight": weight}
    results = [{}, {}]
    for library, history in zip((xgb, xgboost), results, strict=True):
        rows = library.DMatrix(X, y, base_margin=None if "num_class" in params else signal / 99, **arguments)
        pairs = [*BASE.items(), *params.items(), *(("eval_metric", name) for name in metrics.split())]
        library.train(pairs, rows, 2, evals=[(rows, "train")], evals_result=history, verbose_eval=False)
    actual, expected = (history["train"] for history in results)
    assert list(actual) == list(expected)
    np.testing.assert_allclose(list(actual.values()), list(expected.values()), rtol=1e-3)


@pytest.mark.parametrize(("objective", "tolerance"), [("rank:ndcg", 0.01), ("rank:pairwise", 0.03)])
def test_ranking_metrics_are_close(xgboost, objective, tolerance):
    losses = []
    for library in (xgb, xgboost):
        rows = library.DMatrix(X, classes, qid=qid)
        losses.append(
            float(library.train({**BASE, "objective": objective}, rows, 10).eval(rows).rpartition(":")[2])
        )
    assert losses[0] == pytest.approx(losses[1], rel=tolerance)


@pytest.mark.parametrize(
    ("params", "y", "extension"),
    [
        ({"objective": "reg:tweedie"}, positive, "json"),
        ({"objective": "binary:logistic"}, binary, "ubj"),
        ({"objective": "rank:ndcg"}, classes, "ubj"),
        (QUANTILES, signal, "json"),
        (MULTICLASS, classes, "ubj"),
    ],
)
def test_files_and_prediction_options_match(xgboost, tmp_path, params, y, extension):
    frame = pd.DataFrame(X, columns=["a b", "c", "d", "e"])
    frame["a b"] = pd.Categorical(10 * X[:, 0].astype(int) - 20)
    frame["c"] = pd.Categorical(X[:, 1].astype(str))
    shuffled = frame.assign(**{"a b": frame["a b"].cat.set_categories([90, 0, 10, 20, 30])})
    path = tmp_path / f"model.{extension}"
    for writer, reader in ((xgb, xgboost), (xgboost, xgb)):
        written = train_model(writer, params, y, frame, qid=qid)
        written.set_attr(best_iteration="1")
        written.save_model(path)
        read = reader.Booster(model_file=path)
        assert (read.best_iteration, read.num_boosted_rounds()) == (1, 4)
        for options in (
            {},
            {"output_margin": True, "iteration_range": (1, 3)},
            {"pred_leaf": True},
            {"pred_contribs": True},
            {"pred_interactions": True, "strict_shape": True},
        ):
            actual = read.predict(reader.DMatrix(shuffled[:50]), **options)
            np.testing.assert_allclose(
                actual, written.predict(writer.DMatrix(shuffled[:50]), **options), atol=1e-4
            )


def test_sparse_model_evaluates_dense_rows_as_it_predicts(xgboost):
    data = sparse.csr_matrix(np.where(X > 10, signal[:, None], 0))
    dense = np.where(X < 5, np.nan, data.toarray())
    history = {}
    evals = [(xgb.DMatrix(dense, signal), "dense")]
    booster = xgb.train(BASE, xgb.DMatrix(data, signal), 4, evals=evals, evals_result=history)
    reference = xgboost.Booster(model_file=booster.save_raw())
    np.testing.assert_allclose(booster.inplace_predict(data), reference.inplace_predict(data), atol=1e-5)
    error = np.mean((reference.inplace_predict(dense) - signal) ** 2) ** 0.5
    assert history["dense"]["rmse"][-1] == pytest.approx(error, rel=1e-5)


def test_early_stopping_schedules_and_continuation_match(xgboost, tmp_path, capsys):
    outcomes, outputs = [], []
    for library in (xgb, xgboost):
        directory = tmp_path / library.__name__
        directory.mkdir()
        rows = library.DMatrix(X[:400], signal[:400])
        booster = library.train(
            BASE,
            rows,
            30,
            evals=[(library.DMatrix(X[400:], signal[400:] - X[400:, 1] / 8), "valid")],
            xgb_model=library.train(BASE, rows, 2),
            verbose_eval=3,
            callbacks=[
                library.callback.LearningRateScheduler(lambda epoch: 0.2 + epoch / 100),
                library.callback.TrainingCheckPoint(directory, interval=2),
                library.callback.EarlyStopping(rounds=3, min_delta=0.01, save_best=True),
            ],
        )
        outcomes.append([booster.best_iteration, booster.best_score, *booster[1:].predict(rows)])
        lines = [line[:18] for line in capsys.readouterr().out.splitlines()]
        outputs.append((lines, sorted(path.name for path in directory.iterdir())))
    np.testing.assert_allclose(*outcomes, rtol=1e-3)
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("arguments", [{"stratified": True}, {"seed": 3, "metrics": ["auc", "logloss"]}])
def test_cv_matches(xgboost, arguments):
    params = {**BASE, "objective": "binary:logistic"}
    actual, expected = (
        library.cv(params, library.DMatrix(X, binary), 3, **arguments) for library in (xgb, xgboost)
    )
    pd.testing.assert_frame_equal(actual, expected, atol=2e-3)


def test_estimators_match(xgboost, tmp_path):
    actual, expected = (
        clone(library.XGBClassifier(n_estimators=3, max_depth=3, n_jobs=1, eta=0.2)).fit(X, classes)
        for library in (xgb, xgboost)
    )
    assert actual.get_params().keys() == expected.get_params().keys()
    actual.save_model(tmp_path / "model.json")
    loaded = xgb.XGBClassifier()
    loaded.load_model(tmp_path / "model.json")
    for model in (pickle.loads(pickle.dumps(actual)), loaded):
        np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)
        np.testing.assert_array_equal(model.predict(X), expected.predict(X))
        np.testing.assert_allclose(model.feature_importances_, expected.feature_importances_, atol=1e-4)
        np.testing.assert_allclose(model.intercept_, expected.intercept_, atol=1e-4)
    with pytest.raises(TypeError, match="file of a regressor"):
        xgb.XGBRegressor().load_model(tmp_path / "model.json")


def test_regressor_with_custom_functions_matches(xgboost):
    def compute_derivatives(y_true, y_pred, sample_weight):
        return (y_pred - y_true) * sample_weight, sample_weight

    params = {"objective": compute_derivatives, "eval_metric": mean_absolute_error, "n_estimators": 3, **BASE}
    actual, expected = (
        library.XGBRegressor(**params)
        .fit(X, signal, sample_weight=weight, eval_set=[(X, signal)])
        .evals_result()
        for library in (xgb, xgboost)
    )
    for name, curve in expected["validation_0"].items():
        np.testing.assert_allclose(actual["validation_0"][name], curve, rtol=1e-3)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"num_parallel_tree": 5}, "num_parallel_tree=5 has no counterpart"),
        ({"booster": "gblinear"}, "booster='gblinear' has no counterpart"),
        ({"objective": "survival:cox"}, "objective='survival:cox' has no counterpart"),
        ({"objective": "multi:softmax"}, "requires num_class"),
        ({"subsample": 0}, "subsample must be"),
        ({"rate_drop": 2}, "rate_drop must be"),
        ({"monotone_constraints": (2, 0)}, "monotone_constraints must be"),
    ],
)
def test_unsupported_parameter_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        train_model(xgb, params, signal)


def test_invalid_data_is_rejected():
    frame = pd.DataFrame(X, columns=list("abcd"))
    booster = train_model(xgb, {}, signal, frame)
    with pytest.raises(ValueError, match="feature_names mismatch"):
        booster.predict(xgb.DMatrix(frame[list("bacd")]))
    with pytest.raises(ValueError, match="The rows have queries"):
        train_model(xgb, {"eval_metric": "auc"}, binary).eval(xgb.DMatrix(X, binary, qid=qid))
    with pytest.raises(ValueError, match="iteration_range must be within"):
        booster.predict(xgb.DMatrix(frame), iteration_range=(0, 5))
    with pytest.raises(ValueError, match=r"other dtypes in \['a'\]"):
        xgb.DMatrix(frame.assign(a="text"))
    with pytest.raises(ValueError, match="XGBoost's JSON or UBJSON"):
        xgb.Booster(model_file=bytearray(b"not a model"))
