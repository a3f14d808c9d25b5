import subprocess
import sys

import numpy as np
import pytest
from reference.models import make_threshold_rows, predict_values
from reference.peer_versions import require_recent_xgboost
from sklearn import ensemble

from boostcore.formats import float32
from boostcore.formats.importing import import_external_model
from boostcore.formats.readers import forest_builder
from boostcore.model.forest import LEAF

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3]
X[RNG.random(X.shape) < 0.15] = 0
X[RNG.random(400) < 0.1, 1] = np.nan
TARGETS = {
    "real": SIGNAL,
    "positive": np.exp(SIGNAL / 3),
    "fraction": 1 / (1 + np.exp(SIGNAL)),
    "binary": (SIGNAL > 0.5).astype(int),
    "multiclass": np.digitize(SIGNAL, [-1, 0.5]),
    "string_labels": np.array(["low", "mid", "high"])[np.digitize(SIGNAL, [-1, 0.5])],
    "multioutput": np.column_stack([SIGNAL, X[:, 0]]),
    "multilabel": np.column_stack([SIGNAL > 0, X[:, 0] > 1]).astype(int),
}
FRAME = pd.DataFrame(
    {
        "a": X[:, 0],
        "town": pd.Categorical(RNG.choice([*"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKL", None], 400)),
        "b": X[:, 1],
        "size": pd.Categorical(RNG.choice([30, 10, 20], 400)),
    }
)
FRAME_TARGET = SIGNAL / 4 + FRAME["town"].cat.codes % 3 + FRAME["size"].cat.codes % 2


def assert_import_matches(source, model=None, rows=None, tolerance=1e-5, supports_missing=True):
    model = model or import_external_model(source)
    if rows is None:
        rows = make_threshold_rows(model.forest, X)
        rows = np.concatenate([rows, np.where(RNG.random(X.shape) < 0.3, np.nan, X)])
        rows = rows if supports_missing else np.nan_to_num(rows)
    expected = source.predict_proba(rows) if hasattr(source, "predict_proba") else source.predict(rows)
    actual = predict_values(model, rows)
    expected = expected.reshape(len(rows), -1)[:, -actual.shape[1] :]
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    assert model.is_classifier == hasattr(source, "predict_proba")
    if model.is_single_label_classifier:
        assert model.classes.tolist() == source.classes_.tolist()
    return model


def test_float32_threshold_is_largest_value_that_goes_left(rng):
    extremes = [0, 1e-45, -1e-45, np.finfo(np.float32).max, -np.finfo(np.float32).max, 1, 2**24]
    limits = np.r_[extremes, rng.normal(size=500) * 10.0 ** rng.integers(-37, 37, 500)]
    with np.errstate(over="ignore"):
        thresholds = float32.from_inclusive_limits(limits)
        assert (thresholds.astype(np.float32) <= limits).all()
        assert (np.nextafter(thresholds, np.inf).astype(np.float32) > limits).all()
        thresholds = float32.from_strict_limits(limits)
        assert (thresholds.astype(np.float32) < limits.astype(np.float32)).all()
        assert (np.nextafter(thresholds, np.inf).astype(np.float32) >= limits.astype(np.float32)).all()


def make_xgboost(estimator_type, **parameters):
    if "expectile_alpha" in parameters:
        require_recent_xgboost()
    defaults = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
    return getattr(pytest.importorskip("xgboost"), f"XGB{estimator_type}")(**defaults | parameters)


def make_lightgbm(estimator_type, **parameters):
    defaults = {"n_estimators": 4, "num_leaves": 8, "n_jobs": 1, "verbose": -1, "min_data_per_group": 2}
    return getattr(pytest.importorskip("lightgbm"), f"LGBM{estimator_type}")(**defaults | parameters)


