"""Grow the trees of a random forest on binned columns, and keep only their votes.

Read the terms in ``forest_terms.py``, and then `grow_tree` below. Its steps are:

1. Draw the tree's bootstrap sample (``forest_sample.py``).
2. Turn categories into ordered bins.

Then for each node, depth first:

3. Summarise the target (``forest_summary.py``).
4. Fill a histogram for each column that is tried (``forest_histograms.py``).
5. Find the column's best cut (``forest_cuts.py``).
6. Choose the best of the columns (``forest_splits.py``).
7. Split the node's rows between its children.
8. Add to the votes and the importances (below).

Most of the time goes to scattered reads and to branches that cannot be predicted. Where a loop adds
or multiplies by a boolean in place of an ``if``, that spares such a branch. These gain too little:

- Sharing the first nodes between subsets: nodes of over 1000 rows take 7% to 32% of the time.
- Choosing a large node's split on 256 of its rows saves at most 7%, and would hide weak signals.
- Copying a subtree's cells together is slower, since few are read twice. Holding a subtree's binary
  column as one word saves a tenth on a short table of such columns, and is slower on others.
- 31 bins in place of 255 save at most a fifth.
"""

import numpy as np
from numpy.typing import NDArray

from featwalk._stats.kernels import lanes
from featwalk._stats.kernels.compiler import inlined_step, kernel, step
from featwalk._stats.kernels.forest_sample import bin_categories, draw_bootstrap
from featwalk._stats.kernels.forest_splits import (
    best_split,
    push_children,
    push_root,
    read_stack_entry,
    split_node,
)
from featwalk._stats.kernels.forest_summary import (
    project_vectors,
    summarise_classes,
    summarise_numbers,
)
from featwalk._stats.kernels.forest_terms import NO_CUT, NO_POSITION, Mean, Parent, Rows, unsigned
from featwalk._stats.kernels.layout import (
    BinnedColumns,
    EncodedTarget,
    ForestPlan,
    SplitSearch,
    VoteSums,
    Workspace,
)


@step
def prefetch_votes(votes: NDArray[np.float32], eval_rows: Rows) -> None:
    """Most nodes have an eval row or two and end soon, so start to fetch what they add to."""
    row_size = votes.shape[1] * votes.shape[2]
    lanes.prefetch(votes, eval_rows[0] * row_size)
    lanes.prefetch(votes, eval_rows[len(eval_rows) - 1] * row_size)


@step
def add_vote(sums: VoteSums, size_index: int, vote: Mean, eval_rows: Rows) -> None:
    """Add a node's prediction, and its squared norm, to these rows' sums for one leaf size."""
    squared_norm = 0.0
    for value in vote.values:
        squared_norm += value * value
    for row in eval_rows:
        votes = sums.votes[row, unsigned(size_index)]
        for index, output in enumerate(vote.outputs):
            votes[output] += np.float32(vote.values[index])
        votes[unsigned(len(votes) - 1)] += np.float32(squared_norm)


@step
def rare_share(mean: Mean) -> float:
    """Return the mean share of a node's classes, leaving out its commonest."""
    largest = 0.0
    for value in mean.values:
        largest = max(largest, value)
    return (1.0 - largest) / max(len(mean.values) - 1, 1)


@step
def held_out_gain(
    target: EncodedTarget, work: Workspace, child: Mean, parent: Mean, eval_rows: Rows
) -> float:
    """Return how well the change of prediction from parent to child agrees with undrawn rows.

    It is the weighted sum of ``(child - parent) . (y - parent)``, after Li et al. 2019. Unlike the
    impurity removed, it averages zero for a useless column, however many values that has.
    """
    change = work.mean_change
    for index, output in enumerate(child.outputs):
        change[output] = child.values[index]
    change_dot_parent = 0.0
    for index, output in enumerate(parent.outputs):
        change[output] -= parent.values[index]
        change_dot_parent += change[output] * parent.values[index]
    gain = 0.0
    for row in eval_rows:
        if target.n_classes:
            change_dot_y = change[target.label[row]]
        elif len(target.vectors):
            change_dot_y = 0.0
            for output in range(len(change)):
                change_dot_y += change[output] * target.vectors[row, output]
        else:
            change_dot_y = change[0] * target.value[row]
        is_importance_row = work.n_draws[row] == 0
        gain += is_importance_row * target.weight[row] * (change_dot_y - change_dot_parent)
    for output in parent.outputs:
        change[output] = 0.0
    return gain


