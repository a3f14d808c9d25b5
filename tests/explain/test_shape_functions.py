import numpy as np
import pytest
from reference.barrier_collective import run_on_row_shards
from reference.estimators import make_classifier, make_regressor

import boostcore
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.train import train

pd = pytest.importorskip("pandas")


@pytest.fixture
def frame(rng):
    columns = {name: rng.normal(size=800) for name in "abc"}
    return pd.DataFrame(
        {**columns, "shop": rng.integers(0, 300, 800).astype(str), "kind": rng.choice(list("pqr"), 800)}
    ).assign(a=lambda frame: frame.a.mask(rng.random(800) < 0.1), shop=lambda frame: "shop " + frame.shop)


@pytest.fixture
def y(frame, rng):
    effects = np.sin(2 * frame.a.fillna(1)) + (frame.kind == "p") + (frame.shop < "shop 2")
    return (effects + 2 * frame.b * frame.c + frame.b + rng.normal(size=len(frame)) / 3).to_numpy()


def match_rows(table, suffix, values):
    """Return, as a user would compute it, which table rows apply to each value: (n_values, n_table_rows)."""
    values = values.to_numpy()[:, None]
    if f"category{suffix}" in table:
        matches = values == table[f"category{suffix}"].to_numpy(object)
    else:
        matches = (table[f"lower{suffix}"].to_numpy() < values) & (
            values <= table[f"upper{suffix}"].to_numpy()
        )
    return np.where(matches.any(axis=1, keepdims=True), matches, table[f"missing{suffix}"].to_numpy())


def look_up_scores(tables, frame):
    scores = {}
    for key, table in tables.items():
        if key == "(intercept)":
            matches = np.ones((len(frame), 1))
        elif isinstance(key, tuple):
            matches = match_rows(table, "_1", frame[key[0]]) & match_rows(table, "_2", frame[key[1]])
        else:
            matches = match_rows(table, "", frame[key])
        assert (matches.sum(axis=1) == 1).all()
        scores[key] = (matches @ table.filter(like="score").to_numpy()).squeeze()
    return scores


@pytest.mark.parametrize("params", [{"interaction_constraints": "no_interactions"}, {"max_depth": 1}])
def test_default_additive_model_has_one_table_per_column(frame, y, params):
    model = boostcore.BoostRegressor(effort="low", **params).fit(frame, y)
    new_rows = frame.assign(kind=frame.kind.replace("q", "unseen"), shop=frame.shop.mask(frame.b > 1))
    scores = look_up_scores(model.shape_functions(), new_rows)
    assert set(scores) <= {"(intercept)", *frame}
    np.testing.assert_allclose(sum(scores.values()), model.predict_raw(new_rows), atol=1e-12)
    np.testing.assert_allclose(scores["a"], model.explain(new_rows).values[:, 0], atol=1e-6)


def test_pairwise_model_finds_pair_and_respects_constraint_offset_and_weights(frame, y, rng):
    offset, weight = rng.normal(size=len(y)), rng.random(len(y))
    model = boostcore.BoostRegressor(
        effort="low", interaction_constraints="pairwise", monotone_constraints={"a": 1}
    )
    model.fit(frame, y + offset, weight, offset=offset)
    assert model.chosen_["interaction_pairs"][0] == ["b", "c"]
    tables = model.shape_functions()
    assert {key for key in tables if isinstance(key, tuple)} <= set(
        map(tuple, model.chosen_["interaction_pairs"])
    )
    total = sum(look_up_scores(tables, frame).values())
    np.testing.assert_allclose(total + offset, model.predict_raw(frame, offset=offset), atol=1e-12)
    curves = boostcore.partial_dependence(model, frame, "a", ice=True, offset=0).individual
    assert np.diff(curves).min() > -1e-12
    retrained = model.retrain(frame[::2], y[::2], offset=offset[::2])
    assert retrained.chosen_["interaction_pairs"] == model.chosen_["interaction_pairs"]


@pytest.mark.parametrize("vector_leaves", [False, True])
def test_multiclass_tables_sum_to_raw_scores(frame, y, vector_leaves):
    model = make_classifier(
        interaction_constraints="pairwise", n_estimators=8, max_leaves=6, vector_leaves=vector_leaves
    )
    model.fit(frame, np.digitize(y, [0, 2]))
    total = sum(look_up_scores(model.shape_functions(), frame).values())
    np.testing.assert_allclose(total, model.predict_raw(frame), atol=1e-12)


def test_calendar_parts_have_separate_tables(rng):
    times = pd.Series(pd.to_datetime(rng.integers(1.6e9, 1.61e9, 500), unit="s"))
    y = (times.dt.day_of_week > 4) + (times > times.median()) * 2.0
    model = make_regressor(interaction_constraints="no_interactions", max_leaves=3).fit({"time": times}, y)
    parts = {
        "weekday": times.dt.day_of_week,
        "time_of_day": (times - times.dt.normalize()).dt.total_seconds(),
    }
    frame = pd.DataFrame({"time": times, **{f"{part}(time)": values for part, values in parts.items()}})
    total = sum(look_up_scores(model.shape_functions(), frame).values())
    np.testing.assert_allclose(total, model.predict_raw({"time": times}), atol=1e-12)
    assert model.derived_features_[0][:2] == ("weekday(time)", ("time",))
    assert model.derived_features_[0].gain_fraction == pytest.approx(0.17, abs=0.03)


def test_pairs_are_independent_of_sharding(frame, y):
    estimator = make_regressor(interaction_constraints="pairwise", n_estimators=3, n_jobs=1)
    X = frame[list("abc")].to_numpy()
    model, _ = run_on_row_shards(
        lambda rows, collective: train(
            estimator.resolve_params(), FitInputs(X[rows], y[rows]), (), collective
        ),
        [0, 300, 800],
    )
    np.testing.assert_array_equal(model.forest.value, estimator.fit(X, y).forest_.value)


def test_invalid_uses_raise(frame, y):
    with pytest.raises(ValueError, match="at most two columns interact"):
        make_regressor(n_estimators=2).fit(frame, y).shape_functions()
    with pytest.raises(ValueError, match="needs two splits on a path"):
        make_regressor(interaction_constraints="pairwise", max_depth=1).fit(frame, y)
    with pytest.raises(ValueError, match="category_pairs cannot be combined"):
        make_regressor(interaction_constraints="no_interactions", category_pairs=1).fit(frame, y)
