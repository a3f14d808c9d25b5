"""Random models, reference implementations of their predictions, and boundary rows for their thresholds."""

from dataclasses import replace

import numpy as np
from reference import forests

from boostcore.data.column import Column
from boostcore.data.derived.features import DerivedFeatures, create_arithmetic_features
from boostcore.data.derived.lookups import CategoryLookup
from boostcore.data.ingest.schema_reader import as_table
from boostcore.data.schema import Schema
from boostcore.model.calibration import Calibration
from boostcore.model.forest import LEAF, NUMERIC
from boostcore.model.history import History, Holdout
from boostcore.model.links import LINKS
from boostcore.model.model import Model
from boostcore.model.profile import Profile

COLUMNS = (
    Column(name="town", kind="category", labels=np.array([f"t{code}" for code in range(40)], object)),
    Column(name="size", kind="category", labels=np.array([30, 10, 20], object)),
    *(Column(name=name) for name in "abc"),
)


def make_random_model(
    rng, task="regression", link="identity", n_outputs=1, derived=False, n_trees=6, **forest_options
):
    """Return a random model whose schema is COLUMNS. `forest_options` is passed to `make_random_forest`."""
    features = make_random_derived_features(rng) if derived else DerivedFeatures()
    is_classifier = task in ("binary", "multiclass")
    return Model(
        schema=Schema(columns=COLUMNS, has_names=True),
        derived=features,
        forest=forests.make_random_forest(
            rng, 5 + len(features), n_trees, n_outputs=n_outputs, category_counts=(40, 3), **forest_options
        ),
        task=task,
        objective="logloss" if is_classifier else "squared_error",
        link=link,
        classes=np.array(list("pqrstu"[: max(n_outputs, 2)])) if is_classifier else None,
        estimator="BoostClassifier" if is_classifier else "BoostRegressor",
    )


def make_random_derived_features(rng):
    pair_keys = [first << 24 | second for first in range(0, 41, 2) for second in range(4)]
    lookup_tables = tuple(
        CategoryLookup(
            sources=sources,
            statistic_names=("mean", "count"),
            keys=np.array(keys),
            values=rng.normal(size=(len(keys) + 1, 2)).astype(np.float32),
        )
        for sources, keys in (((0,), range(30)), ((0, 1), pair_keys))
    )
    arithmetic_features = create_arithmetic_features(
        [((2, 3), "difference"), ((3, 4), "ratio"), ((2, 4), "product")]
    )
    return DerivedFeatures(transforms=lookup_tables) + arithmetic_features


def make_random_calibration(rng, method, n_outputs, threshold=None):
    curves = [np.sort([rng.normal(size=6), rng.uniform(0.01, 1, 6)]) for _ in range(n_outputs)]
    return Calibration(
        method=method,
        exclusive=n_outputs > 1,
        slope=rng.uniform(0.5, 2, n_outputs),
        intercept=rng.normal(size=n_outputs),
        knots=tuple(curves) if method == "isotonic" else (),
        threshold=threshold,
    )


def make_full_model(rng, n_outputs=3, **forest_options):
    """Return a random classifier with every optional field set."""
    task, link = ("multiclass", "softmax") if n_outputs > 1 else ("binary", "logistic")
    return replace(
        make_random_model(rng, task, link, n_outputs, derived=True, **forest_options),
        calibration=make_random_calibration(rng, "isotonic", n_outputs),
        parameters={"max_depth": None, "quantile": [0.1, 0.9], "gamma": float("inf")},
        resolved_params={"rounds": 2, "nested": {"$type": "ndarray"}},
        arrays={"votes": rng.random((2, 3)).astype(np.float32)},
        history=History(curves={"valid": {"auc": rng.random(4)}}, deciding_set="valid", best_round=1),
        stored_holdout=Holdout(scores=rng.random((9, n_outputs)), y=np.arange(9.0) % 2, weight=rng.random(9)),
        profile=Profile(
            n_rows=9,
            n_training_rows=9,
            bin_offsets=np.arange(6),
            edge=rng.random(5),
            count=np.full(5, 9, np.int32),
            score_mean=np.zeros(n_outputs),
            score_std=np.ones(n_outputs),
        ),
    )


def predict_raw_scores(model, X):
    table = model.derived.extend_table(as_table(X, model.schema))
    return forests.predict_raw_scores(model.forest, table.read(slice(0, table.n_rows)))


def predict_values(model, X):
    if model.calibration is None:
        return LINKS[model.link].apply(predict_raw_scores(model, X))
    return model.calibration.apply(predict_raw_scores(model, X), model.link)


def make_threshold_rows(forest, X, dtypes=(np.float32, np.float64)):
    """Return X, followed by copies of its rows with one value at a threshold or one ULP to either side."""
    is_numeric = (forest.feature != LEAF) & (forest.category_set == NUMERIC) & (abs(forest.threshold) < 1e38)
    is_numeric &= forest.feature < X.shape[1]
    feature = forest.feature[is_numeric]
    threshold = forest.threshold[is_numeric]
    rng = np.random.default_rng(0)
    blocks = [X]
    for thresholds in (threshold.astype(dtype) for dtype in dtypes):
        for values in (thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf)) * 3:
            blocks.append(X[rng.integers(len(X), size=len(thresholds))])
            blocks[-1][np.arange(len(thresholds)), feature] = values
    return np.concatenate(blocks)