@inlined_step
def grow_tree(
    columns: BinnedColumns,
    target: EncodedTarget,
    plan: ForestPlan,
    sums: VoteSums,
    work: Workspace,
    search: SplitSearch,
    min_rare_weight: float,
) -> None:
    """Grow one tree, and add its votes and importances to ``sums``."""
    root, draw_weight = draw_bootstrap(target, plan, work)
    if len(columns.n_levels):
        bin_categories(columns, target, plan, work, root, search.category_bins)
    for row in work.eval_rows[0, : root.eval_end]:
        sums.n_votes[row] += 1

    for position in range(len(plan.subset)):
        search.column_order[position] = position
    root_share = 0.0
    n_waiting = push_root(target, work, root)
    while n_waiting:
        n_waiting -= 1
        node, parent = read_stack_entry(work, n_waiting)
        parent_mean = Mean(
            work.stack_outputs[n_waiting, : parent.n_outputs],
            work.stack_parent_mean[n_waiting, : parent.n_outputs],
        )
        drawn_rows = work.drawn_rows[node.buffer, node.drawn_start : node.drawn_end]
        eval_rows = work.eval_rows[node.buffer, node.eval_start : node.eval_end]
        prefetch_votes(sums.votes, eval_rows)

        if target.n_classes:
            summary = summarise_classes(target, work, search, n_waiting, parent, drawn_rows)
        else:
            values = target.value
            if len(target.vectors):
                project_vectors(target, work, drawn_rows)
                values = work.projected
            summary = summarise_numbers(values, work, search, drawn_rows)
        mean = Mean(work.node_outputs[: summary.n_outputs], work.node_mean[: summary.n_outputs])
        if parent.position < 0:
            root_share = rare_share(mean)
        elif len(sums.importance):
            credit = 1.0
            if min_rare_weight:
                # As in the log loss, a change of probability counts for less where that is high.
                share = rare_share(parent_mean)
                has_enough = parent.weight * share >= min_rare_weight * draw_weight
                credit = root_share / max(share, root_share) if has_enough and root_share else 0.0
            if credit:
                gain = held_out_gain(target, work, mean, parent_mean, eval_rows)
                sums.importance[parent.position] += credit * gain

        position = NO_POSITION
        cut = NO_CUT
        n_constant = parent.n_constant
        if summary.n_histograms and summary.weight > plan.leaf_sizes[0] * draw_weight:
            position, cut, n_constant = best_split(
                columns, plan, search, work.random_state, drawn_rows, summary, n_constant
            )
        is_leaf = position < 0

        # One tree stands in for a tree of each leaf size: a row gets the vote of the last node on
        # its path that is at least so large.
        for size_index, leaf_size in enumerate(plan.leaf_sizes):
            min_weight = leaf_size * draw_weight
            is_too_small = summary.weight < min_weight
            path_ends = (min_weight <= parent.weight) if is_too_small else is_leaf
            if path_ends:
                add_vote(sums, size_index, parent_mean if is_too_small else mean, eval_rows)

        if not is_leaf:
            smaller, larger = split_node(columns, plan.subset[position], cut, work, search, node)
            as_parent = Parent(n_constant, position, summary.weight, summary.n_outputs)
            n_waiting = push_children(
                target, work, search.row_increment, n_waiting, smaller, larger, as_parent
            )


@kernel
def grow_trees(
    columns: BinnedColumns,
    target: EncodedTarget,
    plan: ForestPlan,
    sums: VoteSums,
    work: Workspace,
    search: SplitSearch,
    min_rare_weight: float,
    first_tree: int,
    end_tree: int,
) -> None:
    """Add the trees numbered from ``first_tree`` to ``end_tree - 1`` to ``sums``.

    A tree's random numbers follow from the seed and its own number, so a forest is the same
    however it is divided among calls. A split adds to the importances only if its node's
    `rare_share` amounts to ``min_rare_weight`` rows.
    """
    for tree in range(first_tree, end_tree):
        # A large odd multiplier sets the trees' random streams far apart.
        work.random_state[0] = plan.seed + unsigned(tree) * unsigned(0xD1342543DE82EF95)
        grow_tree(columns, target, plan, sums, work, search, min_rare_weight)
