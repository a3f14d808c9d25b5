import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference.barrier_collective import run_on_row_shards
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, TimeSeriesSplit

from boostcore import BoostClassifier, BoostRanker, BoostRegressor, BoostSurvival, Dataset, Objective, load
from boostcore.data.derived.oblique import SingleOutputTransform
from boostcore.formats.model_file import to_bytes
from boostcore.training.auto import portfolio, scheduler
from boostcore.training.auto.member_factory import MemberFactory
from boostcore.training.dependence import detection
from boostcore.training.dependence.entities import _create_key as create_key
from boostcore.training.fit_inputs import FitInputs
from boostcore.training.train import train

MAX_CATEGORIES = 30


def make_data(n_rows=500, seed=0, noise_std=1.0):
    """Return X with three numeric columns and two categorical ones (4 and 30 categories), and y."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(n_rows, 3)), rng.integers([4, MAX_CATEGORIES], size=(n_rows, 2))])
    mean = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3] % 2 + np.sin(X[:, 4])
    return X, mean + noise_std * rng.normal(size=n_rows)


def make_regressor(**params):
    return BoostRegressor(**{"categorical_features": [3, 4], "n_jobs": 1, **params})


def compute_rmse(model, X, y):
    return root_mean_squared_error(y, model.predict(X))


def get_members(model):
    return {member["name"]: member for member in model.chosen_["members"]}


def get_configs(regime, max_categories=MAX_CATEGORIES, **traits):
    """Return the portfolio's configurations by name, so that no test depends on the exact members."""
    return {
        config.name: config
        for config in portfolio.select_portfolio(regime, portfolio.TableTraits(max_categories, **traits))
    }


X, y = make_data()
X_test, y_test = make_data(2000, seed=1)


@pytest.fixture(scope="module")
def default_model():
    return make_regressor().fit(X, y)


class TestEnsemble:
    @pytest.mark.parametrize("params", [{"n_estimators": 100}, {"effort": "low"}], ids=str)
    def test_ensemble_outperforms_single_model(self, default_model, params):
        baseline = make_regressor(**params).fit(X, y)
        assert compute_rmse(default_model, X_test, y_test) < 0.97 * compute_rmse(baseline, X_test, y_test)

    def test_chosen_describes_members_and_validation(self, default_model):
        chosen = default_model.chosen_
        members = get_members(default_model)
        assert members.keys() == get_configs("medium").keys()
        assert (chosen["validation"], chosen["refitted"], chosen["stopped"]) == ("folds", True, False)
        assert chosen["n_estimators"] == default_model.best_iteration_ + 1
        weights = [member["weight"] for member in members.values()]
        assert min(weights) >= 0
        assert np.count_nonzero(weights) > 1

    def test_members_that_use_arithmetic_get_product_feature(self, default_model):
        members = get_members(default_model)
        configs = get_configs("medium")
        for name, config in configs.items():  # y contains x0 * x1
            assert ("x0 * x1" in members[name]["arithmetic"]) == config.uses_arithmetic

    def test_members_draw_different_oblique_features(self, default_model):
        members = default_model.chosen_["members"]
        feature_sets = [frozenset(member["arithmetic"]) for member in members if member["oblique_features"]]
        assert len(set(feature_sets)) == len(feature_sets) > 1

    def test_validation_curve_and_holdout_estimate_test_error(self, default_model):
        history, holdout = default_model.model_.history, default_model.model_.holdout
        curve = history.curves[history.deciding_set][history.deciding_metric]
        assert curve.argmin() == history.best_round == default_model.best_iteration_
        assert len(history.fold_best_rounds) == default_model.chosen_["n_folds"]
        holdout_rmse = root_mean_squared_error(holdout.y, holdout.scores[:, 0])
        assert holdout_rmse == pytest.approx(curve.min(), rel=0.01)
        assert holdout_rmse == pytest.approx(compute_rmse(default_model, X_test, y_test), rel=0.15)

    def test_ensemble_supports_save_and_explain(self, default_model, tmp_path):
        default_model.save(tmp_path / "model.boost")
        loaded = load(tmp_path / "model.boost")
        assert_array_equal(loaded.predict(X_test), default_model.predict(X_test))
        assert loaded.chosen_ == default_model.chosen_
        assert default_model.explain(X[:5]).values.shape == (5, 5)

    def test_merge_deduplicates_derived_features(self, default_model):
        names = default_model.model_.derived.get_feature_names(default_model.model_.schema)
        assert len(names) > 0
        assert max(map(names.count, names)) <= 2  # a statistic with counts, and without


