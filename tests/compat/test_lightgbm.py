"""boostcore.compat.lightgbm against LightGBM, on features with so few values that the bins are equal."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import boostcore.compat.lightgbm as lgb
from boostcore.compat.lightgbm.tables import METRICS, PARAMETERS

rng = np.random.default_rng(0)
X = rng.integers(0, 12, (1500, 4)).astype(float)
signal = np.sin(X[:, 0]) + X[:, 1] / 6 + X[:, 2] * X[:, 3] / 60 + rng.normal(size=len(X)) / 2
positive = 5 * np.exp(signal / 2)
binary = 1.0 * (signal > 2)
classes = np.digitize(signal, [1, 2])
weight = rng.uniform(2, 8, len(X))
group = [15] * 100
BASE = {"num_leaves": 6, "min_data_in_leaf": 1, "learning_rate": 0.3, "verbose": -1, "num_threads": 1}
PENALTIES = {"lambda_l1": 3, "lambda_l2": 40, "min_gain_to_split": 5, "min_sum_hessian_in_leaf": 30}
MULTICLASS = {"objective": "multiclass", "num_class": 3}


def train_model(library, params, y, data=X, n_rounds=4, **dataset_arguments):
    return library.train({**BASE, **params}, library.Dataset(data, y, **dataset_arguments), n_rounds)


@pytest.mark.parametrize(
    ("params", "y", "arguments"),
    [
        ({"min_child_samples": 100, "max_depth": 2, "eta": "0.3"}, signal, {}),
        (PENALTIES, signal, {"weight": weight}),
        ({"boost_from_average": False, "max_delta_step": 2.5}, signal, {}),
        ({"monotone_constraints": [0, 1, 0, -1]}, signal, {}),
        ({"interaction_constraints": [[0], [2, 3]]}, signal, {}),
        ({"bagging_fraction": 0.5}, signal, {"init_score": X[:, 0] / 5}),
        ({"objective": "huber", "alpha": 0.5}, signal, {"weight": weight}),
        ({"objective": "fair"}, signal, {}),
        ({"objective": "poisson", **PENALTIES}, positive, {"weight": weight}),
        ({"objective": "gamma", **PENALTIES}, positive, {}),
        ({"objective": "tweedie", "tweedie_variance_power": 1.2, **PENALTIES}, positive, {}),
        ({"objective": "binary", **PENALTIES}, binary, {"weight": weight}),
        ({"objective": "binary", "scale_pos_weight": 3, **PENALTIES}, binary, {}),
        ({"objective": "binary", "is_unbalance": True}, binary, {"weight": weight * (X[:, 3] != 2)}),
        ({"objective": "xentropy"}, positive / positive.max(), {}),
        (
            {**MULTICLASS, **PENALTIES, "min_gain_to_split": 1, "max_delta_step": 1.2},
            classes,
            {"weight": weight},
        ),
        (MULTICLASS, classes, {"init_score": X[:, :3].ravel("F") / 20}),
        ({"objective": "ova", "num_class": 3}, classes, {}),
        ({"objective": "lambdarank", "lambda_l2": 5}, classes, {"group": group}),
        ({"objective": lambda scores, rows: (scores - rows.get_label(), 1 + 0 * scores)}, 100 * signal, {}),
    ],
)
def test_predictions_match(lightgbm, params, y, arguments):
    actual, expected = (train_model(library, params, y, **arguments) for library in (lgb, lightgbm))
    X_missing = np.where(X == 5, np.nan, X)
    for data in (X, X_missing, sparse.csr_matrix(X)):
        np.testing.assert_allclose(actual.predict(data), expected.predict(data), rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(actual.feature_importance(), expected.feature_importance())
    np.testing.assert_allclose(
        actual.feature_importance("gain"), expected.feature_importance("gain"), rtol=5e-3
    )


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "l1"},
        {"objective": "mape"},
        {"objective": "quantile", "alpha": 0.8},
        {"boosting": "goss"},
        {"boosting": "dart", "skip_drop": 0, "drop_rate": 1, "boost_from_average": False},
        {"linear_tree": True},
    ],
)
def test_losses_are_close(lightgbm, params):
    losses = [
        abs(train_model(library, params, signal, n_rounds=40).predict(X) - signal).mean()
        for library in (lgb, lightgbm)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.04)


@pytest.mark.parametrize(
    ("params", "y", "metrics"),
    [
        (
            {"objective": "poisson"},
            positive,
            "l2 rmse mae mape huber fair quantile poisson gamma gamma_deviance tweedie",
        ),
        ({"objective": "binary"}, binary, "binary binary_error auc average_precision xentropy l2"),
        (MULTICLASS, classes, "multi_logloss multi_error"),
        ({"objective": "lambdarank", "eval_at": [3, 1]}, classes, "ndcg"),
        ({"objective": "binary", "eval_at": [4]}, binary, "map"),
    ],
)
def test_metrics_match(lightgbm, params, y, metrics):
    arguments = {"group": group} if "eval_at" in params else {"weight": weight}
    results = []
    for library in (lgb, lightgbm):
        rows = library.Dataset(X, y, init_score=None if "num_class" in params else signal / 99, **arguments)
        booster = library.train({**BASE, **params, "metric": metrics.split()}, rows, 2, [rows])
        results.append(booster.best_score["training"])
    assert list(results[0]) == list(results[1])
    assert results[0] == pytest.approx(dict(results[1]), rel=1e-3)
    assert all(name.partition("@")[0] in METRICS for name in results[0])


@pytest.mark.parametrize(
    ("params", "y"), [({}, signal), (MULTICLASS, classes), ({"objective": "tweedie"}, positive)]
)
def test_files_and_prediction_options_match(lightgbm, tmp_path, params, y):
    frame = pd.DataFrame(X, columns=["a b", "c", "d", "e"])
    frame["a b"] = pd.Categorical(10 * X[:, 0].astype(int) - 20)
    frame["c"] = pd.Categorical(X[:, 1].astype(str), ordered=True)
    shuffled = frame.assign(**{"a b": frame["a b"].cat.set_categories([90, 0, 7, 10, 20, 30])})
    for writer, reader in ((lgb, lightgbm), (lightgbm, lgb)):
        written = train_model(writer, params, y, frame).save_model(tmp_path / "model.txt")
        read = reader.Booster(model_file=tmp_path / "model.txt")
        assert read.feature_name() == written.feature_name() == ["a_b", "c", "d", "e"]
        for options in (
            {},
            {"raw_score": True, "num_iteration": 2},
            {"start_iteration": 1, "num_iteration": 2},
            {"pred_leaf": writer is lgb},
            {"pred_contrib": True},
        ):
            np.testing.assert_allclose(
                read.predict(shuffled, **options), written.predict(shuffled, **options), atol=1e-6
            )


def test_categorical_codes_beyond_the_bins_train_and_save(lightgbm):
    codes = np.where(rng.random(len(X)) < 0.7, 1000 * X[:, 0], rng.integers(-5, 900, len(X)))
    data = np.column_stack([codes, X[:, 1:]])
    rows = lgb.Dataset(data, signal, categorical_feature=[0])
    booster = lgb.train(BASE, rows, 20, [rows])
    assert booster.feature_importance()[0] > 0
    predictions = lightgbm.Booster(model_str=booster.model_to_string()).predict(data)
    assert np.mean((predictions - signal) ** 2) == pytest.approx(booster.best_score["training"]["l2"])


def test_cat_l2_shrinks_leaves_as_in_lightgbm(lightgbm):
    data = X[:, :1] // 2
    params = {"num_leaves": 2, "cat_l2": 900}
    actual, expected = (
        train_model(library, params, 1.0 * (data[:, 0] % 3 == 0), data, categorical_feature=[0]).predict(data)
        for library in (lgb, lightgbm)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_early_stopping_schedules_and_continuation_match(lightgbm):
    outcomes = []
    for library in (lgb, lightgbm):
        rows = library.Dataset(X[:400], signal[:400], free_raw_data=False)
        valid = library.Dataset(X[400:], signal[400:] - X[400:, 1] / 8, free_raw_data=False)
        history = {}
        booster = library.train(
            {**BASE, "metric": ["l1", "l2"]},
            rows,
            30,
            [rows, valid],
            init_model=library.train(BASE, rows, 2),
            callbacks=[
                library.early_stopping(2, min_delta=0.01),
                library.record_evaluation(history),
                library.reset_parameter(
                    learning_rate=lambda index: 0.2 + index / 100, lambda_l2=[1] * 2 + [30] * 28
                ),
            ],
        )
        outcomes.append(
            [
                booster.best_iteration,
                booster.num_trees(),
                booster.best_score["valid_1"]["l1"],
                *history["training"]["l2"],
            ]
        )
    assert 2 < outcomes[0][0] < 30
    np.testing.assert_allclose(*outcomes, rtol=1e-3)


@pytest.mark.parametrize("arguments", [{}, {"stratified": False, "seed": 3, "eval_train_metric": True}])
def test_cv_matches(lightgbm, arguments):
    params = {**BASE, "objective": "binary"}
    actual, expected = (
        library.cv(params, library.Dataset(X, binary), 3, nfold=3, **arguments) for library in (lgb, lightgbm)
    )
    assert list(actual) == list(expected)
    np.testing.assert_allclose(list(actual.values()), list(expected.values()), atol=1e-3)


def test_classifier_matches(lightgbm):
    labels = np.array(["low", "mid", "high"])[classes]
    params = {
        "n_estimators": 3,
        "num_leaves": 5,
        "min_child_samples": 1,
        "class_weight": "balanced",
        "verbose": -1,
    }
    actual, expected = (
        clone(library.LGBMClassifier(n_jobs=1, **params)).set_params(lambda_l2=4).fit(X, labels)
        for library in (lgb, lightgbm)
    )
    assert actual.get_params() == expected.get_params()
    restored = pickle.loads(pickle.dumps(actual))
    np.testing.assert_allclose(restored.predict_proba(X), expected.predict_proba(X), atol=1e-4)
    np.testing.assert_array_equal(restored.predict(X), expected.predict(X))


def test_callbacks_of_lightgbm_itself_work(lightgbm):
    history = {}
    rows = lgb.Dataset(X, signal)
    lgb.train(
        BASE, rows, 2, [rows], callbacks=[lightgbm.record_evaluation(history), lightgbm.log_evaluation()]
    )
    assert len(history["training"]["l2"]) == 2
    valid = lgb.Dataset(X, -signal)
    assert lgb.train(BASE, rows, 9, [valid], callbacks=[lightgbm.early_stopping(2)]).best_iteration == 1


def test_aliases_and_defaults_are_those_of_lightgbm(lightgbm):
    aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    text = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, signal)).model_to_string()
    defaults = lightgbm.Booster(model_str=text).params | {"verbosity": 1}
    for name, entry in {**PARAMETERS.supported, **PARAMETERS.default_only}.items():
        assert {name, *entry.aliases.split()} == set(aliases[name])
        if entry.default is not None and name in defaults:
            assert entry.default == defaults[name], name


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"cegb_penalty_split": 1}, "cegb_penalty_split=1 has no counterpart"),
        ({"pos_subsample": 0.5}, "pos_bagging_fraction=0.5 has no counterpart"),
        ({"boosting": "rf"}, "boosting='rf' has no counterpart"),
        ({"objective": "rank_xendcg"}, "objective='rank_xendcg' has no counterpart"),
        ({"metric": "auc_mu"}, "metric='auc_mu' has no counterpart"),
        ({"linear_tree": True, "path_smooth": 1}, "cannot be combined with path_smooth"),
        ({"num_leaves": 1}, "num_leaves must be"),
        ({"num_leaves": 0}, "num_leaves must be"),
        ({"num_leaves": 2.5}, "num_leaves must be of type int"),
        ({"feature_fraction": 2}, "feature_fraction must be"),
        ({"objective": "multiclass"}, "num_class must be above 1"),
        ({"objective": lambda scores, rows: (scores[1:], scores[1:])}, "must return arrays of shape"),
        ({"objective": lambda scores, rows: (scores * np.nan, scores)}, "NaN or infinite"),
        ({"early_stopping_rounds": 5}, "at least one validation set"),
    ],
)
def test_unsupported_parameter_is_named(params, message):
    with pytest.raises(ValueError, match=message):
        train_model(lgb, params, signal)


def test_speed_parameters_are_accepted_and_unknown_ones_warn():
    expected = train_model(lgb, {}, signal).predict(X)
    with pytest.warns(UserWarning, match="'num_leafs' is not a parameter of LightGBM") as records:
        booster = train_model(lgb, {"force_col_wise": True, "max_cat_threshold": 32, "num_leafs": 3}, signal)
    assert len(records) == 1
    np.testing.assert_array_equal(booster.predict(X), expected)


def test_importance_plot_has_a_bar_per_used_feature():
    pytest.importorskip("matplotlib")
    ax = lgb.plot_importance(train_model(lgb, {}, signal), max_num_features=3, title="Splits")
    assert (len(ax.patches), ax.get_title()) == (3, "Splits")
