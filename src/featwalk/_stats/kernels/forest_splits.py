"""The forest's steps 6 and 7: choose a node's column, and pass its rows to its children."""

import numpy as np
from numpy.typing import NDArray

from featwalk._stats.kernels.compiler import step
from featwalk._stats.kernels.forest_cuts import best_cut_of, copy_few_rows, has_few_rows
from featwalk._stats.kernels.forest_histograms import (
    column_bins,
)
from featwalk._stats.kernels.forest_sample import SPLITMIX_STEP, random_below, scrambled
from featwalk._stats.kernels.forest_terms import (
    BIN_MASK,
    CUT_BITS,
    CUT_MASK,
    HALF_BITS,
    LOW_HALF_MASK,
    MISSING_LEFT,
    MISSING_UNSEEN,
    NO_CUT,
    NO_POSITION,
    Bins,
    Integers,
    Node,
    NodeSummary,
    Parent,
    Rows,
    place_of_cut,
    signed,
    unsigned,
)
from featwalk._stats.kernels.layout import (
    MISSING,
    BinnedColumns,
    EncodedTarget,
    ForestPlan,
    SplitSearch,
    Workspace,
)

# The mean number of columns to draw is rounded up or down at random, in steps of one over this.
ROUNDING_STEPS = 256


# ---- 6. Draw some columns, and choose the one with the best cut ----


@step
def make_paired_draws(plan: ForestPlan, search: SplitSearch, node_key: int, start: int) -> None:
    """Give each column of ``column_order[start:]`` a random number for this node.

    It depends only on the node's rows and the column's number in the table. So two forests on
    nearly the same columns grow the same trees, until one of the columns that they do not share
    wins a split.
    """
    for index in range(unsigned(start), unsigned(len(plan.subset))):
        column = plan.subset[search.column_order[index]]
        search.paired_draws[index] = scrambled(
            node_key + unsigned(column) * unsigned(SPLITMIX_STEP)
        )


@step
def lowest_draw(draws: NDArray[np.uint32], start: int, end: int) -> tuple[int, float]:
    """Return the index of the lowest of ``draws[start:end]``, and that draw from 0 to 1."""
    lowest = np.uint32(LOW_HALF_MASK)
    for index in range(unsigned(start), unsigned(end)):  # This compiles to vector instructions.
        lowest = min(lowest, draws[index])
    while draws[unsigned(start)] != lowest:
        start += 1
    return start, lowest / LOW_HALF_MASK


@step
def draw_columns(
    plan: ForestPlan,
    search: SplitSearch,
    random_state: NDArray[np.uint64],
    start: int,
    n_wanted: int,
) -> int:
    """Move columns to the front of ``column_order[start:]``, and return where they end.

    A paired draw takes at least one, and then stops at the first number over its share.
    """
    order = search.column_order
    end = min(start + n_wanted, len(order))
    for index in range(start, end):
        if plan.paired_share:
            other, draw = lowest_draw(search.paired_draws, index, len(order))
            if draw > plan.paired_share and index > start:
                return index
            search.paired_draws[unsigned(other)] = search.paired_draws[unsigned(index)]
        else:
            other = index + random_below(random_state, len(order) - index)
        position = order[unsigned(other)]
        order[unsigned(other)] = order[unsigned(index)]
        order[unsigned(index)] = position
    return end


