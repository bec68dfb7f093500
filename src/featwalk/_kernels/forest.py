"""Grow random trees on binned columns, and keep only their votes.

No tree is stored: the rows to be scored ride down with the drawn rows and the leaves vote for
them, so a node without riders need not be split. Sums are in fixed point, which makes ties exact
and gives a sparse column the splits of its dense twin.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from featwalk._kernels.compiler import kernel, step, view
from featwalk._kernels.layout import (
    DENSE,
    FEW_LEVELS,
    LANE,
    MANY_LEVELS,
    MISSING,
    NO_BIN,
    SPARSE,
    BinnedColumns,
    EncodedTarget,
    ForestPlan,
    VoteSums,
    Workspace,
)

Rows = NDArray[np.uint32]
Bins = NDArray[np.uint8]
Cut = tuple[float, int, int]  # Gain, the last bin that goes left, the side that missing takes.
Summary = tuple[int, int, float]  # A node's weight, lanes (0 if it is pure) and greatest gain.
Node = tuple[int, int, int, int]  # Where its rows start and end, and where its riders do.

# An unsigned index spares numba's check for a negative one.
unsigned: Any = np.uint64
signed: Any = np.int64
FIXED_POINT = 2.0**30  # Two sums of this size fit one 64-bit word.
LOW_HALF = 2**32 - 1
NO_GAIN = -1.0
RIGHT, LEFT, UNSEEN = range(3)
PRIOR_ROWS = 2.0
MARKED_ROWS = 40  # For each lane. With more, it is quicker to look over the whole histogram.


@step
def random_below(work: Workspace, bound: int) -> int:
    """SplitMix64, scaled to the bound by a multiplication."""
    work.random[0] += unsigned(0x9E3779B97F4A7C15)
    bits = work.random[0]
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return int(signed(((bits >> unsigned(32)) * unsigned(bound)) >> unsigned(32)))


@step
def bootstrap(target: EncodedTarget, plan: ForestPlan, work: Workspace) -> tuple[int, int, float]:
    """Fill the bag and the riders. Return their lengths and the weight of one average draw."""
    for row in plan.train:
        work.draws[row] = 0
    drawn_weight = 0.0
    for _ in range(len(plan.train)):
        row = plan.train[unsigned(random_below(work, len(plan.train)))]
        work.draws[row] += 1
        drawn_weight += target.weight[row]
    scale = np.floor(FIXED_POINT / drawn_weight)
    n_bag = n_riders = 0
    for row in plan.train:
        drawn = work.draws[row] > 0
        work.weight[row] = max(1, int(work.draws[row] * target.weight[row] * scale))
        work.bag[0, unsigned(n_bag)] = work.riders[0, unsigned(n_riders)] = row
        n_bag += drawn
        n_riders += plan.out_of_bag & (not drawn)
    for i, row in enumerate(plan.test):
        work.draws[row] = 0 if i < plan.n_importance_rows else -1
        work.riders[0, n_riders] = row
        n_riders += 1
    return n_bag, n_riders, drawn_weight * scale / len(plan.train)


@step
def tone(target: EncodedTarget, work: Workspace, row: int) -> float:
    """The target as one number from 0 to 1, by which categories are put in order."""
    return float(work.class_tone[target.label[row]] if target.n_classes else target.rank[row])


@step
def rank_levels(levels: Rows, sums: NDArray[np.float64], prior: float, bins: Bins) -> None:
    """Give each of a few levels a bin of its own, in the order of their mean tones."""
    for level in range(len(sums)):
        sums[level, 1] = sums[level, 1] / sums[level, 0] if sums[level, 0] else prior
    for level in range(len(sums)):
        sums[level, 0] = 0
        for other in range(len(sums)):
            sums[level, 0] += (sums[other, 1], other) < (sums[level, 1], level)
    for row in range(len(levels)):
        bins[row] = sums[levels[row], 0]


@step
def recode_categories(
    columns: BinnedColumns,
    target: EncodedTarget,
    plan: ForestPlan,
    work: Workspace,
    n_bag: int,
    n_riders: int,
) -> None:
    """Turn categories into ordered bins for one tree, from its drawn rows alone.

    With many levels, a row's own target would decide its bin and the column would win every
    split. So there a drawn row sees only the rows before it in a random order (the ordered
    target statistics of Prokhorenkova et al. 2018).
    """
    for label in range(target.n_classes):
        place = random_below(work, label + 1)
        work.class_tone[label] = work.class_tone[place]
        work.class_tone[place] = label / (target.n_classes - 1)
    shuffled, prior = work.bag[1, :n_bag], 0.0
    for i in range(n_bag):
        place = random_below(work, i + 1)
        shuffled[i] = shuffled[place]
        shuffled[place] = work.bag[0, i]
        prior += tone(target, work, work.bag[0, i]) / n_bag
    for column in plan.subset:
        if columns.kind[column] < FEW_LEVELS:
            continue
        slot, many = columns.slot[column], columns.kind[column] == MANY_LEVELS
        levels, bins = columns.levels[slot], work.recoded[slot]
        sums = work.level_sums[: columns.n_levels[slot]]
        for level in range(len(sums)):
            sums[level, 0], sums[level, 1] = PRIOR_ROWS, PRIOR_ROWS * prior
        for row in shuffled:
            if many:
                bins[row] = (MISSING - 1) * sums[levels[row], 1] / sums[levels[row], 0]
            sums[levels[row], 0] += target.weight[row]
            sums[levels[row], 1] += target.weight[row] * tone(target, work, row)
        if many:
            for row in work.riders[0, :n_riders]:
                bins[row] = (MISSING - 1) * sums[levels[row], 1] / sums[levels[row], 0]
        else:
            rank_levels(levels, sums, prior, bins)


@step
def weigh_classes(
    target: EncodedTarget, work: Workspace, rows: Rows, sums: NDArray[np.int64]
) -> None:
    for label in range(target.n_classes):
        sums[label] = 0
    for row in rows:
        sums[target.label[row]] += work.weight[row]


@step
def summarise_classes(target: EncodedTarget, work: Workspace, top: int, rows: Rows) -> Summary:
    """Set the node's mean and payloads.

    Each class present gets a lane of the histogram. Two classes share one: the low half of the
    word sums the weight and the high half the second class's weight.
    """
    weight = n_present = 0
    for label in range(target.n_classes):
        class_weight = work.class_weight[label] = work.stacked_weight[top, label]
        work.class_lane[label], work.total[unsigned(n_present)] = n_present, class_weight
        n_present += class_weight > 0
        weight += class_weight
    share = 1.0 / weight
    for label in range(target.n_classes):
        work.mean[label] = work.class_weight[label] * share
    if n_present == 1:
        return weight, 0, 0.0
    if n_present > 2:
        for i in range(len(rows)):
            work.lane[i] = work.class_lane[target.label[rows[i]]] * LANE
            work.payload[i] = work.weight[rows[i]]
        return weight, n_present, np.inf
    for i in range(len(rows)):
        second = signed(work.class_lane[target.label[rows[i]]])
        work.payload[i] = work.weight[rows[i]] * (1 + (second << 32))
    perfect_gain = float(work.total[0]) * float(work.total[1])
    work.total[0] = weight + (work.total[1] << 32)
    return weight, 1, perfect_gain * (1 - 1e-12)


@step
def summarise_values(target: EncodedTarget, work: Workspace, rows: Rows) -> Summary:
    """As ``summarise_classes``; the high half of the word sums weighted deviations."""
    weight, weighted_sum, low, high = 0, 0.0, np.inf, -np.inf
    for row in rows:
        weight += work.weight[row]
        weighted_sum += work.weight[row] * target.value[row]
        low, high = min(low, target.value[row]), max(high, target.value[row])
    mean = work.mean[0] = weighted_sum / weight
    if high - low < 1e-12:
        return weight, 0, 0.0
    scale, total = FIXED_POINT / (weight * (high - low)), 0
    for i, row in enumerate(rows):
        deviation = int(work.weight[row] * (target.value[row] - mean) * scale)
        work.payload[i] = work.weight[row] + (deviation << 32)
        total += work.payload[i]
    work.total[0] = total
    # Any split of two rows is perfect.
    return weight, 1, 0.0 if len(rows) == 2 else np.inf


@step
def mark(work: Workspace, bin_: int) -> None:
    work.occupied[unsigned(bin_) >> unsigned(6)] |= unsigned(1) << (unsigned(bin_) & unsigned(63))


@step
def survey(work: Workspace, lanes: int) -> None:
    """Mark the bins that hold anything. The compiler makes vector instructions of this."""
    for lane in range(lanes):
        for word in range(4):
            bits, first = unsigned(0), unsigned(lane * LANE + 64 * word)
            for bit in range(64):
                bits |= unsigned(work.histogram[first + unsigned(bit)] != 0) << unsigned(bit)
            work.occupied[word] |= bits


@step
def fill_from_rows(bins: Bins, work: Workspace, rows: Rows, lanes: int) -> None:
    if len(rows) <= MARKED_ROWS * lanes:
        for i in range(len(rows)):
            bin_ = bins[rows[i]]
            work.histogram[(work.lane[i] if lanes > 1 else unsigned(0)) + bin_] += work.payload[i]
            mark(work, bin_)
        return
    for i in range(len(rows)):
        lane = work.lane[i] if lanes > 1 else unsigned(0)
        work.histogram[lane + bins[rows[i]]] += work.payload[i]
    survey(work, lanes)


@step
def fill_from_hits(common: int, work: Workspace, n_hits: int, n_rows: int, lanes: int) -> None:
    """The common bin takes what the hits leave of the node."""
    for lane in range(lanes):
        work.histogram[unsigned(lane * LANE + common)] = work.total[lane]
    taken = 0
    for hit in work.hits[:n_hits]:
        place, bin_ = unsigned(hit >> 8), unsigned(hit & 255)
        if lanes == 1:
            work.histogram[bin_] += work.payload[place]
            taken += work.payload[place]
        else:
            work.histogram[work.lane[place] + bin_] += work.payload[place]
            work.histogram[work.lane[place] + unsigned(common)] -= work.payload[place]
        mark(work, bin_)
    work.histogram[unsigned(common)] -= taken
    if n_hits < n_rows:
        mark(work, common)


@step
def hits_among_rows(bins: Bins, common: int, work: Workspace, rows: Rows) -> int:
    """Without a branch, and without adding to one bin again and again, which stalls."""
    n_hits = 0
    for i in range(len(rows)):
        bin_ = signed(bins[rows[i]])
        work.hits[unsigned(n_hits)] = (i << 8) + bin_
        n_hits += bin_ != common
    return n_hits


@step
def hits_in_list(columns: BinnedColumns, column: int, work: Workspace, rows: Rows) -> int:
    if work.first_position[0] < 0:
        first = work.first_position[0] = work.first_position[1]
        work.first_position[1] += len(rows)
        for i in range(len(rows)):
            work.position[rows[i]] = first + i
    n_hits, first = 0, work.first_position[0]
    for entry in range(
        unsigned(columns.list_start[column]), unsigned(columns.list_start[column + 1])
    ):
        place = work.position[columns.list_rows[entry]] - first
        work.hits[unsigned(n_hits)] = (place << 8) + columns.list_bins[entry]
        n_hits += place >= 0
    return n_hits


@step
def look_up_sparse(columns: BinnedColumns, column: int, work: Workspace, rows: Rows) -> None:
    """Write a sparse column's bins at these rows into ``work.line``."""
    start, end = columns.list_start[column], columns.list_start[column + 1]
    stored, bins = columns.list_rows[start:end], columns.list_bins[start:end]
    for row in rows:
        work.line[row] = columns.common_bin[column]
    if len(stored) <= 16 * len(rows):
        for entry in range(len(stored)):
            work.line[stored[entry]] = bins[entry]
        return
    for row in rows:
        entry, span = 0, len(stored)
        while span > 1:
            half = span >> 1
            entry += half * (stored[unsigned(entry + half)] <= row)
            span -= half
        if stored[entry] == row:
            work.line[row] = bins[entry]


