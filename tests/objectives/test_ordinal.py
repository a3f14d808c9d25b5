import numpy as np
import pytest
from reference.barrier_collective import run_on_row_shards
from reference.estimators import make_classifier
from sklearn.metrics import log_loss

import boostcore
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.train import train

LABELS = np.array(["low", "medium", "high", "extreme"])


def make_ordered_classes(rng, n_rows):
    X = rng.normal(size=(n_rows, 4))
    return X, np.digitize(2 * X[:, 0] + np.sin(2 * X[:, 1]) + rng.logistic(size=n_rows), [-2, 0, 3])


@pytest.mark.parametrize("params", [{"n_estimators": 30, "max_depth": 3}, {"effort": "low"}])
def test_ordinal_objective_has_lower_loss_than_softmax(rng, params):
    X, y = make_ordered_classes(rng, 3400)
    ordinal_loss, softmax_loss = (
        log_loss(
            y[400:],
            boostcore.BoostClassifier(objective=objective, **params)
            .fit(X[:400], y[:400])
            .predict_proba(X[400:]),
        )
        for objective in ("ordinal", "logloss")
    )
    assert ordinal_loss < softmax_loss


def test_all_classes_share_one_latent_score(rng):
    X, y = make_ordered_classes(rng, 500)
    scores = make_classifier(objective="ordinal", reg_lambda=0).fit(X, y).predict_raw(X)
    adjacent_log_odds = np.diff(scores, axis=1)
    np.testing.assert_allclose(np.corrcoef(adjacent_log_odds.T), 1, atol=1e-6)


def test_order_comes_from_ordered_dtype(rng, tmp_path):
    pd = pytest.importorskip("pandas")
    X, y = make_ordered_classes(rng, 300)
    expected = make_classifier(objective="ordinal", n_estimators=3).fit(X, y).predict_proba(X)
    labels = pd.Series(pd.Categorical(LABELS[y], LABELS, ordered=True))
    make_classifier(objective="ordinal", n_estimators=3).fit(X, labels).save(tmp_path / "model.boost")
    actual = boostcore.load(tmp_path / "model.boost").predict_proba(X)
    np.testing.assert_allclose(actual, expected[:, np.argsort(LABELS)], atol=1e-5)
    with pytest.raises(ValueError, match="needs the order of the classes"):
        make_classifier(objective="ordinal").fit(X, LABELS[y])


def test_model_is_independent_of_sharding(rng):
    X, y = make_ordered_classes(rng, 300)
    weight = rng.random(300)
    estimator = make_classifier(objective="ordinal", n_estimators=5, n_jobs=1)

    def run_worker(rows, collective):
        return train(estimator.resolve_params(), FitInputs(X[rows], y[rows], weight[rows]), (), collective)

    model = run_on_row_shards(run_worker, [0, 100, 300])[0]
    np.testing.assert_array_equal(model.forest.value, estimator.fit(X, y, weight).forest_.value)


def test_class_order_parameter_orders_strings(rng):
    X, y = make_ordered_classes(rng, 300)
    expected = make_classifier(objective="ordinal", n_estimators=3).fit(X, y).predict(X)
    model = make_classifier(objective="ordinal", n_estimators=3, class_order=LABELS.tolist())
    np.testing.assert_array_equal(model.fit(X, LABELS[y]).predict(X), LABELS[expected])
    with pytest.raises(ValueError, match="class_order must contain each of the classes"):
        model.set_params(class_order=["low", "high"]).fit(X, LABELS[y])
    with pytest.raises(ValueError, match="class_order has no effect"):
        model.set_params(objective="logloss").fit(X, y)
