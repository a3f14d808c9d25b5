import itertools

import numpy as np
import pytest
from reference.estimators import make_classifier, make_regressor
from scipy import sparse
from sklearn import metrics

import boostcore

pd = pytest.importorskip("pandas")

N_ROWS = 400
CONFIGS = {
    "derived": lambda y: (make_regressor(oblique_features=8, category_pairs=2, max_leaves=6), y),
    "binary": lambda y: (make_classifier(max_leaves=6), y > 1),
    "vector_leaves": lambda y: (make_classifier(vector_leaves=True, max_leaves=6), np.digitize(y, [0, 2])),
    "multiclass": lambda y: (make_classifier(n_estimators=5), np.digitize(y, [0, 2])),
    "linear_leaves": lambda y: (make_regressor(linear_leaves=True, max_leaves=4), y),
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N_ROWS, 3)), columns=list("abc"))
    frame["kind"], frame["region"] = rng.choice(list("pqrs"), (2, N_ROWS))
    frame["time"] = pd.to_datetime(rng.integers(1.6e9, 1.61e9, N_ROWS), unit="s")
    y = (
        frame.a * frame.b
        + frame.a
        + (frame.kind == "p") * (frame.region < "r") * 2
        + (frame.time.dt.day_of_week > 4)
    )
    return frame.assign(b=frame.b.mask(frame.c > 1), constant=1.0), y.to_numpy()


@pytest.fixture(scope="module", params=CONFIGS)
def fitted(request, data):
    estimator, y = CONFIGS[request.param](data[1])
    return estimator.fit(data[0], y), data[0], y


@pytest.mark.parametrize("columns", [["a"], ["kind"], ["time"], ["constant"], ["b", "region"]], ids=str)
def test_partial_dependence_equals_repeated_prediction(fitted, columns, rng):
    model, frame, _ = fitted
    weight = rng.integers(0, 3, N_ROWS)
    result = boostcore.partial_dependence(model, frame, columns, grid=5, ice=True, sample_weight=weight)
    frames = (
        frame.assign(**dict(zip(columns, point, strict=True))) for point in itertools.product(*result.grid)
    )
    expected = np.stack(list(map(model.predictor_.predict_values, frames)), axis=1).reshape(
        N_ROWS, *result.average.shape
    )
    np.testing.assert_allclose(result.individual, expected[weight > 0], atol=1e-12)
    np.testing.assert_allclose(result.average, np.average(expected, axis=0, weights=weight), atol=1e-12)


def test_permutation_importance_equals_repeated_prediction(fitted, rng):
    model, frame, y = fitted
    weight = rng.random(N_ROWS)

    def compute_loss(table):
        if hasattr(model, "predict_proba"):
            return metrics.log_loss(y, model.predict_proba(table), sample_weight=weight)
        return metrics.root_mean_squared_error(y, model.predict(table), sample_weight=weight)

    result = boostcore.permutation_importance(
        model, frame, y, n_repeats=1, sample_weight=weight, random_state=3
    )
    rows = np.random.default_rng(3).permutation(N_ROWS)
    losses = [compute_loss(frame.assign(**{name: frame[name].to_numpy()[rows]})) for name in frame]
    assert result.baseline == pytest.approx(compute_loss(frame))
    np.testing.assert_allclose(result.importances_mean, np.array(losses) - result.baseline, atol=1e-9)


def test_sparse_input_and_scalar_offset(rng):
    X = rng.normal(size=(N_ROWS, 3)) * (rng.random((N_ROWS, 3)) < 0.4)
    y = rng.poisson(np.exp(X[:, 0] + 1))
    model = make_regressor(objective="poisson").fit(sparse.csr_array(X), y, offset=1.0)
    result = boostcore.partial_dependence(model, sparse.csr_array(X), 0, grid=[np.nan, 0, 1], offset=0)
    expected = [
        model.predict(np.c_[np.full(N_ROWS, value), X[:, 1:]], offset=np.zeros(N_ROWS))
        for value in (np.nan, 0, 1)
    ]
    np.testing.assert_allclose(result.average, np.mean(expected, axis=1))
    actual = boostcore.permutation_importance(model, sparse.csr_array(X), y, offset=1, metric="gini")
    dense = boostcore.permutation_importance(model, X, y, offset=np.ones(N_ROWS), metric="gini")
    np.testing.assert_array_equal(actual.importances, dense.importances)
    assert actual.importances_mean.argmax() == 0


def test_text_column_is_permuted_and_has_no_grid(rng):
    y = rng.integers(0, 2, N_ROWS)
    texts = [f"the {('poor', 'fine')[label]} item number {index} arrived" for index, label in enumerate(y)]
    X = {"text": texts, "noise": rng.random(N_ROWS)}
    model = make_classifier(text_features=["text"], n_estimators=5).fit(X, y)
    assert boostcore.permutation_importance(model, X, y, metric="auc").importances_mean[0] > 0.3
    assert boostcore.partial_dependence(model, X, "noise").average == pytest.approx(y.mean(), abs=0.05)
    with pytest.raises(ValueError, match="no grid for column 'text'"):
        boostcore.partial_dependence(model, X, "text")


@pytest.mark.parametrize(
    ("column", "grid", "message"),
    [
        ("z", None, "none of the 7 columns"),
        (["a", "a"], None, "pair of different columns"),
        ("a", 1, "at least 2"),
        (["a", "b"], [[1], [2], [3]], "two entries"),
        ("kind", ["typo"], "typo"),
    ],
)
def test_partial_dependence_rejects_invalid_arguments(data, column, grid, message):
    with pytest.raises(ValueError, match=message):
        boostcore.partial_dependence(make_regressor().fit(*data), data[0], column, grid=grid)


def test_find_label_errors_ranks_flipped_labels_first(rng):
    X = rng.normal(size=(N_ROWS, 2))
    flipped = np.flatnonzero(abs(X[:, 0]) > 1)[:8]
    labels = np.where((X[:, 0] > 0) ^ np.isin(np.arange(N_ROWS), flipped), "yes", "no")
    weight = np.arange(N_ROWS) != flipped[0]
    result = boostcore.find_label_errors(make_classifier(max_depth=1), X, labels, sample_weight=weight)
    assert set(result.rows[:10]) >= set(flipped[1:])
    assert len(result.rows) == N_ROWS - 1
    assert (result.labels == labels[result.rows]).all() and (result.labels != result.predictions)[:7].all()


@pytest.mark.parametrize(
    ("objective", "power"), [("squared_error", 0), ("poisson", 1), ("tweedie", 1.5), ("gamma", 2)]
)
def test_label_error_losses_are_deviances(rng, objective, power):
    X = rng.normal(size=(200, 2))
    result = boostcore.find_label_errors(
        make_regressor(objective=objective, n_estimators=5), X, np.exp(X[:, 0]), cv=2
    )
    expected = metrics.mean_tweedie_deviance(result.labels, result.predictions, power=power)
    assert result.losses.mean() == pytest.approx(expected)
    assert (np.diff(result.losses) <= 0).all()