def make_catboost(estimator_type, **parameters):
    defaults = {"iterations": 4, "depth": 3, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
    return getattr(pytest.importorskip("catboost"), f"CatBoost{estimator_type}")(**defaults | parameters)


@pytest.mark.parametrize(
    ("estimator_type", "target", "parameters"),
    [
        *(
            ("Regressor", "positive", {"objective": f"reg:{name}"})
            for name in ("squaredlogerror", "absoluteerror", "pseudohubererror", "gamma", "tweedie")
        ),
        ("Regressor", "positive", {"objective": "count:poisson"}),
        ("Regressor", "positive", {"objective": "survival:cox"}),
        ("Regressor", "fraction", {"objective": "reg:logistic"}),
        ("Regressor", "binary", {"objective": "binary:logitraw"}),
        ("Regressor", "binary", {"objective": "binary:logistic"}),
        ("Classifier", "binary", {"objective": "reg:logistic"}),
        ("Regressor", "real", {"objective": "reg:expectileerror", "expectile_alpha": 0.8}),
        (
            "Regressor",
            "real",
            {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55], "learning_rate": 1},
        ),
        ("Regressor", "real", {"booster": "dart", "rate_drop": 0.5}),
        ("Regressor", "real", {"tree_method": "exact", "gamma": 20, "max_depth": 6}),
        ("Regressor", "real", {"missing": 0}),
        ("Regressor", "multioutput", {}),
        ("Regressor", "multioutput", {"multi_strategy": "multi_output_tree"}),
        ("Classifier", "binary", {}),
        ("Classifier", "multilabel", {}),
        ("Classifier", "multiclass", {"num_parallel_tree": 2, "subsample": 0.5}),
        ("Classifier", "multiclass", {"multi_strategy": "multi_output_tree"}),
    ],
)
def test_xgboost_import_preserves_predictions(estimator_type, target, parameters):
    assert_import_matches(make_xgboost(estimator_type, **parameters).fit(X, TARGETS[target]))


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_xgboost_file_import_preserves_labels_and_best_round(tmp_path, suffix):
    source = make_xgboost(
        "Regressor", n_estimators=50, learning_rate=1, early_stopping_rounds=3, enable_categorical=True
    )
    source.fit(FRAME[:300], FRAME_TARGET[:300], eval_set=[(FRAME[300:], FRAME_TARGET[300:])], verbose=False)
    source.save_model(tmp_path / f"model.{suffix}")
    model = assert_import_matches(source, import_external_model(tmp_path / f"model.{suffix}"), FRAME)
    assert model.forest.n_rounds == source.best_iteration + 1
    assert import_external_model(source.get_booster()).forest.n_rounds == source.best_iteration + 4
    assert_import_matches(source, rows=FRAME)