@view
def bins_at(columns: BinnedColumns, column: int, work: Workspace, rows: Rows) -> Bins:
    """The column's bins by row number, valid at least at these rows."""
    slot = columns.slot[column]
    if columns.kind[column] == SPARSE:
        look_up_sparse(columns, column, work, rows)
        return work.line
    bins: Bins = columns.dense[slot] if columns.kind[column] == DENSE else work.recoded[slot]
    return bins


@step
def fill_histogram(
    columns: BinnedColumns, column: int, work: Workspace, rows: Rows, lanes: int
) -> bool:
    """False, with nothing filled, if the column is seen at once to be constant here."""
    common = signed(columns.common_bin[column])
    n_listed = columns.list_start[column + 1] - columns.list_start[column]
    if 0 < n_listed <= (16 * len(rows) if columns.kind[column] == SPARSE else len(rows) >> 1):
        n_hits = hits_in_list(columns, column, work, rows)
    else:
        bins = bins_at(columns, column, work, rows)
        if common == NO_BIN:
            fill_from_rows(bins, work, rows, lanes)
            return True
        n_hits = hits_among_rows(bins, common, work, rows)
    if n_hits:
        fill_from_hits(common, work, n_hits, len(rows), lanes)
    return n_hits > 0


@step
def midway(below: int, above: int) -> int:
    return MISSING - 1 if above == MISSING else (below + above) >> 1


