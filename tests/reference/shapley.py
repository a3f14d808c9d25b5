"""Shapley values by their definition, as a sum over every coalition."""

from itertools import combinations
from math import comb

import numpy as np
from reference.forests import evaluate_leaf, goes_left, predict_raw_scores

from boostcore.model.forest import LEAF


def make_path_dependent_game(forest, X):
    """Return the value function in which a split on an absent feature averages its children by cover."""

    def evaluate_subtree(root, node, is_present):
        if forest.feature[node] == LEAF:
            return evaluate_leaf(forest, node, np.where(is_present, X, np.nan))
        left, right = root + forest.left[node], root + forest.right[node]
        cover = forest.cover[left] + forest.cover[right]
        left_weight = forest.cover[left] / cover if cover else 0.5
        if is_present[forest.feature[node]]:
            left_weight = goes_left(forest, node, X[:, forest.feature[node]])[:, None]
        left_scores = evaluate_subtree(root, left, is_present)
        right_scores = evaluate_subtree(root, right, is_present)
        return left_weight * left_scores + (1 - left_weight) * right_scores

    def evaluate_coalition(is_present):
        scores = np.tile(forest.base_score, (len(X), 1))
        for root, output in zip(forest.tree_start, forest.tree_output, strict=False):
            scores[:, output : output + forest.value.shape[1]] += evaluate_subtree(root, root, is_present)
        return scores

    return evaluate_coalition


def make_interventional_game(forest, X, background):
    """Return the value function that takes absent features from each background row, and averages."""

    def evaluate_coalition(is_present):
        hybrid_rows = np.where(is_present, X[:, None], background).reshape(-1, X.shape[1])
        return predict_raw_scores(forest, hybrid_rows).reshape(len(X), len(background), -1).mean(axis=1)

    return evaluate_coalition


def compute_shapley_values(evaluate_coalition, feature_groups):
    """Return the base values, the values of shape (n_rows, n_groups, n_outputs), and the interactions."""
    feature_groups = np.asarray(feature_groups)
    n_groups = feature_groups.max() + 1
    payoffs = [
        evaluate_coalition((coalition >> feature_groups) & 1 == 1) for coalition in range(1 << n_groups)
    ]
    values = np.zeros((len(payoffs[0]), n_groups, payoffs[0].shape[1]))
    interactions = np.zeros((len(values), n_groups, *values.shape[1:]))
    for coalition, payoff in enumerate(payoffs):
        size = coalition.bit_count()
        absent_groups = [group for group in range(n_groups) if not coalition >> group & 1]
        for i in absent_groups:
            values[:, i] += (payoffs[coalition | 1 << i] - payoff) / (n_groups * comb(n_groups - 1, size))
        for i, j in combinations(absent_groups, 2):
            joint_payoff = payoffs[coalition | 1 << i | 1 << j]
            difference = joint_payoff - payoffs[coalition | 1 << i] - payoffs[coalition | 1 << j] + payoff
            interactions[:, i, j] += difference / (2 * (n_groups - 1) * comb(n_groups - 2, size))
    interactions += interactions.swapaxes(1, 2).copy()
    interactions[:, range(n_groups), range(n_groups)] = values - interactions.sum(axis=2)
    return payoffs[0], values, interactions
