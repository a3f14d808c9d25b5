"""The parameters, objectives and metrics of XGBoost 3.4, as data."""

from boostcore.compat.metrics import MetricSpec
from boostcore.compat.objectives import (
    ObjectiveSpec,
    compute_pseudo_huber_derivatives,
    compute_smooth_absolute_derivatives,
    compute_smooth_pinball_derivatives,
    compute_squared_log_derivatives,
)
from boostcore.compat.parameters import PROBABILITY, Parameter, ParameterTable
from boostcore.parameters.validators import NON_NEGATIVE, POSITIVE

PARAMETERS = ParameterTable(
    "XGBoost",
    supported={
        "objective": Parameter("reg:squarederror"),
        "eval_metric": Parameter(()),
        "disable_default_eval_metric": Parameter(False),
        "booster": Parameter("gbtree"),
        "tree_method": Parameter("auto"),
        "learning_rate": Parameter(0.3, "learning_rate", "eta"),
        "grow_policy": Parameter("depthwise", "grow_policy"),
        "max_depth": Parameter(6, "max_depth"),
        "max_leaves": Parameter(0, "max_leaves"),
        "max_bin": Parameter(256, "max_bin"),
        "min_child_weight": Parameter(1.0, "min_child_weight"),
        "gamma": Parameter(0.0, "gamma", "min_split_loss"),
        "reg_lambda": Parameter(1.0, "reg_lambda", "lambda"),
        "reg_alpha": Parameter(0.0, "reg_alpha", "alpha"),
        "max_delta_step": Parameter(0.0, "max_delta_step"),
        "subsample": Parameter(1.0, "subsample"),
        "sampling_method": Parameter("uniform"),
        "colsample_bytree": Parameter(1.0, "colsample_bytree"),
        "colsample_bylevel": Parameter(1.0, "colsample_bylevel"),
        "colsample_bynode": Parameter(1.0, "colsample_bynode"),
        "multi_strategy": Parameter("one_output_per_tree"),
        "monotone_constraints": Parameter(()),
        "interaction_constraints": Parameter(()),
        "rate_drop": Parameter(0.0, validator=PROBABILITY),
        "skip_drop": Parameter(0.0, validator=PROBABILITY),
        "num_class": Parameter(0),
        "num_target": Parameter(1),
        "base_score": Parameter(None),
        "boost_from_average": Parameter(True),
        "scale_pos_weight": Parameter(1.0, validator=NON_NEGATIVE),
        "huber_slope": Parameter(1.0, validator=POSITIVE),
        "quantile_alpha": Parameter(None),
        "tweedie_variance_power": Parameter(1.5),
        "seed": Parameter(0, None, "random_state"),
        "nthread": Parameter(0, None, "n_jobs"),
        "device": Parameter("cpu"),
    },
    default_only={
        "num_parallel_tree": Parameter(1),
        "process_type": Parameter("default"),
        "updater": Parameter("grow_quantile_histmaker"),
        "max_cat_to_onehot": Parameter(4),
        "max_cat_threshold": Parameter(64),
        "feature_weights": Parameter(None),
        "sample_type": Parameter("uniform"),
        "normalize_type": Parameter("tree"),
        "one_drop": Parameter(False),
        "lambdarank_pair_method": Parameter("topk"),
        "lambdarank_num_pair_per_sample": Parameter(32),
        "lambdarank_normalization": Parameter(True),
        "lambdarank_score_normalization": Parameter(True),
        "lambdarank_unbiased": Parameter(False),
        "ndcg_exp_gain": Parameter(True),
    },
    ignored="""verbosity silent validate_parameters seed_per_iteration max_cached_hist_node sparse_threshold
    refresh_leaf use_rmm fail_on_invalid_gpu_id lambdarank_bias_norm predictor use_label_encoder""",
)
POISSON_MAX_DELTA_STEP = 0.7  # the default of max_delta_step for this objective

OBJECTIVES = {
    "reg:squarederror": ObjectiveSpec("squared_error", "regression", "identity", "rmse"),
    "reg:squaredlogerror": ObjectiveSpec(compute_squared_log_derivatives, "regression", "identity", "rmsle"),
    "reg:pseudohubererror": ObjectiveSpec(
        compute_pseudo_huber_derivatives, "regression", "identity", "mphe", "huber_slope"
    ),
    "reg:absoluteerror": ObjectiveSpec(compute_smooth_absolute_derivatives, "regression", "identity", "mae"),
    "reg:quantileerror": ObjectiveSpec(
        compute_smooth_pinball_derivatives, "regression", "sort", "quantile", "quantile_alpha"
    ),
    "reg:logistic": ObjectiveSpec("logloss", "regression", "logistic", "rmse"),
    "reg:gamma": ObjectiveSpec("gamma", "regression", "exp", "gamma-deviance"),
    "reg:tweedie": ObjectiveSpec("tweedie", "regression", "exp", "tweedie-nloglik", "tweedie_variance_power"),
    "count:poisson": ObjectiveSpec("poisson", "regression", "exp", "poisson-nloglik"),
    "binary:logistic": ObjectiveSpec("logloss", "binary", "logistic", "logloss"),
    "binary:logitraw": ObjectiveSpec("logloss", "binary", "identity", "logloss"),
    "multi:softprob": ObjectiveSpec("logloss", "multiclass", "softmax", "mlogloss"),
    "multi:softmax": ObjectiveSpec("logloss", "multiclass", "softmax", "mlogloss"),
    "rank:ndcg": ObjectiveSpec("lambdamart", "ranking", "identity", "ndcg@32"),
    "rank:pairwise": ObjectiveSpec("pairwise", "ranking", "identity", "ndcg@32"),
}
OBJECTIVE_ALIASES = {"reg:linear": "reg:squarederror"}
# The objectives that scale_pos_weight applies to.
CLASS_WEIGHTED_OBJECTIVES = (
    "reg:squarederror",
    "reg:logistic",
    "reg:gamma",
    "binary:logistic",
    "binary:logitraw",
)
METRICS = {
    "rmse": MetricSpec("squared_error", reduction="root_mean"),
    "rmsle": MetricSpec("squared_log_error", reduction="root_mean"),
    "mae": MetricSpec("absolute_error"),
    "mape": MetricSpec("relative_error"),
    "mphe": MetricSpec("pseudo_huber", "huber_slope"),
    "quantile": MetricSpec("pinball", "quantile_alpha"),
    "poisson-nloglik": MetricSpec("poisson_likelihood"),
    "gamma-nloglik": MetricSpec("gamma"),
    "gamma-deviance": MetricSpec("gamma_deviance"),
    "tweedie-nloglik": MetricSpec("tweedie", "tweedie_variance_power"),
    "logloss": MetricSpec("logloss"),
    "error": MetricSpec("error"),
    "mlogloss": MetricSpec("multiclass_logloss"),
    "merror": MetricSpec("multiclass_error"),
    "auc": MetricSpec("auc"),
    "aucpr": MetricSpec("pr_auc"),
    "ndcg": MetricSpec("ndcg"),
    "map": MetricSpec("map"),
}