@step
def packed_gain(left: int, total: int, to_beat: float) -> float:
    """The squared error that a cut removes, times the node's weight, if that is the best yet."""
    weight, left_weight = float(total & LOW_HALF), float(left & LOW_HALF)
    gap = float(left >> 32) * weight - float(total >> 32) * left_weight
    balance = left_weight * (weight - left_weight)
    return gap * gap / balance if gap * gap > to_beat * balance else NO_GAIN


@step
def best_packed_cut(work: Workspace, best: float) -> tuple[Cut, bool]:
    """Scan the occupied bins of a one-lane histogram, clearing them on the way.

    The cut means something only if its gain is above ``best``. Also say whether the column varies.
    """
    total, missing = work.total[0], work.histogram[MISSING]
    below, above, side = 0, 0, RIGHT
    left = previous = n_bins = 0
    for word in range(4):
        bits, work.occupied[word] = work.occupied[word], 0
        while bits:
            bin_ = 64 * word + signed(trailing_zeros(bits))
            bits &= bits - unsigned(1)
            gain = packed_gain(left, total, best)
            if gain > best:
                best, below, above, side = gain, previous, bin_, RIGHT
            if missing and left and bin_ != MISSING:
                gain = packed_gain(left + missing, total, best)
                if gain > best:
                    best, below, above, side = gain, previous, bin_, LEFT
            left += work.histogram[unsigned(bin_)]
            work.histogram[unsigned(bin_)] = 0
            previous = bin_
            n_bins += 1
    return (best, midway(below, above), side if missing else UNSEEN), n_bins > 1


