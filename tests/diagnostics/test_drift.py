from dataclasses import replace

import numpy as np
import pytest
from reference.forests import make_random_forest, predict_raw_scores
from scipy import sparse

from boostcore.data.ingest.schema_reader import as_table, infer_schema
from boostcore.diagnostics.drift import measure_drift
from boostcore.diagnostics.holdout_summary import attach_holdout
from boostcore.diagnostics.profile_builder import build_profile
from boostcore.model.history import Holdout
from boostcore.model.model import Model


def make_columns(seed, n_rows):
    rng = np.random.default_rng(seed)
    return {
        "income": rng.lognormal(size=n_rows),
        "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
        "flag": (rng.random(n_rows) < 0.01).astype(float),
        "city": np.char.add("c", rng.integers(300, size=n_rows).astype(str)).astype(object),
        "word": np.char.add("w", rng.zipf(1.4, n_rows).astype(str)),
        "<b>id</b>": np.char.add("i", rng.integers(10**12, size=n_rows).astype(str)),
    }


def make_profiled_model(X):
    schema = infer_schema(X)
    table = as_table(X, schema)
    sample = table.read(slice(0, 2000))
    forest = make_random_forest(np.random.default_rng(0), len(schema), n_trees=20)
    scores = predict_raw_scores(forest, sample.toarray() if table.is_sparse else sample)
    profile = build_profile(schema, sample, scores, table.n_rows)
    return Model(
        schema=schema,
        forest=forest,
        profile=profile,
        task="regression",
        objective="squared_error",
        link="identity",
        estimator="BoostRegressor",
    )


def run_drift_check(model, X):
    return measure_drift(model, X, as_table(X, model.schema))


@pytest.fixture(scope="module")
def model():
    return make_profiled_model(make_columns(0, 5000))


def test_drift_is_rarely_flagged_on_training_distribution(model):
    tables = [
        run_drift_check(model, make_columns(seed, n_rows))
        for seed in range(1, 11)
        for n_rows in (1, 30, 500, 4000)
    ]
    assert sum(bool(table.drifted) for table in tables) <= 1  # the false positive rate is 1%
    assert tables[-1]["income"].outside < 0.002


def test_drift_detects_and_measures_injected_changes(model):
    X = make_columns(1, 1000)
    X["income"][:50] = -5
    X["age"][:200] = np.nan
    X["flag"][:60] = 1
    X["city"][:100] = "Atlantis"
    X["city"][100:150] = None
    table = run_drift_check(model, X)
    assert set(table.drifted) == {"income", "age", "flag", "city"}
    assert table["income"].outside == pytest.approx(0.05, abs=0.005)
    assert table["age"].missing == np.isnan(X["age"]).mean()
    assert table["age"].training_missing == pytest.approx(0.1, abs=0.02)
    assert (table["city"].unseen, table["city"].missing) == (0.1, 0.05)


def test_drift_ranks_scaled_column_above_high_cardinality_noise(model):
    X = make_columns(1, 500)
    X["income"] *= 2
    table = run_drift_check(model, X)
    assert table.drifted == ["income"] == [table.rows[0].column]
    assert table["income"].shift == pytest.approx(0.27, abs=0.06)  # total variation of the lognormals
    assert table["city"].shift < table["income"].shift


def test_drift_ranks_zero_gain_column_lower(model):
    X = make_columns(1, 500)
    X["income"] *= 100
    X["age"] += 1
    forest = replace(model.forest, gain=np.where(model.forest.feature == 0, 0, model.forest.gain))
    assert run_drift_check(replace(model, forest=forest), X).drifted == ["age", "income"]


def test_score_shift_is_in_training_standard_deviations():
    X = np.random.default_rng(0).normal(size=(4000, 3))
    model = make_profiled_model(X[:2000])
    reference_scores = predict_raw_scores(model.forest, X[:2000])
    current_scores = predict_raw_scores(model.forest, X[2000:] + 2)
    table = run_drift_check(model, X[2000:] + 2)
    expected = (current_scores.mean() - reference_scores.mean()) / reference_scores.std()
    assert table.score_shift == pytest.approx(expected)
    assert table.score_drifted
    assert not run_drift_check(model, X[2000:]).score_drifted


def test_score_shift_is_zero_at_holdout_mean():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    model = make_profiled_model(X)
    model = replace(model, profile=replace(model.profile, score_mean=model.profile.score_mean + 100))
    assert run_drift_check(model, X).score_drifted
    holdout = Holdout(scores=predict_raw_scores(model.forest, X), y=np.zeros(len(X)))
    assert run_drift_check(attach_holdout(model, holdout), X).score_shift == pytest.approx(0)


def test_drift_is_identical_for_sparse_and_dense_input():
    reference, current = (
        sparse.random_array((900, 30), density=density, format="csr", random_state=0)
        for density in (0.05, 0.15)
    )
    table = run_drift_check(make_profiled_model(reference), current)
    assert table.drifted
    assert (
        table.to_dicts()
        == run_drift_check(make_profiled_model(reference.toarray()), current.toarray()).to_dicts()
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_drift_table_formats_and_converts(model, library):
    dataframe_module = pytest.importorskip(library)
    X = make_columns(1, 100)
    table = run_drift_check(
        model, dataframe_module.DataFrame({name: X[name].tolist() for name in reversed(X)})
    )
    assert table.to_dicts() == run_drift_check(model, X).to_dicts()
    assert list(table.to_frame(library)["column"]) == [row.column for row in table]
    assert len({len(line) for line in str(table).splitlines()[1:]}) == 1
    assert "&lt;b&gt;id" in table._repr_html_()


def test_drift_rejects_missing_profile_and_empty_input(model):
    with pytest.raises(ValueError, match="no profile"):
        run_drift_check(replace(model, profile=None), make_columns(1, 5))
    with pytest.raises(ValueError, match="no rows"):
        run_drift_check(model, make_columns(1, 0))
