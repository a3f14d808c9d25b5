"""A Forest as sums of CASE expressions, within the engines' limits on the depth of an expression."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from boostcore.formats.writers.expansion.expression import Expression, replace_infinite
from boostcore.formats.writers.sql.dialects import Dialect
from boostcore.formats.writers.sql.scorecard import find_step_functions
from boostcore.formats.writers.sql.stages import create_sql_expression
from boostcore.model.forest import LEAF, NUMERIC, Forest

TERMS_PER_SUM = 32


def expand_raw_scores(dialect: Dialect, forest: Forest, features: Sequence[Expression]) -> list[Expression]:
    """Return the raw score of each output. The features of categorical splits must be whole numbers."""
    formatter = _TreeFormatter(dialect, forest)
    leaf_width = forest.value.shape[1]
    term_features = [] if forest.linear_terms is None else np.unique(forest.linear_terms.feature).tolist()
    finite_features = {index: replace_infinite(features[index]) for index in term_features}
    scores = []
    for output in range(forest.n_outputs):
        is_included = (forest.tree_output <= output) & (output < forest.tree_output + leaf_width)
        is_node_included = np.repeat(is_included, np.diff(forest.tree_start))
        used_features = np.unique(forest.feature[is_node_included & (forest.feature != LEAF)]).tolist()
        operands = {index: features[index] for index in used_features}
        operands |= {~index: finite_features[index] for index in used_features if index in finite_features}
        format_sql = partial(formatter.format_score, output, np.flatnonzero(is_included), list(operands))
        scores.append(create_sql_expression(format_sql, *operands.values()))
    return scores


class _TreeFormatter:
    def __init__(self, dialect: Dialect, forest: Forest) -> None:
        self.dialect = dialect
        self.forest = forest
        roots = np.repeat(forest.tree_start[:-1], np.diff(forest.tree_start))
        self.left = (roots + forest.left).tolist()
        self.right = (roots + forest.right).tolist()
        self.subtree_sizes = [1] * len(roots)
        for node in np.flatnonzero(forest.feature != LEAF)[::-1].tolist():
            self.subtree_sizes[node] += (
                self.subtree_sizes[self.left[node]] + self.subtree_sizes[self.right[node]]
            )

    def format_score(self, output: int, trees: np.ndarray, keys: list[int], *operands: str) -> str:
        """The key of a feature's operand is its index, and `~index` for its copy without infinities."""
        forest = self.forest
        names = dict(zip(keys, operands, strict=True))
        column = output if forest.value.shape[1] > 1 else 0
        terms = [self.dialect.format_number(forest.base_score[output])]
        for feature, function in find_step_functions(forest, trees).items():
            terms.append(function.format_case(self.dialect, names[feature], column))
            trees = np.setdiff1d(trees, function.trees)
        terms += [self._format_subtree(root, names, column) for root in forest.tree_start[trees].tolist()]
        while len(terms) > 1:
            starts = range(0, len(terms), TERMS_PER_SUM)
            terms = ["(" + "\n    + ".join(terms[start : start + TERMS_PER_SUM]) + ")" for start in starts]
        return terms[0]

    def _format_subtree(self, node: int, names: dict[int, str], column: int) -> str:
        """Nest only the smaller child of each split, so that the depth is logarithmic in the leaf count."""
        branches = []
        while self.subtree_sizes[node] > 1:
            left, right = self.left[node], self.right[node]
            nests_left = self.subtree_sizes[left] <= self.subtree_sizes[right]
            condition = self._format_condition(node, names[self.forest.feature[node]], nests_left)
            nested, node = (left, right) if nests_left else (right, left)
            branches.append(f"WHEN {condition} THEN {self._format_subtree(nested, names, column)}")
        leaf = self._format_leaf(node, names, column)
        return f"CASE {' '.join(branches)} ELSE {leaf} END" if branches else leaf

    def _format_leaf(self, node: int, names: dict[int, str], column: int) -> str:
        dialect, terms = self.dialect, self.forest.linear_terms
        value = dialect.format_number(self.forest.value[node, column])
        if terms is None:
            return value
        summands = [value]
        for term in terms.get_leaf_terms(node, column):
            name = names[~terms.feature[term]]
            center, slope = (
                dialect.format_comparand(dialect.format_number(number), name)
                for number in (terms.center[term], terms.slope[term])
            )
            summands.append(f"COALESCE(({name} - {center}) * {slope}, 0)")
        return f"({' + '.join(summands)})"

    def _format_condition(self, node: int, name: str, goes_left: bool) -> str:
        forest = self.forest
        if forest.category_set[node] == NUMERIC:
            threshold = self.dialect.format_comparand(
                self.dialect.format_number(forest.threshold[node]), name
            )
            condition = f"{name} {'<=' if goes_left else '>'} {threshold}"
        elif codes := forest.categories(node).tolist():
            condition = self.dialect.format_membership(name, codes, goes_left)
        else:
            condition = "1 = 0" if goes_left else f"{name} IS NOT NULL"
        return f"{condition} OR {name} IS NULL" if forest.missing_left[node] == goes_left else condition