@step
def gini_gain(left_weight: int, left_squares: int, right_squares: int, weight: int) -> float:
    """The Gini impurity that a cut removes, plus a constant of the node."""
    on_left, on_right = float(left_weight), float(weight - left_weight)
    return (left_squares * on_right + right_squares * on_left) / (on_left * on_right)


@step
def gini_gain_with_missing(work: Workspace, lanes: int, weight: int) -> float:
    left_weight = left_squares = right_squares = 0
    for lane in range(lanes):
        left = work.left[lane] + work.histogram[unsigned(lane * LANE + MISSING)]
        left_weight += left
        left_squares += left * left
        right_squares += (work.total[lane] - left) * (work.total[lane] - left)
    return gini_gain(left_weight, left_squares, right_squares, weight)


@step
def best_gini_cut(work: Workspace, lanes: int, weight: int, best: float) -> tuple[Cut, bool]:
    """As ``best_packed_cut``, for three classes or more."""
    missing = work.occupied[3] >> unsigned(63)
    below, above, side = 0, 0, RIGHT
    left_weight = left_squares = right_squares = previous = n_bins = 0
    for lane in range(lanes):
        work.left[lane] = 0
    for word in range(4):
        bits, work.occupied[word] = work.occupied[word], 0
        while bits:
            bin_ = 64 * word + signed(trailing_zeros(bits))
            bits &= bits - unsigned(1)
            gain = gini_gain(left_weight, left_squares, right_squares, weight)  # NaN at first.
            if gain > best:
                best, below, above, side = gain, previous, bin_, RIGHT
            if missing and n_bins and bin_ != MISSING:
                gain = gini_gain_with_missing(work, lanes, weight)
                if gain > best:
                    best, below, above, side = gain, previous, bin_, LEFT
            left_weight = left_squares = right_squares = 0
            for lane in range(lanes):
                left = work.left[lane] + work.histogram[unsigned(lane * LANE + bin_)]
                work.left[lane], work.histogram[unsigned(lane * LANE + bin_)] = left, 0
                left_weight += left
                left_squares += left * left
                right_squares += (work.total[lane] - left) * (work.total[lane] - left)
            previous = bin_
            n_bins += 1
    return (best, midway(below, above), side if missing else UNSEEN), n_bins > 1


