"""The parameters, objectives and metrics of LightGBM 4.7, as data."""

from boostcore.compat.metrics import MetricSpec
from boostcore.compat.objectives import ObjectiveSpec, compute_fair_derivatives, compute_huber_derivatives
from boostcore.compat.parameters import PROBABILITY, Parameter, ParameterTable
from boostcore.parameters.validators import NON_NEGATIVE, POSITIVE, integer_in_range

PARAMETERS = ParameterTable(
    "LightGBM",
    supported={
        "objective": Parameter("regression", None, "objective_type app application loss"),
        "metric": Parameter(None, None, "metrics metric_types"),
        "boosting": Parameter("gbdt", None, "boosting_type boost"),
        "num_iterations": Parameter(
            100,
            None,
            "num_iteration n_iter num_tree num_trees num_round num_rounds nrounds num_boost_round "
            "n_estimators max_iter",
        ),
        "learning_rate": Parameter(0.1, "learning_rate", "shrinkage_rate eta"),
        "num_leaves": Parameter(
            31, "max_leaves", "num_leaf max_leaves max_leaf max_leaf_nodes", integer_in_range(2)
        ),
        "max_depth": Parameter(-1, "max_depth"),
        "max_bin": Parameter(255, "max_bin", "max_bins"),
        "min_data_in_leaf": Parameter(
            20, None, "min_data_per_leaf min_data min_child_samples min_samples_leaf"
        ),
        "min_sum_hessian_in_leaf": Parameter(
            1e-3, "min_child_weight", "min_sum_hessian_per_leaf min_sum_hessian min_hessian min_child_weight"
        ),
        "lambda_l1": Parameter(0.0, "reg_alpha", "reg_alpha l1_regularization"),
        "lambda_l2": Parameter(0.0, "reg_lambda", "reg_lambda lambda l2_regularization"),
        "min_gain_to_split": Parameter(0.0, "gamma", "min_split_gain"),
        "max_delta_step": Parameter(0.0, "max_delta_step", "max_tree_output max_leaf_output"),
        "path_smooth": Parameter(0.0, "path_smooth"),
        "linear_tree": Parameter(False, "linear_leaves", "linear_trees"),
        "linear_lambda": Parameter(0.0, "linear_lambda"),
        "extra_trees": Parameter(False, "extra_trees", "extra_tree"),
        "feature_fraction": Parameter(1.0, "colsample_bytree", "sub_feature colsample_bytree"),
        "feature_fraction_bynode": Parameter(1.0, "colsample_bynode", "sub_feature_bynode colsample_bynode"),
        "bagging_fraction": Parameter(1.0, "subsample", "sub_row subsample bagging"),
        "bagging_freq": Parameter(0, None, "subsample_freq"),
        "data_sample_strategy": Parameter("bagging"),
        "top_rate": Parameter(0.2),
        "other_rate": Parameter(0.1),
        "drop_rate": Parameter(0.1, None, "rate_drop", PROBABILITY),
        "skip_drop": Parameter(0.5, validator=PROBABILITY),
        "max_drop": Parameter(50),
        "xgboost_dart_mode": Parameter(False),
        "cat_l2": Parameter(10.0, validator=NON_NEGATIVE),
        "cat_smooth": Parameter(10.0, validator=NON_NEGATIVE),
        "categorical_feature": Parameter(
            None, None, "cat_feature categorical_column cat_column categorical_features"
        ),
        "monotone_constraints": Parameter(None, None, "mc monotone_constraint monotonic_cst"),
        "interaction_constraints": Parameter(None),
        "num_class": Parameter(1, None, "num_classes"),
        "is_unbalance": Parameter(False, None, "unbalance unbalanced_sets"),
        "scale_pos_weight": Parameter(1.0, validator=POSITIVE),
        "boost_from_average": Parameter(True),
        "alpha": Parameter(0.9, validator=POSITIVE),
        "fair_c": Parameter(1.0, validator=POSITIVE),
        "poisson_max_delta_step": Parameter(0.7),
        "tweedie_variance_power": Parameter(1.5),
        "eval_at": Parameter((1, 2, 3, 4, 5), None, "ndcg_eval_at ndcg_at map_eval_at map_at"),
        "early_stopping_round": Parameter(0, None, "early_stopping_rounds early_stopping n_iter_no_change"),
        "early_stopping_min_delta": Parameter(0.0),
        "first_metric_only": Parameter(False),
        "seed": Parameter(0, None, "random_seed random_state"),
        "bagging_seed": Parameter(3, None, "bagging_fraction_seed"),
        "feature_fraction_seed": Parameter(2),
        "extra_seed": Parameter(6),
        "drop_seed": Parameter(4),
        "num_threads": Parameter(0, None, "num_thread nthread nthreads n_jobs"),
        "device_type": Parameter("cpu", None, "device"),
        "verbosity": Parameter(1, None, "verbose"),
    },
    default_only={
        "pos_bagging_fraction": Parameter(1.0, None, "pos_sub_row pos_subsample pos_bagging"),
        "neg_bagging_fraction": Parameter(1.0, None, "neg_sub_row neg_subsample neg_bagging"),
        "min_data_per_group": Parameter(100),
        "max_cat_threshold": Parameter(32),
        "max_cat_to_onehot": Parameter(4),
        "monotone_constraints_method": Parameter("basic", None, "monotone_constraining_method mc_method"),
        "monotone_penalty": Parameter(0.0, None, "monotone_splits_penalty ms_penalty mc_penalty"),
        "feature_contri": Parameter(None, None, "feature_contrib fc fp feature_penalty"),
        "forcedsplits_filename": Parameter(
            None, None, "fs forced_splits_filename forced_splits_file forced_splits"
        ),
        "forcedbins_filename": Parameter(None),
        "cegb_penalty_split": Parameter(0.0),
        "cegb_penalty_feature_lazy": Parameter(None),
        "cegb_penalty_feature_coupled": Parameter(None),
        "max_bin_by_feature": Parameter(None),
        "min_data_in_bin": Parameter(3),
        "use_missing": Parameter(True),
        "zero_as_missing": Parameter(False),
        "ignore_column": Parameter(None, None, "ignore_feature blacklist"),
        "sigmoid": Parameter(1.0),
        "reg_sqrt": Parameter(False),
        "lambdarank_truncation_level": Parameter(30),
        "lambdarank_norm": Parameter(True),
        "lambdarank_position_bias_regularization": Parameter(0.0),
        "label_gain": Parameter(None),
        "multi_error_top_k": Parameter(1),
        "num_machines": Parameter(1, None, "num_machine"),
        "snapshot_freq": Parameter(-1, None, "save_period"),
    },
    ignored="""task task_type tree_learner tree tree_type tree_learner_type deterministic force_col_wise
    force_row_wise histogram_pool_size hist_pool_size top_k topk bin_construct_sample_cnt subsample_for_bin
    data_random_seed data_seed objective_seed is_enable_sparse is_sparse enable_sparse sparse enable_bundle
    is_enable_bundle bundle feature_pre_filter pre_partition is_pre_partition two_round two_round_loading
    use_two_round_loading header has_header precise_float_parser use_quantized_grad num_grad_quant_bins
    quant_train_renew_leaf stochastic_rounding gpu_platform_id gpu_device_id gpu_device_id_list gpu_use_dp
    num_gpu metric_freq output_freq is_provide_training_metric training_metric is_training_metric train_metric
    pred_early_stop pred_early_stop_freq pred_early_stop_margin saved_feature_importance_type cegb_tradeoff
    uniform_drop bagging_by_query refit_decay_rate local_listen_port time_out""",
)

