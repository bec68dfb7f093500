"""The forest's steps 1 and 2: draw a tree's sample, and turn categories into ordered bins."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from featwalk._stats.kernels.compiler import step
from featwalk._stats.kernels.forest_terms import (
    FIXED_POINT,
    HALF_BITS,
    Bins,
    Floats,
    Node,
    Rows,
    signed,
    unsigned,
)
from featwalk._stats.kernels.layout import (
    FEW_LEVELS,
    MANY_LEVELS,
    MISSING,
    BinnedColumns,
    EncodedTarget,
    ForestPlan,
    Workspace,
)

SPLITMIX_STEP = 0x9E3779B97F4A7C15
NOT_FOR_IMPORTANCE = -1  # In ``n_draws``.
# The weight, in rows, with which a category's mean is drawn to the mean of all the rows.
PRIOR_ROWS = 2.0
# The columns of ``level_sums``.
WEIGHT = 0
ENCODING = 1


@step
def scrambled(bits: int) -> Any:
    """Return the high half of SplitMix64's output for this state."""
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return bits >> unsigned(HALF_BITS)


@step
def random_below(state: NDArray[np.uint64], bound: int) -> int:
    """Return a random integer from 0 to ``bound - 1``: SplitMix64, scaled by a multiplication."""
    state[0] += unsigned(SPLITMIX_STEP)
    high_half = scrambled(state[0])
    return int(signed((high_half * unsigned(bound)) >> unsigned(HALF_BITS)))


@step
def draw_bootstrap(target: EncodedTarget, plan: ForestPlan, work: Workspace) -> tuple[Node, float]:
    """Draw training rows with replacement. Return the root, and the weight of an average draw.

    A row that is drawn several times is listed once, and weighs that much more.
    """
    for row in plan.train:
        work.n_draws[row] = 0
    sample_weight = 0.0
    for _ in range(len(plan.train)):
        row = plan.train[unsigned(random_below(work.random_state, len(plan.train)))]
        work.n_draws[row] += 1
        sample_weight += target.weight[row]

    to_fixed_point = np.floor(FIXED_POINT / sample_weight)
    n_drawn = 0
    n_eval = 0
    for row in plan.train:
        is_drawn = work.n_draws[row] > 0
        work.row_weight[row] = max(1, int(work.n_draws[row] * target.weight[row] * to_fixed_point))
        # The row is written to both lists, and stays in the one whose length then grows.
        work.drawn_rows[0, unsigned(n_drawn)] = row
        work.eval_rows[0, unsigned(n_eval)] = row
        n_drawn += is_drawn
        n_eval += plan.out_of_bag & (not is_drawn)
    for index, row in enumerate(plan.test):
        work.n_draws[row] = 0 if index < plan.n_importance_rows else NOT_FOR_IMPORTANCE
        work.eval_rows[0, n_eval] = row
        n_eval += 1

    root = Node(buffer=0, drawn_start=0, drawn_end=n_drawn, eval_start=0, eval_end=n_eval)
    return root, sample_weight * to_fixed_point / len(plan.train)


@step
def target_encoding(target: EncodedTarget, work: Workspace, row: int) -> float:
    """Return a row's target as one number from 0 to 1, by which categories are put in order."""
    if target.n_classes:
        return float(work.class_encoding[target.label[row]])
    return float(target.rank[row, work.encoded_output[0]])


@step
def shuffle_class_encoding(target: EncodedTarget, work: Workspace) -> None:
    """Space the classes evenly from 0 to 1. They have no order, so each tree draws its own."""
    for label in range(target.n_classes):
        other = random_below(work.random_state, label + 1)
        work.class_encoding[label] = work.class_encoding[other]
        work.class_encoding[other] = label / (target.n_classes - 1)


@step
def smoothed_mean_bin(level_sums: Floats, level: int) -> float:
    """Return a level's mean encoding so far, stretched over the bins of known values."""
    return float((MISSING - 1) * level_sums[level, ENCODING] / level_sums[level, WEIGHT])


@step
def bin_levels_by_rank(levels: Rows, level_sums: Floats, prior: float, bins: Bins) -> None:
    """Give each of a few levels a bin of its own, in the order of their mean encodings."""
    # The sums are not needed again, so their two columns are reused.
    means = level_sums[:, ENCODING]
    ranks = level_sums[:, WEIGHT]
    for level in range(len(level_sums)):
        weight = level_sums[level, WEIGHT]
        means[level] = level_sums[level, ENCODING] / weight if weight else prior
    for level in range(len(level_sums)):
        ranks[level] = 0
        for other in range(len(level_sums)):
            ranks[level] += (means[other], other) < (means[level], level)
    for row in range(len(levels)):
        bins[row] = ranks[levels[row]]


@step
def bin_categories(
    columns: BinnedColumns,
    target: EncodedTarget,
    plan: ForestPlan,
    work: Workspace,
    root: Node,
    category_bins: Bins,
) -> None:
    """Fill ``category_bins`` for one tree, from the targets of its drawn rows alone.

    With many levels, a row's own target would decide its bin and the column would win every
    split. So there a drawn row sees only the rows before it in a random order (the ordered
    target statistics of Prokhorenkova et al. 2018).
    """
    shuffle_class_encoding(target, work)
    if len(target.vectors):  # Each tree orders the categories by one of the targets.
        work.encoded_output[0] = random_below(work.random_state, len(work.node_mean))
    n_drawn = root.drawn_end
    shuffled = work.drawn_rows[1, :n_drawn]  # The second buffer is free until the root is split.
    prior = 0.0
    for index in range(n_drawn):
        other = random_below(work.random_state, index + 1)
        shuffled[index] = shuffled[other]
        shuffled[other] = work.drawn_rows[0, index]
        prior += target_encoding(target, work, work.drawn_rows[0, index]) / n_drawn

    for column in plan.subset:
        if columns.kind[column] < FEW_LEVELS:
            continue
        has_many_levels = columns.kind[column] == MANY_LEVELS
        slot = columns.slot[column]
        levels = columns.levels[slot]
        bins = category_bins[slot]
        level_sums = work.level_sums[: columns.n_levels[slot]]
        for level in range(len(level_sums)):
            level_sums[level, WEIGHT] = PRIOR_ROWS
            level_sums[level, ENCODING] = PRIOR_ROWS * prior
        for row in shuffled:
            if has_many_levels:
                bins[row] = smoothed_mean_bin(level_sums, levels[row])
            weight = target.weight[row]
            level_sums[levels[row], WEIGHT] += weight
            level_sums[levels[row], ENCODING] += weight * target_encoding(target, work, row)
        if has_many_levels:
            for row in work.eval_rows[0, : root.eval_end]:
                bins[row] = smoothed_mean_bin(level_sums, levels[row])
        else:
            bin_levels_by_rank(levels, level_sums, prior, bins)
