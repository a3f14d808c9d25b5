import numpy as np
import pytest
from reference.barrier_collective import run_on_row_shards
from reference.datasets import discretize_target, make_smooth_regression
from reference.forests import predict_leaves
from scipy import sparse

import boostcore
from boostcore import BoostClassifier, BoostRegressor
from boostcore.formats.model_file import to_bytes
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.train import train

pd = pytest.importorskip("pandas")


def make_regressor(**params):
    return BoostRegressor(**{"n_estimators": 12, "linear_leaves": True, "n_jobs": 1, **params})


def make_rows_with_missing_values(rng, n_rows=600):
    X, y = make_smooth_regression(rng, n_rows)
    X[rng.random(n_rows) < 0.1, 0] = np.nan
    X[rng.random(n_rows) < 0.4, 1] = 0
    X[:2, 2] = np.inf, -np.inf
    return X, y


def test_unpenalized_leaves_are_weighted_least_squares_fits(rng):
    X, y = make_smooth_regression(rng)
    X[rng.random(len(X)) < 0.1, 0] = np.nan
    weight = rng.uniform(0.5, 2, len(y))
    params = {"n_estimators": 1, "learning_rate": 1, "max_leaves": 8, "reg_lambda": 0, "linear_lambda": 0}
    model = make_regressor(**params).fit(X, y, sample_weight=weight)
    forest, predictions = model.model_.forest, model.predict(X)
    terms, leaves = forest.linear_terms, predict_leaves(forest, X)[:, 0]
    assert set(terms.node) == set(leaves)
    for leaf in np.unique(leaves):
        rows, is_included = leaves == leaf, terms.node == leaf
        deviations = np.nan_to_num(X[rows][:, terms.feature[is_included]] - terms.center[is_included])
        design, root_weight = np.c_[np.ones(rows.sum()), deviations], np.sqrt(weight[rows])
        coefficients = np.linalg.lstsq(design * root_weight[:, None], y[rows] * root_weight, rcond=None)[0]
        np.testing.assert_allclose(predictions[rows], design @ coefficients, atol=1e-3)


@pytest.mark.parametrize(
    "objective",
    ["squared_error", "absolute_error", "huber", "quantile", "normal", "poisson", "gamma", "tweedie"],
)
def test_raw_scores_extrapolate_a_line(rng, objective):
    X, new_X = rng.uniform(0, 1, (1000, 1)), np.array([[-1.0], [0.5], [2.0]])
    has_log_link = objective in ("poisson", "gamma", "tweedie")
    y = np.exp(1 + 2 * X[:, 0]) if has_log_link else 1 + 2 * X[:, 0]
    model = make_regressor(n_estimators=100, max_leaves=8, objective=objective).fit(X, y)
    scores = model.predictor_.predict_raw_scores(new_X)[:, 0]
    np.testing.assert_allclose(scores, [-1, 2, 5], atol=0.5)


@pytest.mark.parametrize(("n_classes", "vector_leaves"), [(2, False), (3, False), (3, True)])
def test_linear_leaves_lower_the_log_loss_of_a_smooth_boundary(rng, n_classes, vector_leaves):
    X = rng.normal(size=(3000, 3))
    y = discretize_target(X.sum(axis=1), n_classes)
    losses = []
    for linear_leaves in (False, True):
        model = BoostClassifier(n_estimators=20, max_leaves=8, linear_leaves=linear_leaves)
        model.set_params(vector_leaves=vector_leaves).fit(X[:2000], y[:2000])
        losses.append(-np.log(model.predict_proba(X[2000:])[np.arange(1000), y[2000:]]).mean())
    assert losses[1] < 0.95 * losses[0]


def test_an_outlier_in_a_feature_is_not_extrapolated(rng):
    X = rng.uniform(0, 1, (500, 1))
    y = X[:, 0].copy()
    X[0] = 1e9
    model = make_regressor(n_estimators=60).fit(X, y)
    np.testing.assert_allclose(model.predict([[0.5], [1e12]]), [0.5, y[0]], atol=0.5)


@pytest.mark.parametrize("factor", [2.0**-200, 2.0**200])
def test_predictions_do_not_depend_on_the_unit_of_a_feature(rng, factor):
    X, y = make_rows_with_missing_values(rng)
    expected = make_regressor().fit(X, y).predict(X)
    np.testing.assert_allclose(make_regressor().fit(X * factor, y).predict(X * factor), expected, atol=1e-9)


