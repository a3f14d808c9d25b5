"""The estimators' parameters, grouped in the mixins that the estimators inherit.

A default of "auto" lets the library choose the value. With an integer n_estimators, it uses the value that
the description gives in parentheses.
"""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from boostcore.parameters.declaration import AUTO, parameter, parameters
from boostcore.parameters.validators import (
    BOOLEAN,
    DEFERRED_VALIDATION,
    FRACTION,
    LIST,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Validator,
    instance_of,
    integer_in_range,
    one_of,
)

N_JOBS = Validator(
    "a number of threads, up to 1024",
    lambda value: integer_in_range(-1024, 1024).is_valid(value) and value != 0,
)
SEED = integer_in_range(0, 2**64 - 1) | instance_of(
    "a NumPy generator", np.random.RandomState, np.random.Generator
)
FOLDS = Validator(  # the code that creates the folds validates the rest
    "an integer, a splitter, pairs of row indices or None",
    lambda value: not isinstance(value, float | np.floating),
)
DERIVED_KIND = one_of("arithmetic", "statistics", "calendar", "text")
DERIVED_FEATURES = Validator(
    f"False or a list of {DERIVED_KIND.description}",
    lambda value: value is False or (LIST.is_valid(value) and all(map(DERIVED_KIND.is_valid, value))),
)
SCHEDULE = Validator(
    "a schedule",
    lambda value: callable(value) or (LIST.is_valid(value) and all(map(POSITIVE.is_valid, value))),
)
CALLABLE_LIST = Validator(
    "a list of functions", lambda value: LIST.is_valid(value) and all(map(callable, value))
)


@parameters
class CommonParameters:
    max_bin: int = parameter(
        default=AUTO,
        validator=integer_in_range(2, 65535),
        doc="""Maximum number of bins of a numeric column (255). 256 is treated as 255, so that the bins and
        the missing-value bin fit in one byte.""",
    )
    categorical_features: Any = parameter(
        default=None,
        validator=DEFERRED_VALIDATION,
        doc="""Columns to treat as categorical, by name, index or boolean mask, although they contain numbers
        or strings that denote numbers or dates. Other strings and categorical dtypes always are.""",
    )
    text_features: Any = parameter(
        default=None,
        validator=DEFERRED_VALIDATION,
        doc="""Columns to treat as free text, by name, index or boolean mask, in addition to the detected
        ones. A column that is in categorical_features too is both.""",
    )
    derived_features: Any = parameter(
        default=AUTO,
        validator=DERIVED_FEATURES,
        doc="""The kinds of features that the fit may derive from the columns (all). False is none. "text"
        includes vector columns.""",
    )
    decimal: str | None = parameter(
        default=None,
        validator=one_of("point", "comma") | NONE,
        doc="The decimal mark of numbers in string columns. None infers it for each column.",
    )
    date_format: Any = parameter(
        default=None,
        validator=DEFERRED_VALIDATION,
        doc="""A strptime format, or a list of them, for dates in string columns, such as "%d/%m/%Y". None
        infers the format of each column.""",
    )
    handle_unknown: str = parameter(
        default="missing",
        validator=one_of("missing", "error"),
        doc="""How prediction treats a category label that was not seen at fit: "missing" as a missing value,
        and "error" raises ValueError. With "error", the model stores every training label.""",
    )
    warm_start: bool = parameter(
        default=False,
        validator=BOOLEAN,
        doc="Keep the fitted trees, and add rounds up to a total of n_estimators.",
    )
    verbose: int | None = parameter(
        default=None,
        validator=integer_in_range(0) | BOOLEAN | NONE,
        doc="""None shows a progress bar during long fits in a terminal or notebook, 0 prints nothing, and k
        prints every k-th round.""",
    )
    n_jobs: int | None = parameter(
        default=None,
        validator=N_JOBS | NONE,
        doc="""Number of threads. None and -1 use all CPUs that the affinity mask, the cgroup quota and
        OMP_NUM_THREADS allow. Results do not depend on it.""",
    )
    random_state: Any = parameter(
        default=0,
        validator=SEED | NONE,
        doc="Seed of all random sampling. None generates a new seed for each fit.",
    )


@parameters
class TreeParameters:
    max_depth: int | None = parameter(
        default=AUTO,
        validator=integer_in_range(1) | NONE,
        doc="""Maximum number of splits from the root to a leaf, or None for no limit (6 for depthwise and
        symmetric trees if max_leaves is not set).""",
    )
    max_leaves: int | None = parameter(
        default=AUTO,
        validator=integer_in_range(2) | NONE,
        doc="""Maximum number of leaves per tree, or None for no limit (31 for lossguide trees if max_depth
        is not set).""",
    )
    min_samples_leaf: int = parameter(
        default=AUTO, validator=integer_in_range(1), doc="Minimum number of training rows in a leaf (1)."
    )