class TestMemberSelection:
    def test_noisy_data_gets_noisy_data_portfolio(self):
        X = np.random.default_rng(0).normal(size=(1500, 6))
        mean = X[:, :3].sum(axis=1)
        model = BoostRegressor().fit(X, mean + 4 * np.random.default_rng(1).normal(size=1500))
        assert get_members(model).keys() == get_configs("noisy", 0).keys() != get_configs("medium", 0).keys()
        assert compute_rmse(model, X, mean) < 0.55 * mean.std()

    def test_low_noise_data_gets_large_trees(self):
        model = make_regressor(cv=2).fit(*make_data(1000, noise_std=0.1))
        assert get_members(model).keys() == get_configs("complex", pilot_progress=36).keys()
        assert "large" in get_configs("medium", pilot_progress=12).keys() - get_configs("medium").keys()

    @pytest.mark.parametrize("params", [{"oblique_features": 0}, {"derived_features": []}], ids=str)
    def test_parameters_disable_oblique_features(self, params):
        model = make_regressor(learning_rate=0.5, early_stopping_rounds=2, **params).fit(X, y)
        assert not any(member["oblique_features"] for member in model.chosen_["members"])
        assert not any(isinstance(item, SingleOutputTransform) for item in model.model_.derived.transforms)

    @pytest.mark.parametrize(("entity_std", "expected"), [(3, True), (0, False)])
    def test_memorization_is_useful_only_if_entities_have_effects(self, entity_std, expected, monkeypatch):
        rng = np.random.default_rng(0)
        entities = np.arange(600) % 300
        X = rng.normal(size=(300, 3))[entities]
        y = X[:, 0] + entity_std * rng.normal(size=300)[entities] + rng.normal(size=600)
        monkeypatch.setattr(detection, "find_entity_key", lambda sample: create_key(sample, None))
        model = BoostRegressor(n_jobs=1).fit(X, y)
        assert model.chosen_["validation_split"] == "groups"
        assert ("large_oblique" in get_members(model)) == expected

    def test_classifier_uses_first_order_splits_where_config_prefers_them(self):
        members = get_members(BoostClassifier().fit(X, y > 0))
        configs = get_configs("noisy") | get_configs("medium")
        actual = {name: member["first_order"] for name, member in members.items()}
        assert actual == {name: configs[name].prefers_first_order for name in members}
        assert set(actual.values()) == {False, True}

    @pytest.mark.parametrize(
        ("params", "expected"),
        [
            ({"monotone_constraints": {2: 1}}, False),
            ({"first_order": False}, False),
            ({"first_order": True}, True),
        ],
    )
    def test_parameters_override_first_order_preference(self, params, expected):
        members = BoostClassifier(**params).fit(X, y > 0).chosen_["members"]
        assert {member["first_order"] for member in members} == {expected}

    def test_statistics_members_require_high_cardinality_column(self, default_model):
        statistics_members = {
            name for name, config in get_configs("medium").items() if config.min_categories > 4
        }
        assert statistics_members
        assert statistics_members <= get_members(default_model).keys()
        assert statistics_members.isdisjoint(get_members(make_regressor(categorical_features=[3]).fit(X, y)))

    def test_rare_class_shrinks_weights_toward_uniform(self, monkeypatch):
        X, y = make_data(3000)

        def compute_weight_std():
            model = BoostClassifier().fit(X, y > np.quantile(y, 0.98))
            return np.std([member["weight"] for member in model.chosen_["members"]])

        regularized_std = compute_weight_std()
        monkeypatch.setattr(MemberFactory, "effective_sample_ratio", 1.0)
        assert regularized_std < compute_weight_std()

    def test_large_data_gets_fewer_members_and_no_refit(self, monkeypatch):
        monkeypatch.setattr(portfolio, "MAX_MEDIUM_ROWS", 450)
        model = make_regressor().fit(X, y)
        assert list(get_members(model)) == list(get_configs("large"))
        assert len(get_members(model)) < len(get_configs("medium"))
        assert (model.chosen_["n_folds"], model.chosen_["refitted"]) == (1, False)
        assert compute_rmse(model, X_test, y_test) < 0.8 * y_test.std()


