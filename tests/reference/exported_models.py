"""Models and input rows that cover what the SQL and C exports translate, and their expected predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
from reference.forests import make_random_forest, make_random_rows
from reference.models import COLUMNS, make_random_calibration, make_random_model, make_threshold_rows

import boostcore
from boostcore.data.column import Column
from boostcore.data.derived.calendar import fit_calendar_transform
from boostcore.data.derived.features import DerivedFeatures
from boostcore.data.derived.lookups import create_lookup
from boostcore.data.derived.time_zones import get_utc_offsets
from boostcore.data.ingest.schema_reader import as_table
from boostcore.data.schema import Schema
from boostcore.inference.model_predictor import ModelPredictor

SPECIAL_TEXTS = ["it's", '"`', "a\\", "*/ ??/", "--;", "\r\n", "é漢😀", "%s {0} $1 :a", "", "A", "a", "${x}"]
RANDOM_MODEL_OPTIONS = {
    "no_trees": {"n_trees": 0},
    "single_leaves": {"n_leaves": 1},
    "exp": {"link": "exp", "n_trees": 40},
    "quantiles": {"link": "sort", "n_outputs": 3, "vector_leaves": True},
    "linear_leaves": {"linear_leaves": True, "n_outputs": 2},
    "linear_vector_leaves": {"linear_leaves": True, "n_outputs": 2, "vector_leaves": True},
    "normal": {"link": "normal", "n_outputs": 2},
    "multilabel": {"task": "multilabel", "link": "logistic", "n_outputs": 2},
    "multiclass": {"task": "multiclass", "link": "softmax", "n_outputs": 3},
    "binary_isotonic": {"task": "binary", "link": "logistic", "method": "isotonic"},
    "forest_sigmoid": {"task": "binary", "link": "probability", "method": "sigmoid"},
    "softmax_isotonic": {"task": "multiclass", "link": "softmax", "n_outputs": 3, "method": "isotonic"},
    "temperature": {"task": "multiclass", "link": "softmax", "n_outputs": 3, "method": "temperature"},
}


def make_random_case(rng, method=None, **options):
    """Return a model with lookups and arithmetic, and rows with boundary, infinite and unseen values."""
    model = make_random_model(rng, derived=True, **options)
    if method:
        calibration = make_random_calibration(rng, method, model.forest.n_outputs, threshold=0.3)
        model = replace(model, calibration=calibration)
    rows = make_random_rows(rng, 100, 5, (40, 3))
    rows[:40, 2:] = rng.choice([0.0, -0.0, np.inf, -np.inf, 1.0], (40, 3))
    frame = pd.DataFrame(make_threshold_rows(model.forest, rows, (np.float64,)), columns=model.schema.names)
    for column in COLUMNS[:2]:
        frame[column.name] = frame[column.name].map(dict(enumerate(column.labels)))
    frame.loc[50, ["town", "size"]] = "unseen", 77
    return model, frame


def make_special_text_case(rng):
    names = [text for text in SPECIAL_TEXTS if text not in ("", "A", "${x}")]
    labels = np.array(SPECIAL_TEXTS, object)
    columns = tuple(Column(name=name, kind="category", labels=labels) for name in names)
    forest = make_random_forest(rng, len(names), 12, n_outputs=3, category_counts=[len(labels)] * len(names))
    model = replace(
        make_random_model(rng, "multiclass", "softmax", 3),
        schema=Schema(columns=columns, has_names=True),
        forest=forest,
        classes=np.array(SPECIAL_TEXTS[:3]),
    )
    return model, pd.DataFrame({name: rng.choice([*labels, None, "a "], 100) for name in names})


def make_column_type_case(rng):
    """Return a model of times, booleans and numeric labels, with calendar features and a lookup."""
    n_rows = 200
    times = pd.to_datetime(rng.integers(-(10**14), 2 * 10**15, n_rows), unit="us").as_unit("us")
    frame = pd.DataFrame(
        {
            "code": rng.integers(0, 4, n_rows) * 1.5
            - 1,  # split by its integer part, as in an imported model
            "time": times.where(rng.random(n_rows) < 0.9),
            "zoned": times[::-1].tz_localize("UTC"),
            "wait": pd.to_timedelta(rng.integers(-(10**11), 10**11, n_rows), unit="us").as_unit("us"),
            "flag": rng.random(n_rows) < 0.5,
            "single": rng.normal(size=n_rows).astype(np.float32),
            "id": rng.integers(0, 3, n_rows) + 2**60,
            "rate": rng.choice([0.1, 0.7, 2], n_rows).astype(np.float32),
        }
    )
    columns = (
        Column(name="code"),
        Column(name="time", kind="datetime"),
        Column(name="zoned", kind="datetime"),
        Column(name="wait", kind="duration"),
        Column(name="flag"),
        Column(name="single"),
        Column(name="id", kind="ordinal", labels=np.array([2**60 + 1, 2**60], object)),
        Column(name="rate", kind="ordinal", labels=np.array([0.7, 0.1, 2], object)),
    )
    schema = Schema(columns=columns, has_names=True)
    table = as_table(frame, schema)
    block = table.read(slice(0, n_rows))
    lookup = create_lookup(schema, (3, 5, 1), block)
    keys = np.unique(lookup.compute_keys(block[:150]))
    lookup = replace(lookup, keys=keys, values=rng.normal(size=(len(keys) + 1, 1)).astype(np.float32))
    calendars = [fit_calendar_transform(schema, source, block[:, source]) for source in (1, 2)]
    transitions, shifts = get_utc_offsets("America/New_York")
    calendars[1] = replace(calendars[1], transitions=transitions, shifts=shifts)
    derived = DerivedFeatures(transforms=(lookup, *calendars))
    features = derived.extend_table(table).read(slice(0, n_rows))
    forest = make_random_forest(rng, features.shape[1], 20, category_counts=(4,))
    thresholds = np.nan_to_num(features[rng.integers(n_rows, size=len(forest.feature)), forest.feature])
    forest = replace(forest, threshold=thresholds.astype(np.float64))
    return replace(make_random_model(rng), schema=schema, derived=derived, forest=forest), frame


def make_offset_case(rng):
    model, frame = make_random_case(rng, task="multiclass", link="softmax", n_outputs=2)
    offsets = rng.normal(size=(2, len(frame))) * rng.choice([1, 1000], len(frame))
    model = replace(model, needs_offset=True, offset_replaces_base_score=True)
    return model, frame.assign(offset_0=offsets[0], offset_1=offsets[1])


def make_large_forest_case(rng):
    """Return a model with more trees, and a deeper tree, than one expression of SQLite can nest."""
    depth = 150
    chain = make_random_forest(rng, n_trees=1, n_leaves=depth + 1)
    nodes = np.arange(2 * depth + 1, dtype=np.int32)
    is_split = (nodes % 2 == 0) & (nodes < 2 * depth)
    n_trees = 1100
    stumps = make_random_forest(rng, n_trees=n_trees, n_leaves=1)
    arrays = {
        "feature": np.where(is_split, np.int32(2), np.int32(-1)),
        "threshold": np.linspace(-2, 2, len(nodes)),
        "left": np.where(is_split, nodes + 1, np.int32(-1)),
        "right": np.where(is_split, nodes + 2, np.int32(-1)),
        "value": np.where(is_split, 0.0, nodes)[:, None],
    }
    names = (*arrays, "missing_left", "category_set", "gain", "cover")
    forest = replace(
        chain,
        tree_start=np.r_[0, stumps.tree_start + len(nodes)],
        tree_output=np.zeros(n_trees + 1, np.int32),
        tree_round=np.arange(n_trees + 1, dtype=np.int32),
        **{name: np.r_[arrays.get(name, getattr(chain, name)), getattr(stumps, name)] for name in names},
    )
    return replace(make_random_model(rng), forest=forest), make_random_case(rng)[1]


def make_fitted_case(rng, n_rows=300, **parameters):
    frame = pd.DataFrame(
        {
            "income": rng.lognormal(size=n_rows),
            "debt": np.where(rng.random(n_rows) < 0.1, np.nan, rng.lognormal(size=n_rows)),
            "city": [f"city {code}" for code in rng.integers(0, 40, n_rows)],
            "opened": pd.to_datetime(rng.integers(1.6e9, 1.7e9, n_rows), unit="s"),
        }
    )
    signal = (
        np.log(frame.debt.fillna(1) / frame.income)
        + (frame.city < "city 2")
        + (frame.opened.dt.day_of_week > 4)
    )
    y = signal + rng.logistic(size=n_rows) / 2 > 1
    return boostcore.BoostClassifier(n_jobs=1, **parameters).fit(frame, y).model_, frame


def make_oblique_case(rng):
    frame = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd"))
    estimator = boostcore.BoostRegressor(n_estimators=10, max_leaves=8, oblique_features=30, n_jobs=1)
    model = estimator.fit(frame, frame.a * frame.b * frame.c + frame.sum(axis=1)).model_
    return model, frame.mask(rng.random(frame.shape) < 0.1).mask(rng.random(frame.shape) < 0.1, 0.0)


def make_ordinal_case(rng):
    frame = make_fitted_case(rng, n_estimators=1)[1]
    y = pd.qcut(np.log(frame.income) + rng.normal(size=len(frame)), 3, labels=["low", "medium", "high"])
    return boostcore.BoostClassifier(objective="ordinal", n_estimators=10, n_jobs=1).fit(
        frame, y
    ).model_, frame


CASES = {
    **{
        name: lambda rng, options=options: make_random_case(rng, **options)
        for name, options in RANDOM_MODEL_OPTIONS.items()
    },
    "special_text": make_special_text_case,
    "column_types": make_column_type_case,
    "offsets": make_offset_case,
    "large_forest": make_large_forest_case,
    "fitted": lambda rng: make_fitted_case(rng, n_estimators=20),
    "oblique": make_oblique_case,
    "additive": lambda rng: make_fitted_case(
        rng, n_estimators=40, max_leaves=4, interaction_constraints="no_interactions"
    ),
    "ordinal": make_ordinal_case,
}


def get_offset_names(frame):
    return [name for name in frame if name.startswith("offset_")]


def predict_expected(model, frame):
    """Return the result of `predict_proba` for a classifier, else that of `predict`, as a matrix."""
    offset_names = get_offset_names(frame)
    offset = frame[offset_names].to_numpy() if offset_names else None
    predictor = ModelPredictor(model)
    predict = predictor.predict_probabilities if model.is_classifier else predictor.predict_values
    return predict(frame[list(model.schema.names)], offset)