@parameters
class ConstraintParameters:
    monotone_constraints: Any = parameter(
        default=None,
        validator=LIST | instance_of("a dict", Mapping) | NONE,
        doc="""1 for a column in which predictions must be non-decreasing, -1 for non-increasing and 0 for no
        constraint: a list with one entry per column, or a dict keyed by column. A categorical column must be
        ordered.""",
    )
    interaction_constraints: Any = parameter(
        default=None,
        validator=one_of("no_interactions", "pairwise") | LIST | NONE,
        doc="""Lists of columns that may appear together on a path from the root to a leaf. The unlisted
        columns form one additional list. "no_interactions" gives an additive model, and "pairwise" adds a
        few selected pairs of columns to it.""",
    )


@parameters
class BoostingParameters(ConstraintParameters, TreeParameters, CommonParameters):
    n_estimators: Any = parameter(
        default=AUTO,
        validator=integer_in_range(1),
        doc='Number of boosting rounds. "auto" selects it, and all other unset parameters, by validation.',
    )
    learning_rate: Any = parameter(
        default=AUTO,
        validator=POSITIVE | SCHEDULE,
        doc="""Shrinkage factor applied to the leaf values (0.1). A schedule is a list with one rate per
        round, or a function of the round's index.""",
    )
    grow_policy: str = parameter(
        default=AUTO,
        validator=one_of("lossguide", "depthwise", "symmetric"),
        doc="""Order of growth (lossguide). "lossguide" splits the leaf with the largest gain, "depthwise"
        splits one level at a time, and "symmetric" applies the same split to all nodes of a level.""",
    )
    min_child_weight: float = parameter(
        default=AUTO,
        validator=NON_NEGATIVE,
        doc="Minimum sum of hessians in a leaf (1, or less if the sample weights are highly skewed).",
    )
    gamma: float = parameter(
        default=AUTO, validator=NON_NEGATIVE, doc="Loss reduction that a split must exceed (0)."
    )
    reg_lambda: float = parameter(
        default=AUTO,
        validator=NON_NEGATIVE,
        doc="L2 penalty on leaf values (1, or less if the sample weights are highly skewed).",
    )
    reg_alpha: float = parameter(default=AUTO, validator=NON_NEGATIVE, doc="L1 penalty on leaf values (0).")
    max_delta_step: float | None = parameter(
        default=None,
        validator=POSITIVE | NONE,
        doc="""Maximum magnitude of a leaf value before the learning rate, or None for no limit. The split
        search takes it into account.""",
    )
    path_smooth: float = parameter(
        default=AUTO,
        validator=NON_NEGATIVE,
        doc="""Shrinks each node's value toward its parent's, which counts as this many rows (0). For an
        objective whose leaf values are quantiles or medians, it affects only the splits.""",
    )
    subsample: float = parameter(
        default=AUTO,
        validator=FRACTION,
        doc="""Expected fraction of rows sampled for the split search of each round (1; 0.3 for goss, and 0.2
        for mvs).""",
    )
    sampling: str = parameter(
        default=AUTO,
        validator=one_of("uniform", "goss", "mvs"),
        doc="""Row sampling method (uniform). Gradient-based one-side sampling (goss) and minimal-variance
        sampling (mvs) favor rows with large gradients, and compute leaf values from all rows.""",
    )
    colsample_bytree: float = parameter(
        default=AUTO, validator=FRACTION, doc="Fraction of the columns sampled for each tree (1)."
    )
    colsample_bylevel: float = parameter(
        default=AUTO, validator=FRACTION, doc="Fraction of the tree's columns sampled for each level (1)."
    )
    colsample_bynode: float = parameter(
        default=AUTO, validator=FRACTION, doc="Fraction of the level's columns sampled for each node (1)."
    )
    boosting: str = parameter(
        default=AUTO,
        validator=one_of("plain", "ordered", "dart"),
        doc="""Boosting scheme (plain). Gradients are computed at the scores of the current model ("plain"),
        of models fitted on the preceding rows ("ordered"), or of the current model with random rounds
        dropped ("dart").""",
    )
    drop_rate: float = parameter(
        default=AUTO, validator=FRACTION, doc="Fraction of the previous rounds that DART drops (0.1)."
    )
    first_order: bool = parameter(
        default=AUTO,
        validator=BOOLEAN,
        doc="""Select splits by gradients only, as in Friedman's algorithm. Leaf values still use hessians
        (False).""",
    )
    leaf_steps: int = parameter(
        default=AUTO, validator=integer_in_range(1, 100), doc="Number of Newton steps per leaf value (1)."
    )
    vector_leaves: bool = parameter(
        default=AUTO,
        validator=BOOLEAN,
        doc="Grow one tree per round for all outputs or classes, instead of one tree per output (False).",
    )
    linear_leaves: bool = parameter(
        default=AUTO,
        validator=BOOLEAN,
        doc="""Fit a ridge regression in each leaf, on up to three numeric features of its path. Predictions
        then continue linearly beyond the range of the training rows (False).""",
    )
    linear_lambda: float = parameter(
        default=AUTO,
        validator=NON_NEGATIVE,
        doc="""L2 penalty on the slopes of linear leaves. A leaf with this sum of hessians is shrunk at least
        halfway to the slopes of its whole tree (50, or less if the sample weights are highly skewed).""",
    )
    extra_trees: bool = parameter(
        default=AUTO,
        validator=BOOLEAN,
        doc="""Evaluate one random threshold for each column of a split, instead of all thresholds. The sum
        of such trees is a smoother function (False).""",
    )
    oblique_features: int = parameter(
        default=AUTO,
        validator=integer_in_range(0, 4096),
        doc="""Number of random features of two to four numeric columns that trees may split on: weighted
        sums of standardized columns, and arithmetic. The model keeps only those that trees use (0).""",
    )
    category_pairs: int = parameter(
        default=AUTO,
        validator=integer_in_range(0),
        doc="""Maximum number of pairs of categorical columns that get target statistics (up to 28 pairs of
        high-cardinality columns).""",
    )
    time_column: Any = parameter(
        default=AUTO,
        validator=instance_of("a column name", str) | integer_in_range(0) | NONE,
        doc="""The column that orders the rows in time; they need not be sorted. Validation and target
        statistics then use only earlier rows. "auto" detects such an order, and None never does.""",
    )
    time_ordered: bool = parameter(
        default=False,
        validator=BOOLEAN,
        doc="""Whether the rows are in chronological order. If True, target statistics, ordered boosting and
        validation use only preceding rows.""",
    )
    eval_metric: Any = parameter(
        default=None,
        validator=DEFERRED_VALIDATION,
        doc="""A metric name, a function, or a list of them. Early stopping uses the last metric on the last
        evaluation set.""",
    )
    early_stopping_rounds: int | None = parameter(
        default=None,
        validator=integer_in_range(1) | NONE,
        doc="Stop after this many rounds without improvement, and keep the model of the best round.",
    )
    cv: Any = parameter(
        default=None,
        validator=FOLDS,
        doc="""Cross-validation folds for n_estimators="auto": a number of folds, a scikit-learn splitter, or
        (train, test) pairs of row indices.""",
    )
    effort: str = parameter(
        default="normal",
        validator=one_of("low", "normal", "high"),
        doc="""With n_estimators="auto", "low" fits one small model instead of an ensemble, and "high"
        searches many more members on more folds.""",
    )
    time_limit: float | None = parameter(
        default=None,
        validator=POSITIVE | NONE,
        doc="Time in seconds after which training stops and returns the best model so far.",
    )
    callbacks: Any = parameter(
        default=None,
        validator=CALLABLE_LIST | NONE,
        doc="Functions called with a Progress after each round. Training stops when one returns True.",
    )
    checkpoint: Any = parameter(
        default=None,
        validator=instance_of("a path", str, os.PathLike) | NONE,
        doc="File in which a fit saves its state, and from which an identical fit resumes.",
    )
    checkpoint_interval: float = parameter(
        default=30.0, validator=NON_NEGATIVE, doc="Time in seconds between writes of the checkpoint."
    )
    device: str = parameter(
        default="cpu", validator=one_of("cpu", "cuda"), doc="Device on which the trees are grown."
    )


