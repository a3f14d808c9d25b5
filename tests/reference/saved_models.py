"""The fits behind the files in tests/data_files, and the outputs that are recorded for each.

This module uses documented names only, so that any released version can run it. To pin a new format
version, run it with that version installed: `python tests/reference/saved_models.py OUTPUT_DIRECTORY`.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import boostcore

N_ROWS = 240
N_PREDICTED_ROWS = 40


def make_columns(seed, n_rows):
    """Return one list for each column type, as JSON values."""
    rng = np.random.default_rng(seed)
    return {
        "amount": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)).tolist(),
        "price": rng.lognormal(size=n_rows).tolist(),
        "color": rng.choice(["red", "green", "blue", "grün"], n_rows).tolist(),
        "shop": [f"shop {index}" for index in rng.integers(0, 40, n_rows)],
        "day": rng.integers(19_000, 19_400, n_rows).tolist(),
    }


def to_frame(columns):
    frame = pd.DataFrame(columns)
    return frame.assign(day=pd.to_datetime(frame["day"], unit="D"))


def fit_estimators():
    """Return the fitted estimators by file stem."""
    X = to_frame(make_columns(0, N_ROWS))
    rng = np.random.default_rng(1)
    shop_effect = X["shop"].str[5:].astype(int) % 3
    signal = X["amount"].fillna(1) * X["price"] + (X["color"] == "red") + shop_effect
    y = signal.to_numpy() + rng.normal(scale=0.3, size=N_ROWS)
    binary = np.where(y > np.median(y), "yes", "no")
    multiclass = np.digitize(y, np.quantile(y, [0.3, 0.7]))
    survival = np.column_stack([np.exp(np.clip(y, -3, 6) / 3), rng.random(N_ROWS) < 0.7])
    counts = rng.poisson(np.exp(np.clip(y, -2, 4) / 2))
    small = {"n_estimators": 6, "max_leaves": 6}
    train, test = slice(0, 180), slice(180, None)
    costs = {"false_positive": 1, "false_negative": 3}
    return {
        "classifier_auto": boostcore.BoostClassifier().fit(X, binary).calibrate(costs=costs),
        "classifier_isotonic": boostcore.BoostClassifier(**small, class_weight={0: 2.0})
        .fit(X[train], multiclass[train], eval_set=[(X[test], multiclass[test])])
        .calibrate(method="isotonic"),
        "regressor_auto": boostcore.BoostRegressor(effort="low").fit(X, y),
        "regressor_statistics": boostcore.BoostRegressor(
            **small, category_pairs=1, monotone_constraints={"price": 1}, early_stopping_rounds=3
        ).fit(X[train], y[train], eval_set=[(X[test], y[test])]),
        "regressor_quantiles": boostcore.BoostRegressor(**small, objective="quantile", quantile=[0.1, 0.9])
        .fit(X[train], y[train])
        .calibrate(X[test], y[test], sample_weight=1 + np.arange(60) % 3),
        "regressor_offset": boostcore.BoostRegressor(**small, objective="poisson").fit(
            X, counts, offset=np.log(X["price"])
        ),
        "ranker": boostcore.BoostRanker(**small).fit(X, multiclass, qid=np.arange(N_ROWS) // 12),
        "survival_cox": boostcore.BoostSurvival(**small).fit(X, survival),
        "survival_aft": boostcore.BoostSurvival(**small, objective="aft").fit(X, survival),
        "adaboost": boostcore.AdaBoostClassifier(n_estimators=6).fit(X, binary),
        "forest_classifier": boostcore.RandomForestClassifier(**small).fit(X, multiclass),
        "forest_regressor": boostcore.RandomForestRegressor(**small).fit(X, y),
    }


def compute_outputs(estimator, stem):
    """Return, by name, what each documented method and attribute gives on rows that were not fitted."""
    X = to_frame(make_columns(2, N_PREDICTED_ROWS))
    offset = {"offset": np.log(X["price"].to_numpy())} if stem == "regressor_offset" else {}
    outputs = {
        "predict": estimator.predict(X, **offset),
        "predict_raw": estimator.predict_raw(X, **offset),
        "apply": estimator.apply(X),
        "explain": estimator.explain(X, **offset).values,
        "feature_importances_": estimator.feature_importances_,
    }
    if hasattr(estimator, "predict_proba"):
        outputs["predict_proba"] = estimator.predict_proba(X)
    if hasattr(estimator, "predict_survival"):
        outputs["predict_survival"] = estimator.predict_survival(X, [0.5, 1.0, 2.0])
    if hasattr(estimator, "predict_interval") and stem != "regressor_offset":
        outputs["predict_interval"] = estimator.predict_interval(X, coverage=0.8)
    for name in ("estimator_weights_", "estimator_errors_", "oob_score_", "oob_prediction_"):
        if hasattr(estimator, name):
            outputs[name] = getattr(estimator, name)
    if stem in ("classifier_auto", "forest_classifier"):
        recalibrated = pickle.loads(pickle.dumps(estimator)).calibrate(method="temperature")
        outputs["recalibrated"] = recalibrated.predict_proba(X)
    outputs = {name: np.asarray(values) for name, values in outputs.items()}
    return {
        name: values.astype(str) if values.dtype == object else values for name, values in outputs.items()
    }


def write_files(output_directory):
    output_directory.mkdir(parents=True, exist_ok=True)
    for stem, estimator in fit_estimators().items():
        estimator.save(output_directory / f"{stem}.boost")
        (output_directory / f"{stem}.pickle").write_bytes(pickle.dumps(estimator))
        np.savez_compressed(output_directory / f"{stem}.npz", **compute_outputs(estimator, stem))


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))