@step
def best_split(
    columns: BinnedColumns,
    plan: ForestPlan,
    work: Workspace,
    rows: Rows,
    summary: Summary,
    n_constant: int,
) -> tuple[int, Cut, int]:
    """Return the best drawn column's place in the subset, its cut, and the count of constants.

    As in scikit-learn, a constant column uses up a draw, and drawing goes on until one varies.
    """
    weight, lanes, perfect_gain = summary
    work.first_position[0] = -1
    n_wanted = int(plan.n_candidates + random_below(work, 256) / 256)
    chosen, best = -1, (NO_GAIN, 0, RIGHT)
    n_drawn, undrawn_constants, end = 0, n_constant, len(plan.subset)
    while n_constant < end and best[0] < perfect_gain:
        if n_drawn >= n_wanted:
            if chosen >= 0:
                break
            undrawn_constants = 0
        n_drawn += 1
        pick = n_constant + random_below(work, undrawn_constants + end - n_constant)
        if pick >= end:
            undrawn_constants -= 1
            continue
        place = work.order[unsigned(pick)]
        cut, varies = best, False
        if fill_histogram(columns, plan.subset[place], work, rows, lanes):
            if lanes == 1:
                cut, varies = best_packed_cut(work, best[0])
            else:
                cut, varies = best_gini_cut(work, lanes, weight, best[0])
        if not varies:
            shelf = n_constant
            n_constant += 1
        else:
            shelf = end = end - 1
        work.order[unsigned(pick)], work.order[unsigned(shelf)] = work.order[unsigned(shelf)], place
        if cut[0] > best[0]:
            chosen, best = signed(place), cut
    return chosen, best, n_constant


@step
def partition(bins: Bins, last_left: int, missing_left: bool, rows: Rows, moved: Rows) -> int:
    """Copy the rows that go left to the front and the others to the back, without a branch."""
    front, back = 0, len(rows) - 1
    for row in rows:
        # Adding one wraps the missing bin round to the front.
        goes_left = (bins[row] + missing_left) & 255 <= last_left + missing_left
        moved[unsigned(front)] = moved[unsigned(back)] = row
        front += goes_left
        back += goes_left - 1
    return front


@step
def divide(
    columns: BinnedColumns, column: int, cut: Cut, work: Workspace, side: int, node: Node
) -> tuple[Node, Node]:
    """Return the smaller child and the larger, whose rows are on the other side.

    If none of the node's rows lacks the value, a rider that does joins the most.
    """
    (start, end, first, last), (_, last_left, missing_side) = node, cut
    rows, riders = work.bag[side, start:end], work.riders[side, first:last]
    bins, moved = bins_at(columns, column, work, rows), work.bag[1 - side, start:end]
    middle = start + partition(bins, last_left, missing_side == LEFT, rows, moved)
    is_left_larger = middle - start > end - middle
    missing_left = missing_side == LEFT or (missing_side == UNSEEN and is_left_larger)
    bins, moved = bins_at(columns, column, work, riders), work.riders[1 - side, first:last]
    border = first + partition(bins, last_left, missing_left, riders, moved)
    left, right = (start, middle, first, border), (middle, end, border, last)
    return (right, left) if is_left_larger else (left, right)


@step
def vote(tally: VoteSums, size: int, mean: NDArray[np.float64], riders: Rows) -> None:
    """One output at a time: most are zero, and many short loops are slow."""
    norm = 0.0
    for output in range(len(mean)):
        share = mean[output]
        norm += share * share
        if share:
            for row in riders:
                tally.votes[row, unsigned(size), unsigned(output)] += np.float32(share)
    for row in riders:
        tally.votes[row, unsigned(size), unsigned(len(mean))] += np.float32(norm)


@step
def witnessed_gain(
    target: EncodedTarget, work: Workspace, parent: NDArray[np.float64], riders: Rows
) -> float:
    """How well the step from parent to child agrees with rows left undrawn (Li et al. 2019).

    Unlike the impurity removed, this averages zero for a useless column however many values
    it has.
    """
    offset = gain = 0.0
    for output in range(len(parent)):
        offset += (work.mean[output] - parent[output]) * parent[output]
    for row in riders:
        if target.n_classes:
            agreement = work.mean[target.label[row]] - parent[target.label[row]]
        else:
            agreement = (work.mean[0] - parent[0]) * target.value[row]
        gain += (work.draws[row] == 0) * target.weight[row] * (agreement - offset)
    return gain


@step
def push(work: Workspace, top: int, node: Node, inherited: tuple[int, int, int, int]) -> None:
    for field in range(4):
        work.stack[top, field], work.stack[top, 4 + field] = node[field], inherited[field]
    for output in range(len(work.mean)):
        work.parent_mean[top, output] = work.mean[output]