@parameters
class ClassWeightParameters:
    class_weight: Any = parameter(
        default=None,
        validator=one_of("balanced") | instance_of("a dict", Mapping) | NONE,
        doc="""Multiplier of the sample weights of each class, keyed by label. "balanced" gives all classes
        the same total weight.""",
    )


def declare_option(doc: str) -> Any:
    """Declare an objective option. The objective validates it, and rejects it if it does not use it."""
    return parameter(default=None, validator=DEFERRED_VALIDATION, doc=doc)


def declare_objective(default: str, doc: str) -> Any:
    """Declare the `objective` parameter, which the objective registry validates."""
    return parameter(default=default, validator=DEFERRED_VALIDATION, doc=doc)


@parameters
class ClassificationOptions:
    focal_gamma: float | None = declare_option(
        "Focusing exponent of the focal loss. Larger values down-weight well-classified rows more (2)."
    )
    class_order: Any = declare_option(
        "Classes of the ordinal objective, lowest first (the order of an ordered categorical or numeric y)."
    )


@parameters
class RegressionOptions:
    quantile: Any = declare_option("Quantile level, or increasing levels, of the quantile objective (0.5).")
    huber_delta: float | None = declare_option(
        "Absolute residual above which the Huber loss is linear (1.345 robust standard deviations of y)."
    )
    tweedie_power: float | None = declare_option("Tweedie variance power, between 1 and 2 (1.5).")


@parameters
class SurvivalOptions:
    aft_distribution: str | None = declare_option(
        'Distribution of the error term of the log time: "normal" (the default), "logistic" or "extreme".'
    )
    aft_scale: float | None = declare_option("Scale of the AFT error distribution (estimated from the data).")
