from dataclasses import replace

import numpy as np
import pytest
from reference.forests import make_random_forest
from reference.models import make_full_model, make_random_calibration, make_random_model

from boostcore.data.schema import Schema
from boostcore.model.forest import LEAF, NODE_FIELDS, NUMERIC


@pytest.fixture
def forest(rng):
    return make_random_forest(rng, n_outputs=2, category_counts=(40,))


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("left", 0, 0, "follow its parent"),
        ("right", 0, 15, "same tree"),
        ("right", 0, 1, "one parent"),
        ("left", -1, 3, "leaf"),
        ("feature", 0, 5, "feature is out of range"),
        ("feature", 0, -2, "feature is out of range"),
        ("category_set", 0, 99, "category_set is out of range"),
        ("category_set", -1, 0, "leaf"),
        ("tree_start", 1, 0, "strictly increasing"),
        ("set_start", -1, 999, "strictly increasing"),
        ("tree_output", 0, 2, "tree_output"),
        ("tree_round", 0, 1, "nondecreasing"),
        ("tree_round", -1, 2**30, "tree_round is out of range"),
        ("threshold", 0, np.nan, "NaN"),
        ("value", -1, np.inf, "finite"),
        ("value", 0, 1, "0 at a split"),
        ("cover", 0, -1, "negative"),
    ],
)
def test_forest_rejects_invalid_array_entry(forest, name, index, value, message):
    array = getattr(forest, name).copy()
    array[index] = value
    with pytest.raises(ValueError, match=message):
        replace(forest, **{name: array})


@pytest.mark.parametrize("name", [*NODE_FIELDS, "tree_start", "tree_output", "tree_round", "set_words"])
def test_forest_rejects_truncated_array(forest, name):
    with pytest.raises(ValueError, match="Forest"):
        replace(forest, **{name: getattr(forest, name)[:-1]})


def test_forest_rejects_feature_with_numeric_and_categorical_splits(forest):
    is_numeric = (forest.feature != LEAF) & (forest.category_set == NUMERIC)
    with pytest.raises(ValueError, match="both"):
        replace(forest, feature=np.where(is_numeric, 0, forest.feature))


def test_forest_casts_arrays_only_losslessly(forest):
    assert replace(forest, left=forest.left.astype(">i8")).left.dtype == np.int32
    with pytest.raises(ValueError, match="int32"):
        replace(forest, left=forest.left.astype(np.int64) + 2**32)


def test_forest_arrays_are_immutable_after_validation(forest):
    writable_left = forest.left.copy()
    validated = replace(forest, left=writable_left)
    writable_left[0] = 999
    assert validated.left[0] == forest.left[0]
    assert not validated.left.flags.writeable


def test_model_rejects_inconsistent_fields(rng):
    model = make_full_model(rng)
    for change in (
        {"schema": Schema.create_numeric(4)},
        {"link": "probit"},
        {"link": "normal"},
        {"task": "binary"},
        {"classes": None},
        {"classes": np.arange(4)},
        {"calibration": make_random_calibration(rng, "sigmoid", 2)},
        {"stored_holdout": replace(model.stored_holdout, scores=np.zeros((9, 1)))},
    ):
        with pytest.raises(ValueError, match=r"Model\."):
            replace(model, **change)


@pytest.mark.parametrize(
    ("task", "link", "n_outputs", "is_classifier", "n_targets"),
    [
        ("binary", "logistic", 1, True, 1),
        ("multiclass", "softmax", 3, True, 1),
        ("multilabel", "logistic", 3, True, 3),
        ("regression", "logistic", 1, False, 1),
        ("regression", "identity", 2, False, 2),
        ("regression", "sort", 3, False, 1),
        ("regression", "normal", 2, False, 1),
    ],
)
def test_model_traits_follow_task_and_link(rng, task, link, n_outputs, is_classifier, n_targets):
    model = make_random_model(rng, task, link, n_outputs)
    assert model.is_classifier == is_classifier
    assert model.n_targets == n_targets