@step
def push_children(
    target: EncodedTarget,
    work: Workspace,
    top: int,
    children: tuple[Node, Node],
    inherited: tuple[int, int, int, int],
) -> int:
    """Stack those that have riders, the smaller on top. The larger weighs what that leaves."""
    smaller, larger = children
    above = top + (larger[2] < larger[3])
    if target.n_classes:
        rows = work.bag[inherited[0], smaller[0] : smaller[1]]
        weigh_classes(target, work, rows, work.stacked_weight[above])
    if above > top:
        push(work, top, larger, inherited)
        for label in range(target.n_classes):
            work.stacked_weight[top, label] = (
                work.class_weight[label] - work.stacked_weight[above, label]
            )
    push(work, above, smaller, inherited)
    return above + (smaller[2] < smaller[3])


@step
def grow_tree(
    columns: BinnedColumns,
    target: EncodedTarget,
    plan: ForestPlan,
    tally: VoteSums,
    work: Workspace,
) -> None:
    n_bag, n_riders, row_weight = bootstrap(target, plan, work)
    if len(columns.n_levels):
        recode_categories(columns, target, plan, work, n_bag, n_riders)
    for row in work.riders[0, :n_riders]:
        tally.n_votes[row] += 1
    for place in range(len(plan.subset)):
        work.order[place] = place
    if target.n_classes:
        weigh_classes(target, work, work.bag[0, :n_bag], work.stacked_weight[0])
    push(work, 0, (0, n_bag, 0, n_riders), (0, 0, -1, 0))
    top = signed(n_riders > 0)
    while top:
        top -= 1
        entry, parent = work.stack[top], work.parent_mean[top]
        node = entry[0], entry[1], entry[2], entry[3]
        side, n_constant, parent_place, parent_weight = entry[4], entry[5], entry[6], entry[7]
        rows, riders = work.bag[side, node[0] : node[1]], work.riders[side, node[2] : node[3]]
        if target.n_classes:
            summary = summarise_classes(target, work, top, rows)
        else:
            summary = summarise_values(target, work, rows)
        weight, lanes, _ = summary
        if len(tally.importance) and parent_place >= 0:
            tally.importance[parent_place] += witnessed_gain(target, work, parent, riders)
        place, cut = -1, (NO_GAIN, 0, RIGHT)
        if lanes and weight > plan.leaf_sizes[0] * row_weight:
            place, cut, n_constant = best_split(columns, plan, work, rows, summary, n_constant)
        # For each leaf size, the last node on a rider's way that is at least so large votes.
        for size, leaf_size in enumerate(plan.leaf_sizes):
            if weight < leaf_size * row_weight <= parent_weight:
                vote(tally, size, parent, riders)
            elif place < 0 and (weight >= leaf_size * row_weight):
                vote(tally, size, work.mean, riders)
        if place >= 0:
            children = divide(columns, plan.subset[place], cut, work, side, node)
            top = push_children(target, work, top, children, (1 - side, n_constant, place, weight))


@kernel
def grow_trees(
    columns: BinnedColumns,
    target: EncodedTarget,
    plan: ForestPlan,
    tally: VoteSums,
    work: Workspace,
    first: int,
    last: int,
) -> None:
    """Add trees ``first`` to ``last - 1`` to the tally. Each has its own random stream."""
    for tree in range(first, last):
        work.random[0] = plan.seed + unsigned(tree) * unsigned(0xD1342543DE82EF95)
        grow_tree(columns, target, plan, tally, work)


@kernel
def infinite_forest_losses(
    target: EncodedTarget,
    rows: NDArray[np.intp],
    counts: NDArray[np.float64],
    votes: NDArray[np.float32],
    losses: NDArray[np.float64],
) -> None:
    """An unbiased estimate of an infinite forest's squared loss, by leaf size and row.

    With m votes p_t, their sum s and the target y, it is
    ``|y|^2 - 2 y.s / m + (|s|^2 - sum |p_t|^2) / (m (m - 1))``: pairing each vote only with the
    others leaves out the variance that more trees would average away.
    """
    n_outputs = votes.shape[2] - 1
    for i, row in enumerate(rows):
        y, output = (1.0, target.label[row]) if target.n_classes else (target.value[row], 0)
        m = counts[i]
        for size in range(votes.shape[1]):
            pairs = -np.float64(votes[i, size, n_outputs])
            for each in range(n_outputs):
                pairs += np.float64(votes[i, size, each]) ** 2
            losses[size, i] = y * (y - 2 * votes[i, size, output] / m) + pairs / (m * (m - 1))
