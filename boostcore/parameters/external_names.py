"""Hints for parameter names that other libraries use. They are not aliases."""

import difflib
from collections.abc import Collection

# By boostcore's name: those of LightGBM, XGBoost, CatBoost and scikit-learn.
EXTERNAL_NAMES = {
    "n_estimators": "num_boost_round num_iterations num_round num_trees iterations max_iter n_iter",
    "learning_rate": "eta shrinkage_rate",
    "max_depth": "depth",
    "max_leaves": "num_leaves max_leaf_nodes",
    "max_bin": "max_bins border_count",
    "min_samples_leaf": "min_child_samples min_data_in_leaf min_data",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "gamma": "min_split_gain min_gain_to_split min_split_loss",
    "reg_lambda": "lambda lambda_l2 l2_leaf_reg l2_regularization",
    "reg_alpha": "lambda_l1",
    "subsample": "bagging_fraction bagging_freq subsample_freq",
    "sampling": "data_sample_strategy sampling_method bootstrap_type",
    "colsample_bytree": "feature_fraction",
    "colsample_bylevel": "rsm",
    "colsample_bynode": "feature_fraction_bynode max_features",
    "boosting": "boosting_type booster",
    "drop_rate": "rate_drop",
    "leaf_steps": "leaf_estimation_iterations",
    "vector_leaves": "multi_strategy",
    "linear_leaves": "linear_tree",
    "time_ordered": "has_time",
    "categorical_features": "categorical_feature cat_features enable_categorical feature_types",
    "monotone_constraints": "monotonic_cst",
    "interaction_constraints": "interaction_cst",
    "class_weight": "scale_pos_weight is_unbalance class_weights auto_class_weights",
    "objective": "loss loss_function",
    "quantile": "quantile_alpha",
    "huber_delta": "huber_slope",
    "tweedie_power": "tweedie_variance_power",
    "early_stopping_rounds": "early_stopping_round early_stopping n_iter_no_change od_wait",
    "eval_metric": "metric scoring",
    "n_jobs": "nthread num_threads thread_count",
    "device": "device_type task_type",
    "random_state": "seed random_seed",
    "verbose": "verbosity silent logging_level",
}
NATIVE_NAMES = {external: native for native, names in EXTERNAL_NAMES.items() for external in names.split()}


def describe_unknown_parameters(class_name: str, names: Collection[str], valid_names: Collection[str]) -> str:
    """Return the error message for the parameters `names`, with the valid name to use for each, if any."""
    sentences = []
    for name in names:
        sentences.append(f"{class_name} has no parameter {name!r}.")
        if NATIVE_NAMES.get(name) in valid_names:
            sentences.append(f"Use {NATIVE_NAMES[name]}.")
        elif matches := difflib.get_close_matches(name, valid_names, n=1, cutoff=0.8):
            sentences.append(f"Did you mean {matches[0]}?")
    if class_name.startswith("Boost") and NATIVE_NAMES.keys() & names:
        sentences.append(
            "Some meanings differ; see docs/migrating.md. boostcore.compat.lightgbm and "
            "boostcore.compat.xgboost take those libraries' parameters unchanged."
        )
    return " ".join(sentences)