class TestInvariance:
    def test_threads_and_callbacks_do_not_change_model(self, default_model, monkeypatch):
        monkeypatch.setattr(scheduler, "MIN_ELEMENTS_FOR_THREADS", 0)  # otherwise this table gets one thread
        reports = []
        model = make_regressor(n_jobs=3, callbacks=[reports.append]).fit(X, y)
        assert_array_equal(model.predict(X_test), default_model.predict(X_test))
        assert [progress.round for progress in reports] == list(range(len(reports)))

    def test_units_of_targets_and_weights_do_not_change_model(self):
        weight = 1.0 + np.arange(200) % 3
        expected = make_regressor().fit(X[:200], y[:200], weight).predict(X_test)
        for scale, shift in ((1e-9, 0), (1e12, 0), (1, 1e9)):
            model = make_regressor().fit(X[:200], y[:200] * scale + shift, weight * scale)
            assert_allclose((model.predict(X_test) - shift) / scale, expected, atol=1e-3)

    def test_distributed_fit_matches_single_process(self):
        X, y = make_data(400, noise_std=6)
        estimator = make_regressor(learning_rate=0.5, early_stopping_rounds=2)
        params = estimator.resolve_params()

        def train_on_shard(rows, collective):
            return train(params, FitInputs(X[rows], y[rows]), collective=collective)

        expected = estimator.fit(X, y).model_
        for actual in run_on_row_shards(train_on_shard, [0, 150, 150, 400]):
            assert_array_equal(actual.holdout.scores, expected.holdout.scores)
            assert to_bytes(actual) == to_bytes(expected)

    def test_sparse_input_and_dataset_match_dense(self):
        dense = np.where(X[:200, :3] > 0, X[:200, :3], 0)
        expected = BoostRegressor().fit(dense, y[:200]).predict(dense)
        for table in (scipy.sparse.csr_array(dense), Dataset(dense)):
            assert_array_equal(BoostRegressor().fit(table, y[:200]).predict(dense), expected)