CUSTOM = "custom"
OBJECTIVES = {
    "regression": ObjectiveSpec("squared_error", "regression", "identity", "l2"),
    "regression_l1": ObjectiveSpec("absolute_error", "regression", "identity", "l1"),
    "mape": ObjectiveSpec("absolute_error", "regression", "identity", "mape"),
    "huber": ObjectiveSpec(compute_huber_derivatives, "regression", "identity", "huber", "alpha"),
    "fair": ObjectiveSpec(compute_fair_derivatives, "regression", "identity", "fair", "fair_c"),
    "quantile": ObjectiveSpec("quantile", "regression", "identity", "quantile", "alpha"),
    "poisson": ObjectiveSpec("poisson", "regression", "exp", "poisson"),
    "gamma": ObjectiveSpec("gamma", "regression", "exp", "gamma"),
    "tweedie": ObjectiveSpec("tweedie", "regression", "exp", "tweedie", "tweedie_variance_power"),
    "binary": ObjectiveSpec("logloss", "binary", "logistic", "binary_logloss"),
    "cross_entropy": ObjectiveSpec("logloss", "regression", "logistic", "cross_entropy"),
    "multiclass": ObjectiveSpec("logloss", "multiclass", "softmax", "multi_logloss"),
    "multiclassova": ObjectiveSpec("logloss", "multilabel", "logistic", "multi_logloss"),
    "lambdarank": ObjectiveSpec("lambdamart", "ranking", "identity", "ndcg"),
    CUSTOM: ObjectiveSpec(CUSTOM, "regression", "identity", CUSTOM),
}
METRICS = {
    "l2": MetricSpec("squared_error"),
    "rmse": MetricSpec("squared_error", reduction="root_mean"),
    "l1": MetricSpec("absolute_error"),
    "mape": MetricSpec("bounded_relative_error"),
    "huber": MetricSpec("huber", "alpha"),
    "fair": MetricSpec("fair", "fair_c"),
    "quantile": MetricSpec("pinball", "alpha"),
    "poisson": MetricSpec("poisson"),
    "gamma": MetricSpec("gamma"),
    "gamma_deviance": MetricSpec("gamma_deviance", reduction="sum"),
    "tweedie": MetricSpec("tweedie", "tweedie_variance_power"),
    "binary_logloss": MetricSpec("logloss"),
    "cross_entropy": MetricSpec("logloss"),
    "binary_error": MetricSpec("error"),
    "multi_logloss": MetricSpec("multiclass_logloss"),
    "multi_error": MetricSpec("multiclass_error"),
    "auc": MetricSpec("auc"),
    "average_precision": MetricSpec("pr_auc"),
    "ndcg": MetricSpec("ndcg", "eval_at"),
    "map": MetricSpec("map", "eval_at"),
}
# The name of an objective is also an alias of its default metric.
OBJECTIVE_ALIASES = {
    alias: name
    for name, aliases in {
        "regression": "regression_l2 l2 mean_squared_error mse l2_root root_mean_squared_error rmse",
        "regression_l1": "l1 mean_absolute_error mae",
        "mape": "mean_absolute_percentage_error",
        "cross_entropy": "xentropy",
        "multiclass": "softmax",
        "multiclassova": "multiclass_ova ova ovr",
        CUSTOM: "none null na",
    }.items()
    for alias in aliases.split()
}
METRIC_ALIASES = {"l2_root": "rmse", "root_mean_squared_error": "rmse", "mean_average_precision": "map"}
