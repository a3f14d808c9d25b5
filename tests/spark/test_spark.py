"""Tests on one local Spark session with two task slots. ci/test_cluster_failures.py has real executors."""

import shutil

import numpy as np
import pytest
from sklearn.base import clone

pytest.importorskip("pyspark")
if shutil.which("java") is None:
    pytest.skip("needs Java", allow_module_level=True)

import pandas as pd
import pyarrow
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions
from reference.spark_session import assert_same_model, make_frame, start_session

import boostcore
from boostcore import BoostClassifier, BoostRanker, BoostRegressor
from boostcore.spark import SparkBoostClassifier, SparkBoostRegressor

FRAME = make_frame(1500)
X, y = FRAME.drop(columns="y"), FRAME["y"]
ROLES = pd.DataFrame(
    {
        "weight": np.arange(1500) % 3,
        "base": FRAME["a"] / 5,
        "query": np.arange(1500) // 17,
        "is_validation": np.arange(1500) // 17 % 4 == 0,
        "grade": y.clip(0, 3).round(),
        "label": (y > 0.3).astype(float),
    }
)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    options = {"spark.sql.execution.arrow.maxRecordsPerBatch": "200"}
    with start_session("local[2]", tmp_path_factory.mktemp("spark"), **options) as session:
        yield session


@pytest.fixture(scope="module")
def table(session):
    """The rows of FRAME and ROLES, in more partitions than there are slots, of which one is empty."""
    rows = session.createDataFrame(pyarrow.table(FRAME.join(ROLES)))
    return rows.where("query < 20").union(rows.where("weight > 5")).union(rows.where("query >= 20"))


def test_fit_and_predict_match_one_process(table):
    estimator = BoostClassifier(n_estimators=5, subsample=0.7)
    labeled = table.withColumn("y", functions.expr("if(y > 0, 'up', 'down')")).drop(*ROLES)
    fitted = boostcore.spark.fit(clone(estimator), labeled, target="y")
    assert_same_model(fitted, estimator.fit(X, np.where(y > 0, "up", "down").astype(object)))

    actual = boostcore.spark.predict(fitted, table).toArrow()
    assert actual.column_names == [*table.columns, "prediction", "probability_down", "probability_up"]
    assert actual["count"].to_pylist() == pyarrow.array(FRAME["count"]).to_pylist()
    assert actual["prediction"].to_pylist() == estimator.predict(X).tolist()
    np.testing.assert_array_equal(actual["probability_up"], estimator.predict_proba(X)[:, 1])


def test_default_fit_with_groups_and_other_column_types_matches_one_process(table):
    rows = table.selectExpr(
        "cast(a as decimal(9, 2)) a",
        "cast(time as date) day",
        "b > 0 flag",
        "concat('a text about ', town, ' and item ', weight, ' of order ', query) note",
        "array(a, b) embedding",
        "query",
        "y",
    )
    estimator = BoostRegressor(effort="low", learning_rate=1, early_stopping_rounds=2, max_leaves=4)
    fitted = boostcore.spark.fit(clone(estimator), rows, "y", groups="query")
    local = rows.toArrow()
    assert_same_model(fitted, estimator.fit(local.drop(["query", "y"]), local["y"], groups=local["query"]))
    actual = boostcore.spark.predict(fitted, rows, interval=0.8).toArrow()
    np.testing.assert_array_equal(actual["upper"], estimator.predict_interval(local, 0.8)[:, 1])


def test_fit_reads_weights_offsets_queries_and_validation_flag(table):
    estimator = BoostRanker(n_estimators=5, early_stopping_rounds=2)
    roles = {"sample_weight": "weight", "offset": "base", "qid": "query"}
    fitted = boostcore.spark.fit(
        clone(estimator), table, "grade", features=list(X), validation="is_validation", **roles
    )
    training, validation = (
        (X[mask], ROLES["grade"][mask], {role: ROLES[name][mask] for role, name in roles.items()})
        for mask in (~ROLES["is_validation"], ROLES["is_validation"])
    )
    assert_same_model(fitted, estimator.fit(*training[:2], **training[2], eval_set=[validation]))


def test_pipeline_cross_validates_saves_and_loads(table, tmp_path):
    classifier = SparkBoostClassifier(n_estimators=4, class_weight={0: 1, 1: 2}, n_workers=1)
    pipeline = Pipeline(stages=[VectorAssembler(inputCols=["a", "b"], outputCol="features"), classifier])
    grid = ParamGridBuilder().addGrid(classifier.max_leaves, [8]).build()
    rows = table.select("a", "b", "label").coalesce(1).localCheckpoint()
    validator = CrossValidator(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=BinaryClassificationEvaluator(), numFolds=2
    ).fit(rows)
    assert validator.avgMetrics[0] > 0.65

    validator.bestModel.save(str(tmp_path / "model"))
    actual = PipelineModel.load(str(tmp_path / "model")).transform(rows).collect()
    expected = BoostClassifier(n_estimators=4, class_weight={0: 1, 1: 2}, max_leaves=8)
    expected.fit(X[["a", "b"]], ROLES["label"])
    np.testing.assert_array_equal([row.probability.toArray() for row in actual], expected.predict_proba(X))
    assert [row.prediction for row in actual] == expected.predict(X).tolist()

    classifier.save(str(tmp_path / "estimator"))
    loaded = SparkBoostClassifier.load(str(tmp_path / "estimator"))
    assert loaded.uid == classifier.uid and loaded.explainParams() == classifier.explainParams()


def test_timestamps_have_session_time_zone(session, table):
    session.conf.set("spark.sql.session.timeZone", "GMT+8")
    try:
        fitted = boostcore.spark.fit(BoostRegressor(n_estimators=2), table.select("time", "y"), "y")
    finally:
        session.conf.set("spark.sql.session.timeZone", "UTC")
    assert fitted.model_.schema.columns[0].time_zone == "+08:00"


def test_fit_raises_exception_of_worker(table):
    with pytest.raises(ValueError, match="poisson"):
        boostcore.spark.fit(BoostRegressor(objective="poisson"), table.select("a", "y"), "y")


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"target": "Y"}, ValueError, "target names the column 'Y'"),
        ({"target": None}, TypeError, "target must be a column name"),
        ({"features": ["a", "y"]}, ValueError, "must not include the target"),
        ({"validation": "weight"}, TypeError, "boolean column"),
        ({"qid": "query"}, TypeError, "does not accept qid"),
        ({"n_workers": 0}, ValueError, "n_workers must be"),
        ({"features": None}, TypeError, "'pair' has the type struct"),
    ],
)
def test_fit_rejects_invalid_arguments_before_any_job(table, arguments, error_type, message):
    nested = table.withColumn("pair", functions.struct("a", "b"))
    with pytest.raises(error_type, match=message):
        boostcore.spark.fit(BoostRegressor(), nested, **{"target": "y", "features": ["a"], **arguments})


def test_predict_rejects_invalid_arguments_before_any_job(table):
    model = BoostRegressor(n_estimators=1).fit(X, y)
    with pytest.raises(ValueError, match=r"missing the column\(s\) \['town'\]"):
        boostcore.spark.predict(model, table.drop("town"))
    with pytest.raises(ValueError, match="already has the result"):
        boostcore.spark.predict(model, boostcore.spark.predict(model, table))
    with pytest.raises(ValueError, match="features must list"):
        boostcore.spark.predict(model.fit(X[["a"]].to_numpy(), y), table)
    with pytest.raises(TypeError, match="no parameter 'maxDepth'"):
        SparkBoostRegressor(maxDepth=3)