class TestExplicitParameters:
    @pytest.mark.parametrize(
        "params",
        [
            {"max_depth": 2, "learning_rate": 0.3, "reg_lambda": 0.5, "max_bin": 255, "category_pairs": 0},
            {"max_leaves": 3, "learning_rate": 0.5, "sampling": "goss", "colsample_bytree": 0.9},
            {"grow_policy": "depthwise", "learning_rate": 0.5, "boosting": "ordered", "min_child_weight": 30},
            {"boosting": "dart", "learning_rate": 0.9, "max_depth": 20, "min_samples_leaf": 50},
        ],
    )
    def test_explicit_parameters_apply_to_every_member(self, params):
        model = make_regressor(early_stopping_rounds=3, **params).fit(X, y)
        assert all(member.items() >= params.items() for member in model.chosen_["members"])
        assert compute_rmse(model, X_test, y_test) < 0.95 * y_test.std()

    def test_ensemble_satisfies_constraints(self):
        model = make_regressor(
            monotone_constraints={0: 1}, interaction_constraints=[[0, 1], [2, 3, 4]], learning_rate=0.3
        ).fit(X, y + X[:, 0])
        shift_0, _, shift_2, _, _ = 0.7 * np.eye(5)
        effect = model.predict(X_test + shift_0) - model.predict(X_test)
        assert effect.min() >= 0
        assert effect.max() > 0
        effect_after_shift = model.predict(X_test + shift_2 + shift_0) - model.predict(X_test + shift_2)
        assert_allclose(effect_after_shift, effect, atol=1e-9)

    def test_eval_set_replaces_cross_validation(self):
        model = BoostClassifier(eval_metric=["logloss", "auc"], learning_rate=0.3)
        model.fit(X, y > 0, eval_set=[(X, y > 0), (X_test, y_test > 0)])
        curve = model.evals_result_["validation_1"]["auc"]
        assert np.argmax(curve) == model.best_iteration_
        assert max(curve) == pytest.approx(roc_auc_score(y_test > 0, model.predict_proba(X_test)[:, 1]))
        assert model.chosen_["validation"] == "eval_set"
        with pytest.raises(ValueError, match="cv has no effect"):
            make_regressor(cv=3).fit(X, y, eval_set=[(X_test, y_test)])

    def test_groups_prevent_leakage_between_duplicate_rows(self):
        groups = np.arange(300) % 60
        noise = np.random.default_rng(0).normal(size=60)[groups]
        ungrouped_model = make_regressor(cv=KFold(5, shuffle=True, random_state=0)).fit(X[groups], noise)
        grouped_model = make_regressor().fit(X[groups], noise, groups=groups)
        assert grouped_model.predict(X_test).std() < 0.5 * ungrouped_model.predict(X_test).std()

    def test_splitter_defines_folds(self):
        model = make_regressor(cv=TimeSeriesSplit(3), time_ordered=True, effort="low").fit(X, y)
        assert_array_equal(model.model_.holdout.y, y[125:])

    def test_stop_in_any_stage_returns_usable_model(self):
        reports = []
        make_regressor(learning_rate=0.3, callbacks=[reports.append]).fit(X, y)
        for stop_round in (10, len(reports) // 2, len(reports) - 3):

            def should_stop(progress, stop_round=stop_round):
                return progress.round == stop_round

            model = make_regressor(learning_rate=0.3, callbacks=[should_stop]).fit(X, y)
            assert (model.chosen_["stopped"], model.chosen_["refitted"]) == (True, False)
            assert compute_rmse(model, X_test, y_test) < 0.9 * y_test.std()
        assert make_regressor(time_limit=1e-9).fit(X, y).chosen_["stopped"]

    def test_fit_rejects_metric_of_another_task(self):
        with pytest.raises(ValueError, match="does not support"):
            make_regressor(eval_metric="auc").fit(X, y)


class CustomSquaredError(Objective):
    def gradients(self, y, scores):
        return scores - y, 1.0


class TestTasks:
    @pytest.mark.parametrize(
        "objective", ["absolute_error", "huber", "gamma", "tweedie", "normal", CustomSquaredError()]
    )
    def test_objective_predicts_on_scale_of_target(self, objective):
        model = make_regressor(objective=objective, effort="low").fit(X, y + 20)
        y_pred = model.predict(X_test).reshape(len(X_test), -1)[:, 0]
        assert np.corrcoef(y_pred, y_test)[0, 1] > 0.6
        assert y_pred.mean() == pytest.approx(y_test.mean() + 20, abs=0.25)
        assert root_mean_squared_error(y_test + 20, y_pred) < 0.8 * y_test.std()

    def test_quantiles_reach_nominal_coverage(self):
        model = make_regressor(objective="quantile", quantile=[0.1, 0.9]).fit(X[:390], y[:390])
        assert_allclose((y_test[:, None] < model.predict(X_test)).mean(axis=0), [0.1, 0.9], atol=0.09)

    def test_multioutput_fit_excludes_offset(self):
        offset = 100 * np.random.default_rng(0).normal(size=(500, 2))
        model = make_regressor(effort="low").fit(X, np.column_stack([y, -y]) + offset, offset=offset)
        y_pred = model.predict(X_test, offset=np.zeros((2000, 2)))
        assert np.abs(y_pred * [1, -1] - y_test[:, None]).mean() < 0.75 * y_test.std()

    def test_ranker_reaches_high_ndcg(self):
        model = BoostRanker(learning_rate=0.3).fit(X, np.digitize(y, [0, 1, 2]), qid=np.arange(500) // 10)
        assert model.score(X_test, np.digitize(y_test, [0, 1, 2]), qid=np.arange(2000) // 10) > 0.8

    def test_ranker_with_one_query_skips_validation(self):
        model = BoostRanker().fit(X[:50], y[:50] > 0, qid=np.zeros(50))
        assert model.chosen_["validation"] == "none"
        assert roc_auc_score(y[:50] > 0, model.predict(X[:50])) > 0.9

    @pytest.mark.parametrize("objective", ["cox", "aft"])
    def test_survival_curves_match_test_set(self, objective):
        times = [0.5, 1, 2]
        model = BoostSurvival(objective=objective, effort="low").fit(
            X, (np.exp(y / 3), np.arange(500) % 10 > 0)
        )
        curves = model.predict_survival(X_test, times)
        survives = np.exp(y_test / 3)[:, None] > times
        assert_allclose(curves.mean(axis=0), survives.mean(axis=0), atol=0.1)
        assert roc_auc_score(survives[:, 1], curves[:, 1]) > 0.75

    @pytest.mark.parametrize("objective", ["cox", "aft"])
    @pytest.mark.parametrize("n_events", [1, 3])
    def test_survival_curves_decrease_with_few_events(self, objective, n_events):
        target = np.exp(y[:60] / 3), np.arange(60) < n_events
        curves = BoostSurvival(objective=objective).fit(X[:60], target).predict_survival(X_test, [0.1, 1, 50])
        assert (np.diff(curves) <= 0).all()
        assert (curves >= 0).all()
        assert_allclose(curves[:, 0], 1, atol=0.01)  # before the first event
        assert (curves[:, -1] < curves[:, 0]).all()  # after the last event
        assert curves[:, -1].mean() < 1 - n_events / 120  # at least half of the observed event rate


class TestEdgeCases:
    @pytest.mark.parametrize("n_rows", [1, 2])
    def test_one_or_two_rows_give_constant_model(self, n_rows):
        assert_allclose(make_regressor().fit(X[:n_rows], y[:n_rows]).predict(X_test), y[:n_rows].mean())

    def test_classifier_fits_class_with_one_row(self):
        labels = np.where(np.arange(200) == 7, 2, y[:200] > 0.5)
        probabilities = BoostClassifier().fit(X[:200], labels).predict_proba(X_test)
        assert log_loss(y_test > 0.5, probabilities, labels=[0, 1, 2]) < np.log(2)

    def test_rare_random_positives_give_base_rate(self):
        X, _ = make_data(3000)
        probabilities = BoostClassifier().fit(X, np.arange(3000) < 6).predict_proba(X_test)[:, 1]
        assert 0.001 < probabilities.mean() < 0.004
        assert probabilities.max() < 0.1

    @pytest.mark.parametrize(("positive_fraction", "expected"), [(0.03, {255}), (0.3, {63, 255})])
    def test_rare_class_disables_coarse_bins(self, positive_fraction, expected):
        model = BoostClassifier().fit(X, y > np.quantile(y, 1 - positive_fraction))
        assert {member["max_bin"] for member in model.chosen_["members"]} == expected

    def test_target_outlier_is_clipped_with_warning(self):
        X = np.random.default_rng(0).random((390, 2))
        y = 1.0 + (X[:, 1] > 0.5)
        with pytest.warns(UserWarning, match="1 outlier"):
            model = BoostRegressor().fit(X, np.where(np.arange(390) == 0, 1e8, y))
        assert np.abs(model.predict(X) - y).mean() < 0.05

    def test_random_categorical_column_barely_increases_error(self):
        X, y = make_data(2000, noise_std=2)
        rng = np.random.default_rng(2)
        X_noisy = np.column_stack([X, rng.integers(500, size=2000)])
        X_test_noisy = np.column_stack([X_test, rng.integers(500, size=2000)])
        noisy_model = make_regressor(categorical_features=[3, 4, 5]).fit(X_noisy, y)
        clean_rmse = compute_rmse(make_regressor().fit(X, y), X_test, y_test)
        assert compute_rmse(noisy_model, X_test_noisy, y_test) ** 2 < 1.05 * clean_rmse**2