@pytest.mark.parametrize(
    ("estimator_type", "target", "parameters"),
    [
        *(
            ("Regressor", "positive", {"objective": name})
            for name in ("l2", "l1", "huber", "fair", "mape", "quantile", "poisson", "gamma", "tweedie")
        ),
        ("Regressor", "fraction", {"objective": "cross_entropy"}),
        ("Regressor", "real", {"zero_as_missing": True, "num_leaves": 20, "min_child_samples": 3}),
        ("Regressor", "real", {"use_missing": False}),
        ("Regressor", "real", {"min_child_samples": 1000}),
        ("Regressor", "real", {"boosting_type": "dart", "drop_rate": 0.9, "skip_drop": 0}),
        ("Classifier", "binary", {"sigmoid": 0.7}),
        ("Classifier", "binary", {"objective": "cross_entropy"}),
        ("Regressor", "binary", {"objective": "binary"}),
        ("Classifier", "string_labels", {}),
        ("Classifier", "multiclass", {"objective": "multiclassova"}),
        ("Classifier", "multiclass", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
    ],
)
def test_lightgbm_import_preserves_predictions(estimator_type, target, parameters):
    assert_import_matches(
        make_lightgbm(estimator_type, **parameters).fit(X, TARGETS[target]), tolerance=1e-12
    )


def test_lightgbm_file_import_preserves_labels_and_best_round(tmp_path):
    source = make_lightgbm("Regressor", n_estimators=50, learning_rate=1, early_stopping_rounds=3)
    source.fit(FRAME[:300], FRAME_TARGET[:300], eval_set=[(FRAME[300:], FRAME_TARGET[300:])])
    source.booster_.save_model(tmp_path / "model.txt")
    rows = FRAME.assign(town=FRAME["town"].cat.rename_categories({"a": "unseen"}))
    model = assert_import_matches(source, import_external_model(tmp_path / "model.txt"), rows, 1e-12)
    assert model.forest.n_rounds == source.best_iteration_ < 50


def test_import_supports_category_codes_without_labels():
    rows = np.column_stack([FRAME["town"].cat.codes.replace(-1, np.nan), X[:, 0]])
    edge_case_rows = np.r_[rows, [[-3, 0], [500, 0], [2.5, 0]]]
    assert_import_matches(
        make_lightgbm("Regressor").fit(rows, FRAME_TARGET, categorical_feature=[0]), rows=edge_case_rows
    )
    assert_import_matches(
        make_xgboost("Regressor", feature_types=["c", "q"], enable_categorical=True).fit(rows, FRAME_TARGET),
        rows=edge_case_rows,
    )


def test_import_divides_cover_among_copied_subtrees():
    forest = import_external_model(make_lightgbm("Regressor", zero_as_missing=True).fit(X, SIGNAL)).forest
    splits = np.flatnonzero(forest.feature != LEAF)
    root = forest.tree_start[np.searchsorted(forest.tree_start, splits, "right") - 1]
    assert len(splits) > 4 * 7
    children = forest.cover[root + forest.left[splits]] + forest.cover[root + forest.right[splits]]
    np.testing.assert_allclose(children, forest.cover[splits])


def test_import_rejects_too_many_copied_nodes(monkeypatch):
    monkeypatch.setattr(forest_builder, "MAX_COPIED_NODES", 1)
    with pytest.raises(ValueError, match="as missing"):
        import_external_model(make_lightgbm("Regressor", zero_as_missing=True).fit(X, SIGNAL))


def test_ranker_import_preserves_predictions():
    y = TARGETS["multiclass"]
    qid = np.arange(400) // 20
    for source in (
        make_xgboost("Ranker").fit(X, y, qid=qid),
        make_lightgbm("Ranker").fit(X, y, group=[20] * 20),
        make_catboost("Ranker").fit(X, y, group_id=qid),
    ):
        assert assert_import_matches(source).estimator == "BoostRanker"


@pytest.mark.parametrize(
    ("estimator_type", "target", "parameters"),
    [
        ("Regressor", "real", {}),
        ("Regressor", "real", {"nan_mode": "Max", "grow_policy": "Lossguide"}),
        ("Regressor", "positive", {"loss_function": "Poisson"}),
        ("Regressor", "positive", {"loss_function": "Tweedie:variance_power=1.5"}),
        ("Regressor", "multioutput", {"loss_function": "MultiRMSE"}),
        ("Regressor", "real", {"loss_function": "MultiQuantile:alpha=0.4,0.5"}),
        ("Classifier", "binary", {}),
        ("Classifier", "multilabel", {"loss_function": "MultiLogloss"}),
        ("Classifier", "string_labels", {"grow_policy": "Depthwise"}),
        ("Classifier", "multiclass", {"loss_function": "MultiClassOneVsAll"}),
    ],
)
def test_catboost_import_preserves_predictions(tmp_path, estimator_type, target, parameters):
    source = make_catboost(estimator_type, **parameters).fit(X, TARGETS[target])
    source.save_model(str(tmp_path / "model.json"), format="json")
    assert_import_matches(source, tolerance=1e-7)
    assert_import_matches(source, import_external_model(tmp_path / "model.json"), X, 1e-7)


@pytest.mark.parametrize(
    ("name", "target", "parameters"),
    [
        ("RandomForestRegressor", "multioutput", {}),
        ("RandomForestClassifier", "binary", {}),
        ("ExtraTreesClassifier", "string_labels", {}),
        ("GradientBoostingRegressor", "real", {"loss": "huber"}),
        ("GradientBoostingClassifier", "binary", {"loss": "exponential"}),
        ("GradientBoostingClassifier", "string_labels", {}),
        ("HistGradientBoostingRegressor", "positive", {"loss": "poisson"}),
        ("HistGradientBoostingClassifier", "binary", {}),
        ("HistGradientBoostingClassifier", "string_labels", {}),
    ],
)
def test_scikit_learn_import_preserves_predictions(name, target, parameters):
    size_parameter = {"max_iter" if name.startswith("Hist") else "n_estimators": 3}
    supports_missing = not name.startswith("Gradient")
    source = getattr(ensemble, name)(max_depth=4, random_state=0, **size_parameter, **parameters)
    assert_import_matches(
        source.fit(X if supports_missing else np.nan_to_num(X), TARGETS[target]),
        tolerance=1e-12,
        supports_missing=supports_missing,
    )


@pytest.mark.parametrize("name", ["HistGradientBoosting", "RandomForest", "ExtraTrees"])
def test_scikit_learn_import_preserves_categorical_splits(name):
    source = getattr(ensemble, f"{name}Regressor")(max_depth=4, random_state=0)
    if "categorical_features" not in source.get_params():
        pytest.skip("This scikit-learn version does not support categorical_features in forests.")
    source.set_params(
        categorical_features="from_dtype", **{"max_iter" if "Hist" in name else "n_estimators": 3}
    )
    rows = FRAME.assign(town=FRAME["town"].cat.rename_categories({"a": "unseen"}))
    assert len(
        assert_import_matches(source.fit(FRAME, FRAME_TARGET), rows=rows, tolerance=1e-12).forest.set_words
    )


@pytest.mark.parametrize(
    ("make_source", "message"),
    [
        (lambda: make_xgboost("Regressor", booster="gblinear").fit(X, SIGNAL), "gblinear"),
        (
            lambda: make_xgboost("Classifier", objective="binary:hinge").fit(X, TARGETS["binary"]),
            "binary:hinge",
        ),
        (lambda: make_lightgbm("Regressor", reg_sqrt=True).fit(X, SIGNAL), "reg_sqrt"),
        (
            lambda: make_lightgbm("Regressor").fit(FRAME, SIGNAL, categorical_feature=["size"]),
            "cannot be matched to columns",
        ),
        (
            lambda: make_xgboost("Classifier", objective="binary:logitraw").fit(X, TARGETS["binary"]),
            "binary:logitraw",
        ),
        (
            lambda: make_xgboost("Regressor", objective="reg:expectileerror", expectile_alpha=[0.2, 0.8]).fit(
                X, SIGNAL
            ),
            "expectile_alpha",
        ),
        (lambda: ensemble.AdaBoostRegressor(n_estimators=2).fit(X[:, :1], SIGNAL), "AdaBoostRegressor"),
        (ensemble.RandomForestRegressor, "not fitted"),
    ],
)
def test_import_error_names_unsupported_feature(make_source, message):
    source = make_source()
    with pytest.raises(ValueError, match=message):
        import_external_model(source)


@pytest.fixture
def model_paths(tmp_path):
    paths = [tmp_path / name for name in ("model.json", "model.ubj", "model.txt")]
    for path in paths[:2]:
        make_xgboost("Regressor").fit(X, SIGNAL).save_model(path)
    make_lightgbm("Regressor").fit(X, SIGNAL).booster_.save_model(paths[2])
    return paths


def test_file_import_does_not_require_source_library(model_paths):
    script = (
        "import sys; sys.modules.update(xgboost=None, lightgbm=None)\n"
        "from boostcore.formats.importing import import_external_model\n"
        "assert [import_external_model(path).forest.n_trees for path in sys.argv[1:]] == [4, 4, 4]"
    )
    subprocess.run([sys.executable, "-c", script, *model_paths], check=True)


def test_import_rejects_truncated_files(model_paths):
    for path in model_paths:
        data = path.read_bytes()
        for length in range(0, len(data) // 2, 97):
            path.write_bytes(data[:length])
            with pytest.raises(ValueError, match="Cannot import"):
                import_external_model(path)


def test_import_rejects_tree_with_cycle(model_paths):
    text = model_paths[2].read_text()
    model_paths[2].write_text(
        text.replace("left_child=1 ", "left_child=0 ").replace("right_child=1 ", "right_child=0 ")
    )
    with pytest.raises(ValueError, match="cycle"):
        import_external_model(model_paths[2])