@step
def best_split(
    columns: BinnedColumns,
    plan: ForestPlan,
    search: SplitSearch,
    random_state: NDArray[np.uint64],
    rows: Rows,
    summary: NodeSummary,
    n_constant: int,
) -> tuple[int, int, int]:
    """Try some columns, drawn without replacement.

    Return the best one's position (NO_POSITION if none varies), its cut, and how many columns are
    now known to be constant. Those come first in ``column_order``. As in scikit-learn, they use up
    their share of the draws, and drawing goes on until a column varies.
    """
    search.node_stamp[0] += 1
    if has_few_rows(rows, summary.n_histograms):
        copy_few_rows(search, rows, summary.n_histograms)
    order = search.column_order
    if plan.paired_share:
        # The tree's random state then stands still, and so can tell this tree from the others.
        node_key = random_state[0] + (unsigned(summary.weight) << unsigned(HALF_BITS))
        make_paired_draws(plan, search, node_key + rows[0], n_constant)
        n_wanted = len(order)
    else:
        rounding = random_below(random_state, ROUNDING_STEPS) / ROUNDING_STEPS
        n_wanted = max(1, int(plan.n_candidates * (1 - n_constant / len(order)) + rounding))
    if len(rows) == 2:  # Any column that parts them will do.
        n_wanted = 1

    best_position = NO_POSITION
    best_cut = NO_CUT
    while best_position == NO_POSITION and n_constant < len(order):
        # All are drawn before any is tried, so that the processor can start on the next one.
        start = n_constant
        end = draw_columns(plan, search, random_state, start, n_wanted)
        for index in range(unsigned(start), unsigned(end)):
            position = order[index]
            cut = best_cut_of(columns, plan.subset[position], search, rows, summary)
            order[index] = order[unsigned(n_constant)]
            order[unsigned(n_constant)] = position
            n_constant += cut == NO_CUT
            has_more_gain = cut > (best_cut | CUT_MASK)
            best_position += has_more_gain * (position - best_position)
            best_cut += has_more_gain * (cut - best_cut)
            if cut >> CUT_BITS >= summary.perfect_gain:
                break
        n_wanted = 1
    return best_position, best_cut, n_constant


# ---- 7. Split the node's rows between its children, and stack those ----


@step
def partition(
    bins: Bins, last_left_bin: int, missing_left: bool, rows: Rows, out: Rows
) -> tuple[int, int]:
    """Copy the rows that go left to the front of ``out``, and the others to its back.

    Return how many go left, and the lowest bin of the others.
    """
    # Adding one wraps the missing bin round from 255 to 0, which is left of any cut.
    shift = np.uint8(missing_left)
    first_right = last_left_bin + missing_left + 1
    n_left = 0
    gap = unsigned(BIN_MASK)
    for place in range(len(rows)):
        row = rows[place]
        distance = signed(np.uint8(bins[row] + shift)) - first_right
        gap = min(gap, unsigned(distance))  # A negative distance wraps round, and is no gap.
        # The row is written to both ends, and stays at the one that then moves on.
        out[unsigned(n_left)] = row
        out[unsigned(len(rows) - 1 - place + n_left)] = row
        n_left += distance < 0
    return n_left, last_left_bin + 1 + signed(gap)


@step
def split_node(
    columns: BinnedColumns, column: int, cut: int, work: Workspace, search: SplitSearch, node: Node
) -> tuple[Node, Node]:
    """Partition a node's rows into the other buffer. Return the smaller child, then the larger.

    If no drawn row lacks the value, an eval row that does goes to the larger child.
    """
    buffer = 1 - node.buffer
    bin_below, missing_side = place_of_cut(cut)

    rows = work.drawn_rows[node.buffer, node.drawn_start : node.drawn_end]
    out = work.drawn_rows[buffer, node.drawn_start : node.drawn_end]
    bins = column_bins(columns, column, search, rows)
    missing_left = missing_side == MISSING_LEFT
    n_left, bin_above = partition(bins, bin_below, missing_left, rows, out)
    drawn_middle = node.drawn_start + n_left
    is_left_larger = drawn_middle - node.drawn_start > node.drawn_end - drawn_middle

    rows = work.eval_rows[node.buffer, node.eval_start : node.eval_end]
    out = work.eval_rows[buffer, node.eval_start : node.eval_end]
    bins = column_bins(columns, column, search, rows)
    if missing_side == MISSING_UNSEEN:
        missing_left = is_left_larger
    # Eval rows may fall in the gap, so cut midway. Below the missing bin, every value goes left.
    last_left_bin = MISSING - 1 if bin_above == MISSING else (bin_below + bin_above) >> 1
    eval_middle = node.eval_start + partition(bins, last_left_bin, missing_left, rows, out)[0]

    left = Node(buffer, node.drawn_start, drawn_middle, node.eval_start, eval_middle)
    right = Node(buffer, drawn_middle, node.drawn_end, eval_middle, node.eval_end)
    return (right, left) if is_left_larger else (left, right)