def test_model_is_identical_for_any_container_and_thread_count(rng):
    X, y = make_rows_with_missing_values(rng, 40_000)
    X = X.astype(np.float32)
    expected = make_regressor(n_estimators=3).fit(X, y).model_.forest
    stream = boostcore.Dataset.from_batches(np.array_split(X, 3))
    for table in (X.astype(float), pd.DataFrame(X), sparse.csr_array(X), stream):
        actual = make_regressor(n_estimators=3, n_jobs=2).fit(table, y).model_.forest
        assert actual.linear_terms == expected.linear_terms
        np.testing.assert_array_equal(actual.value, expected.value)


@pytest.mark.parametrize("params", [{}, {"objective": "absolute_error", "subsample": 0.7}], ids=str)
def test_model_is_identical_for_any_sharding(rng, params):
    X, y = make_rows_with_missing_values(rng)
    resolved_params = make_regressor(n_estimators=4, **params).resolve_params()

    def fit_shard(rows, collective):
        return to_bytes(train(resolved_params, FitInputs(X=X[rows], y=y[rows]), (), collective))

    assert set(run_on_row_shards(fit_shard, [0, 70, 600])) == set(run_on_row_shards(fit_shard, [0, 600]))


@pytest.mark.parametrize(
    "params",
    [{}, {"grow_policy": "symmetric"}, {"sampling": "mvs"}, {"leaf_steps": 2}, {"boosting": "dart"}],
    ids=str,
)
def test_validation_curve_and_warm_start_agree_with_predictions(rng, params):
    X, y = make_rows_with_missing_values(rng)
    model = make_regressor(n_estimators=5, warm_start=True, **params)
    for n_estimators in (5, 12):
        model.set_params(n_estimators=n_estimators).fit(X[:400], y[:400], eval_set=[(X[400:], y[400:])])
    expected = make_regressor(**params).fit(X[:400], y[:400]).predict(X)
    np.testing.assert_array_equal(model.predict(X), expected)
    ((curve,),) = (curves.values() for curves in model.evals_result_.values())
    assert curve[-1] == pytest.approx(np.sqrt(np.mean((expected - y)[400:] ** 2)))


@pytest.mark.parametrize(
    "params", [{}, {"objective": "normal"}, {"vector_leaves": True}, {"boosting": "dart"}], ids=str
)
def test_checkpoint_resumes_to_the_uninterrupted_model(rng, tmp_path, params):
    X, y = make_rows_with_missing_values(rng)
    y = np.c_[y, y * y] if "vector_leaves" in params else y
    for n_estimators in (5, 12):
        model = make_regressor(n_estimators=n_estimators, checkpoint=tmp_path / "fit.npz", **params).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), make_regressor(**params).fit(X, y).predict(X))


def test_validation_curve_of_an_automatic_fit_includes_the_terms(rng):
    X, y = make_rows_with_missing_values(rng)
    model = make_regressor(n_estimators="auto", effort="low")
    model.fit(X[:400], y[:400], eval_set=[(X[400:], y[400:])])
    ((curve,),) = (curves.values() for curves in model.evals_result_.values())
    assert min(curve) == pytest.approx(np.sqrt(np.mean((model.predict(X) - y)[400:] ** 2)))


@pytest.mark.parametrize("n_estimators", [12, "auto"])
def test_saved_model_predicts_and_explains_rows_with_categories(rng, tmp_path, n_estimators):
    X, y = make_rows_with_missing_values(rng, 300)
    labels = rng.integers(60, size=300)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(town=[f"t{label}" for label in labels])
    model = make_regressor(n_estimators=n_estimators).fit(frame, y + labels % 3)
    assert model.model_.forest.linear_terms is not None
    expected = model.predict(frame)
    model.save(tmp_path / "model.bcm")
    predictor = boostcore.load_predictor(tmp_path / "model.bcm")
    np.testing.assert_array_equal(predictor.predict(frame), expected)
    assert [predictor.predict(row)[0] for row in frame[:20].to_dict("records")] == expected[:20].tolist()
    for background in (None, frame[:10]):
        explanation = model.explain(frame[:20], background=background)
        np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, expected[:20])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": [1, 0]}, "linear_leaves.*monotone_constraints"),
        ({"boosting": "ordered"}, "linear_leaves.*ordered"),
        ({"device": "cuda"}, "linear_leaves.*cuda"),
        ({"max_delta_step": 1}, "linear_leaves.*max_delta_step"),
        ({"path_smooth": 1}, "linear_leaves.*path_smooth"),
        ({"linear_leaves": False, "linear_lambda": 1}, "linear_lambda has no effect"),
    ],
)
def test_unsupported_combinations_are_rejected_by_name(params, message):
    with pytest.raises(ValueError, match=message):
        make_regressor(**params).fit(np.eye(2), [0, 1])
