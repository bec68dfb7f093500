"""The forest's step 3: summarise a node's target, and set what each row adds to a histogram."""

import numpy as np

from featwalk._stats.kernels.compiler import step
from featwalk._stats.kernels.forest_sample import scrambled
from featwalk._stats.kernels.forest_terms import (
    FIXED_POINT,
    HALF_BITS,
    Floats,
    NodeSummary,
    Parent,
    Rows,
    rounded_gain,
    signed,
    unsigned,
)
from featwalk._stats.kernels.layout import HISTOGRAM_STRIDE, EncodedTarget, SplitSearch, Workspace

# A node whose standardised targets span less than this is pure.
MIN_TARGET_RANGE = 1e-12
# The share by which rounding may leave a perfect cut's gain short of its exact value.
GAIN_TOLERANCE = 1e-6
NEVER_PERFECT = 2**31  # Above any rounded gain.


@step
def summarise_classes(
    target: EncodedTarget,
    work: Workspace,
    search: SplitSearch,
    entry: int,
    parent: Parent,
    rows: Rows,
) -> NodeSummary:
    """Set the outputs, mean, totals and row increments of the node at this entry of the stack.

    Only the classes that are present count, so deep nodes of any forest have few histograms.
    """
    weight = 0
    n_present = 0
    for output in range(parent.n_outputs):
        label = work.stack_outputs[entry, output]
        class_weight = work.stack_class_weight[entry, output]
        work.output_of_class[label] = n_present
        work.node_outputs[unsigned(n_present)] = label
        work.node_class_weight[unsigned(n_present)] = class_weight
        n_present += class_weight > 0
        weight += class_weight
    inverse_weight = 1.0 / weight
    for output in range(n_present):
        work.node_mean[output] = work.node_class_weight[output] * inverse_weight

    if n_present == 1:
        return NodeSummary(weight, n_present, n_histograms=0, perfect_gain=0)
    # The rows still have their parent's increments, which hold unless a class is gone.
    changed_rows = rows[: len(rows) * (n_present < parent.n_outputs or parent.position < 0)]
    if n_present > 2:
        for output in range(n_present):
            in_half = work.node_class_weight[output] << (HALF_BITS * (output & 1))
            search.node_total[output >> 1] = in_half + (output & 1) * search.node_total[output >> 1]
        for row in changed_rows:
            output = signed(work.output_of_class[target.label[row]])
            search.row_offset[row] = (output >> 1) * HISTOGRAM_STRIDE
            search.row_increment[row] = work.row_weight[row] << (HALF_BITS * (output & 1))
        return NodeSummary(weight, n_present, (n_present + 1) >> 1, perfect_gain=NEVER_PERFECT)

    for row in changed_rows:
        is_second_class = signed(work.output_of_class[target.label[row]])
        search.row_increment[row] = work.row_weight[row] * (1 + (is_second_class << HALF_BITS))
    first_weight = work.node_class_weight[0]
    second_weight = work.node_class_weight[1]
    search.node_total[0] = weight + (second_weight << HALF_BITS)
    perfect_gain = rounded_gain(float(first_weight) * second_weight * (1 - GAIN_TOLERANCE))
    return NodeSummary(weight, n_present, n_histograms=1, perfect_gain=perfect_gain)


@step
def project_vectors(target: EncodedTarget, work: Workspace, rows: Rows) -> None:
    """Set the mean of a node with several targets, and project each row on one direction.

    The node is then split as for one number, so that a histogram costs no more for many targets.
    The direction is that from the mean to a random row. It follows the targets that vary most in
    the node, and those that vary together.
    """
    n_outputs = len(work.node_mean)
    for output in range(n_outputs):
        work.node_mean[output] = 0.0
    weight = 0
    for row in rows:
        weight += work.row_weight[row]
        for output in range(n_outputs):
            work.node_mean[output] += work.row_weight[row] * target.vectors[row, output]
    # As a paired draw does, this leaves the tree's random state as it is.
    draw = scrambled(work.random_state[0] + (unsigned(weight) << unsigned(HALF_BITS)) + rows[0])
    pivot = rows[(draw * unsigned(len(rows))) >> unsigned(HALF_BITS)]
    for output in range(n_outputs):
        work.node_mean[output] /= weight
        work.direction[output] = target.vectors[pivot, output] - work.node_mean[output]
    for row in rows:
        projection = 0.0
        for output in range(n_outputs):
            projection += work.direction[output] * target.vectors[row, output]
        work.projected[row] = projection


@step
def summarise_numbers(
    values: Floats, work: Workspace, search: SplitSearch, rows: Rows
) -> NodeSummary:
    """Set the total and row increments of a node with these values, and for one target its mean."""
    weight = 0
    weighted_sum = 0.0
    lowest = np.inf
    highest = -np.inf
    for row in rows:
        weight += work.row_weight[row]
        weighted_sum += work.row_weight[row] * values[row]
        lowest = min(lowest, values[row])
        highest = max(highest, values[row])
    mean = weighted_sum / weight
    n_outputs = len(work.node_mean)
    if n_outputs == 1:
        work.node_mean[0] = mean
    if highest - lowest < MIN_TARGET_RANGE:
        return NodeSummary(weight, n_outputs, n_histograms=0, perfect_gain=0)

    # Each node has its own scale: as fine as can be, while any sum still fits the high half.
    to_fixed_point = FIXED_POINT / (weight * (highest - lowest))
    total = 0
    for row in rows:
        deviation = int(work.row_weight[row] * (values[row] - mean) * to_fixed_point)
        search.row_increment[row] = work.row_weight[row] + (deviation << HALF_BITS)
        total += search.row_increment[row]
    search.node_total[0] = total
    perfect_gain = 0 if len(rows) == 2 else NEVER_PERFECT  # Any cut between two rows is perfect.
    return NodeSummary(weight, n_outputs, n_histograms=1, perfect_gain=perfect_gain)