@step
def has_eval_rows(node: Node) -> bool:
    return node.eval_start < node.eval_end


@step
def sum_class_weights(
    target: EncodedTarget, work: Workspace, rows: Rows, n_outputs: int, entry: int
) -> None:
    """Sum some of the node's rows by class, into this entry of the stack."""
    sums = work.stack_class_weight[entry]
    for output in range(n_outputs):
        sums[output] = 0
    for row in rows:
        sums[work.output_of_class[target.label[row]]] += work.row_weight[row]


@step
def sum_two_classes(row_increment: Integers, rows: Rows, sums: Integers) -> None:
    """Do as `sum_class_weights` does, more quickly, for a child of a node with two classes."""
    total = 0
    for place in range(len(rows)):
        total += row_increment[rows[place]]
    sums[1] = total >> HALF_BITS
    sums[0] = (total & LOW_HALF_MASK) - sums[1]


@step
def write_stack_entry(work: Workspace, entry: int, node: Node, parent: Parent) -> None:
    """Store a node that is to be grown later. The outputs and the mean are still its parent's."""
    for field in range(len(node)):
        work.stack[entry, field] = node[field]
    for field in range(len(parent)):
        work.stack[entry, len(node) + field] = parent[field]
    for output in range(parent.n_outputs):
        work.stack_outputs[entry, output] = work.node_outputs[output]
        work.stack_parent_mean[entry, output] = work.node_mean[output]


@step
def read_stack_entry(work: Workspace, entry: int) -> tuple[Node, Parent]:
    fields = work.stack[entry]
    node = Node(fields[0], fields[1], fields[2], fields[3], fields[4])
    return node, Parent(fields[5], fields[6], fields[7], fields[8])


@step
def push_root(target: EncodedTarget, work: Workspace, root: Node) -> int:
    """Start a tree's stack, and return its height."""
    n_outputs = len(work.node_mean)
    for output in range(n_outputs):
        work.node_outputs[output] = output
        work.output_of_class[output] = output
    entry = signed(0)  # Not a literal, for which numba would compile the steps once more.
    if target.n_classes:
        sum_class_weights(target, work, work.drawn_rows[0, : root.drawn_end], n_outputs, entry)
    no_parent = Parent(n_constant=0, position=NO_POSITION, weight=0, n_outputs=n_outputs)
    write_stack_entry(work, entry, root, no_parent)
    return 1 if has_eval_rows(root) else 0


@step
def push_children(
    target: EncodedTarget,
    work: Workspace,
    row_increment: Integers,
    n_waiting: int,
    smaller: Node,
    larger: Node,
    parent: Parent,
) -> int:
    """Stack the children that have eval rows, the smaller on top. Return the stack's new height.

    Only the smaller child's class weights are summed. The larger has what that leaves.
    """
    larger_entry = n_waiting
    smaller_entry = n_waiting + has_eval_rows(larger)
    if target.n_classes:
        rows = work.drawn_rows[smaller.buffer, smaller.drawn_start : smaller.drawn_end]
        if parent.n_outputs == 2:
            sum_two_classes(row_increment, rows, work.stack_class_weight[smaller_entry])
        else:
            sum_class_weights(target, work, rows, parent.n_outputs, smaller_entry)
    if has_eval_rows(larger):
        write_stack_entry(work, larger_entry, larger, parent)
        if target.n_classes:
            for output in range(parent.n_outputs):
                work.stack_class_weight[larger_entry, output] = (
                    work.node_class_weight[output] - work.stack_class_weight[smaller_entry, output]
                )
    write_stack_entry(work, smaller_entry, smaller, parent)
    return smaller_entry + has_eval_rows(smaller)
