"""Selects the pairs of variables that may interact under interaction_constraints="pairwise".

A short boosting run grows symmetric trees of depth 2, each a 2 x 2 table. The part of such a table that no
additive function can fit measures the interaction of its two variables.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from boostcore.model.forest import Forest
from boostcore.runtime.thread_pool import ThreadPool
from boostcore.training.features import create_default_feature_spec
from boostcore.training.params import ResolvedParams
from boostcore.training.prepared_fold import PreparedFold
from boostcore.training.settings import resolve_default_settings
from boostcore.training.trainer import Trainer

PAIRS_KEY = "interaction_pairs"  # of `chosen_`
MAX_PAIRS = 20
MAX_CATEGORIES = 255  # of a column in a pair, whose table has a row for each combination
SELECTION_SETTINGS = {
    "n_estimators": 300,
    "learning_rate": 0.2,
    "grow_policy": "symmetric",
    "max_depth": 2,
    "colsample_bylevel": 0.5,
}
N_TREE_NODES = 7  # of a complete tree of depth 2


def select_pairs(
    params: ResolvedParams, rows: PreparedFold, thread_pool: ThreadPool
) -> tuple[tuple[str, str], ...]:
    """Return the names of at most MAX_PAIRS pairs, strongest first. A continued model keeps its pairs."""
    fitted_model = params.initial_model or params.retrained_model
    if fitted_model is not None and PAIRS_KEY in fitted_model.resolved_params:
        return tuple((first, second) for first, second in fitted_model.resolved_params[PAIRS_KEY])
    problem, schema = rows.problem, rows.problem.data.schema
    explicit_settings = {
        **SELECTION_SETTINGS,
        "vector_leaves": problem.task == "multiclass" and problem.monotone is None,
        "device": params.device,
        "random_state": problem.seed,
    }
    settings = resolve_default_settings(explicit_settings, problem.typical_sample_weight)
    features = rows.get_features(create_default_feature_spec(problem, settings), thread_pool)
    unconstrained = replace(problem, additive_pairs=None, evaluation_sets=())
    trainer = Trainer([unconstrained], [replace(features, evaluation=())], settings, None, thread_pool)
    while trainer.step():
        pass
    strengths = _measure_interactions(trainer.build_forest(), features.derived.get_variables(schema))
    columns = features.derived.get_feature_columns(schema)
    pairs = [
        pair for pair in strengths if max(columns[index].n_categories for index in pair) <= MAX_CATEGORIES
    ]
    pairs.sort(key=lambda pair: (-strengths[pair], pair))
    return tuple((columns[first].name, columns[second].name) for first, second in pairs[:MAX_PAIRS])


def _measure_interactions(forest: Forest, variables: np.ndarray) -> dict[tuple[int, int], float]:
    """Sum, by pair of variables, each tree's weighted squared distance from the nearest additive table."""
    strengths: dict[tuple[int, int], float] = defaultdict(float)
    for root in forest.tree_start[:-1][np.diff(forest.tree_start) == N_TREE_NODES]:
        children = root + np.array([forest.left[root], forest.right[root]])
        leaves = root + np.concatenate([forest.left[children], forest.right[children]])
        first, second = sorted(variables[forest.feature[[root, children[0]]]].tolist())
        if first != second and forest.cover[leaves].all():
            contrast = (forest.value[leaves] * np.array([[1], [-1], [-1], [1]])).sum(axis=0)
            strengths[first, second] += np.square(contrast).sum() / (1 / forest.cover[leaves]).sum()
    return strengths
