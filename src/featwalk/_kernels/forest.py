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
    MANY_LEVELS,
    MISSING,
    SPARSE,
    Columns,
    Plan,
    Tally,
    Target,
    Workspace,
)

Rows = NDArray[np.uint32]
Bins = NDArray[np.uint8]
Cut = tuple[float, int, int]  # Gain, the last bin that goes left, the side that missing takes.

# An unsigned index spares numba's check for a negative one.
unsigned: Any = np.uint64
signed: Any = np.int64
FIXED_POINT = 2.0**30  # Two sums of this size fit one 64-bit word.
LOW_HALF = 2**32 - 1
NO_GAIN = -1.0
RIGHT, LEFT, UNSEEN = range(3)
PRIOR_ROWS = 2.0


@step
def random_below(work: Workspace, bound: int) -> int:
    """SplitMix64, scaled to the bound by a multiplication."""
    work.random[0] += unsigned(0x9E3779B97F4A7C15)
    bits = work.random[0]
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return int(signed(((bits >> unsigned(32)) * unsigned(bound)) >> unsigned(32)))


@step
def bootstrap(target: Target, plan: Plan, work: Workspace) -> tuple[int, int, float]:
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
        work.bag[unsigned(n_bag)] = work.riders[unsigned(n_riders)] = row
        n_bag += drawn
        n_riders += plan.out_of_bag & (not drawn)
    for i, row in enumerate(plan.test):
        work.draws[row] = 0 if i < plan.n_witnesses else -1
        work.riders[n_riders] = row
        n_riders += 1
    return n_bag, n_riders, drawn_weight * scale / len(plan.train)


@step
def tone(target: Target, work: Workspace, row: int) -> float:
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
    columns: Columns, target: Target, plan: Plan, work: Workspace, n_bag: int, n_riders: int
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
    shuffled, prior = work.spill[:n_bag], 0.0
    for i in range(n_bag):
        place = random_below(work, i + 1)
        shuffled[i] = shuffled[place]
        shuffled[place] = work.bag[i]
        prior += tone(target, work, work.bag[i]) / n_bag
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
            for row in work.riders[:n_riders]:
                bins[row] = (MISSING - 1) * sums[levels[row], 1] / sums[levels[row], 0]
        else:
            rank_levels(levels, sums, prior, bins)


@step
def summarise_classes(target: Target, work: Workspace, rows: Rows) -> tuple[int, int, float]:
    """Set the node's mean and payloads. Return its weight, lanes (0 if pure) and greatest gain.

    Each class present gets a lane of the histogram. Two classes share one: the low half of the
    word sums the weight and the high half the second class's weight.
    """
    for label in range(target.n_classes):
        work.class_weight[label] = 0
    weight = 0
    for row in rows:
        work.class_weight[target.label[row]] += work.weight[row]
        weight += work.weight[row]
    n_present, share = 0, 1.0 / weight
    for label in range(target.n_classes):
        work.mean[label] = work.class_weight[label] * share
        work.class_lane[label] = n_present
        work.total[unsigned(n_present)] = work.class_weight[label]
        n_present += work.class_weight[label] > 0
    if n_present == 1:
        return weight, 0, 0.0
    if n_present > 2:
        for i, row in enumerate(rows):
            work.lane[i], work.payload[i] = work.class_lane[target.label[row]], work.weight[row]
        return weight, n_present, np.inf
    for i, row in enumerate(rows):
        second = signed(work.class_lane[target.label[row]])
        work.payload[i] = work.weight[row] * (1 + (second << 32))
    perfect_gain = float(work.total[0]) * float(work.total[1])
    work.total[0] = weight + (work.total[1] << 32)
    return weight, 1, perfect_gain * (1 - 1e-12)


@step
def summarise_values(target: Target, work: Workspace, rows: Rows) -> tuple[int, int, float]:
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
def fill_dense(bins: Bins, work: Workspace, rows: Rows, lanes: int) -> None:
    if lanes == 1:
        for i in range(len(rows)):
            bin_ = bins[rows[i]]
            work.histogram[bin_] += work.payload[i]
            mark(work, bin_)
    else:
        for i in range(len(rows)):
            bin_ = bins[rows[i]]
            work.histogram[bin_ * unsigned(lanes) + work.lane[i]] += work.payload[i]
            mark(work, bin_)


@step
def look_up_sparse(columns: Columns, slot: int, work: Workspace, rows: Rows) -> None:
    """Write a sparse column's bins at these rows into ``work.line``."""
    start, end = columns.sparse_start[slot], columns.sparse_start[slot + 1]
    stored, bins = columns.sparse_rows[start:end], columns.sparse_bins[start:end]
    for row in rows:
        work.line[row] = columns.zero_bin[slot]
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


@step
def fill_sparse(columns: Columns, slot: int, work: Workspace, n_rows: int, lanes: int) -> None:
    """Visit the stored cells only; the zero bin takes what they leave of the node."""
    zero = signed(columns.zero_bin[slot])
    for lane in range(lanes):
        work.histogram[zero * lanes + lane] = work.total[lane]
    n_stored = 0
    for entry in range(columns.sparse_start[slot], columns.sparse_start[slot + 1]):
        place = work.position[columns.sparse_rows[unsigned(entry)]]
        if place:
            bin_ = signed(columns.sparse_bins[entry])
            lane = signed(work.lane[place - 1]) if lanes > 1 else 0
            work.histogram[bin_ * lanes + lane] += work.payload[place - 1]
            work.histogram[zero * lanes + lane] -= work.payload[place - 1]
            mark(work, bin_)
            n_stored += 1
    if n_stored < n_rows:
        mark(work, zero)


@view
def bins_at(columns: Columns, column: int, work: Workspace, rows: Rows) -> Bins:
    """The column's bins by row number, valid at least at these rows."""
    slot = columns.slot[column]
    if columns.kind[column] == SPARSE:
        look_up_sparse(columns, slot, work, rows)
        return work.line
    bins: Bins = columns.dense[slot] if columns.kind[column] == DENSE else work.recoded[slot]
    return bins


@step
def fill_histogram(columns: Columns, column: int, work: Workspace, rows: Rows, lanes: int) -> None:
    slot = columns.slot[column]
    if columns.kind[column] == SPARSE:
        n_stored = columns.sparse_start[slot + 1] - columns.sparse_start[slot]
        if n_stored <= 16 * len(rows):
            fill_sparse(columns, slot, work, len(rows), lanes)
            return
    fill_dense(bins_at(columns, column, work, rows), work, rows, lanes)


@step
def midway(below: int, above: int) -> int:
    return MISSING - 1 if above == MISSING else (below + above) >> 1


@step
def packed_gain(left: int, total: int) -> float:
    """The squared error that a cut removes, times the node's weight."""
    weight, left_weight = float(total & LOW_HALF), float(left & LOW_HALF)
    gap = float(left >> 32) * weight - float(total >> 32) * left_weight
    return gap * gap / (left_weight * (weight - left_weight))


@step
def best_packed_cut(work: Workspace) -> Cut:
    """Scan the occupied bins of a one-lane histogram, clearing them on the way."""
    total, missing = work.total[0], work.histogram[MISSING]
    best, below, above, side = NO_GAIN, 0, 0, RIGHT
    left = previous = 0
    for word in range(4):
        bits, work.occupied[word] = work.occupied[word], 0
        while bits:
            bin_ = 64 * word + signed(trailing_zeros(bits))
            bits &= bits - unsigned(1)
            if left:
                gain = packed_gain(left, total)
                if gain > best:
                    best, below, above, side = gain, previous, bin_, RIGHT
                if missing and bin_ != MISSING:
                    gain = packed_gain(left + missing, total)
                    if gain > best:
                        best, below, above, side = gain, previous, bin_, LEFT
            left += work.histogram[unsigned(bin_)]
            work.histogram[unsigned(bin_)] = 0
            previous = bin_
    return best, midway(below, above), side if missing else UNSEEN


@step
def gini_gain(work: Workspace, lanes: int, weight: int, with_missing: bool) -> float:
    """The Gini impurity that a cut removes, plus a constant of the node."""
    left_weight = left_squares = right_squares = 0
    for lane in range(lanes):
        left = work.left[lane]
        if with_missing:
            left += work.histogram[unsigned(MISSING * lanes + lane)]
        left_weight += left
        left_squares += left * left
        right_squares += (work.total[lane] - left) * (work.total[lane] - left)
    return left_squares / left_weight + right_squares / (weight - left_weight)


@step
def best_gini_cut(work: Workspace, lanes: int, weight: int) -> Cut:
    """As ``best_packed_cut``, for three classes or more."""
    missing = work.occupied[3] >> unsigned(63)
    best, below, above, side, previous = NO_GAIN, 0, 0, RIGHT, -1
    for lane in range(lanes):
        work.left[lane] = 0
    for word in range(4):
        bits, work.occupied[word] = work.occupied[word], 0
        while bits:
            bin_ = 64 * word + signed(trailing_zeros(bits))
            bits &= bits - unsigned(1)
            if previous >= 0:
                gain = gini_gain(work, lanes, weight, False)
                if gain > best:
                    best, below, above, side = gain, previous, bin_, RIGHT
                if missing and bin_ != MISSING:
                    gain = gini_gain(work, lanes, weight, True)
                    if gain > best:
                        best, below, above, side = gain, previous, bin_, LEFT
            for lane in range(lanes):
                work.left[lane] += work.histogram[unsigned(bin_ * lanes + lane)]
                work.histogram[unsigned(bin_ * lanes + lane)] = 0
            previous = bin_
    return best, midway(below, above), side if missing else UNSEEN


@step
def best_split(
    columns: Columns,
    plan: Plan,
    work: Workspace,
    rows: Rows,
    summary: tuple[int, int, float],
    n_constant: int,
) -> tuple[int, Cut, int]:
    """Return the best drawn column's place in the subset, its cut, and the count of constants.

    As in scikit-learn, a constant column uses up a draw, and drawing goes on until one varies.
    """
    weight, lanes, perfect_gain = summary
    any_sparse = len(columns.zero_bin) > 0
    if any_sparse:
        for i, row in enumerate(rows):
            work.position[row] = i + 1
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
        fill_histogram(columns, plan.subset[place], work, rows, lanes)
        cut = best_packed_cut(work) if lanes == 1 else best_gini_cut(work, lanes, weight)
        if cut[0] == NO_GAIN:
            shelf = n_constant
            n_constant += 1
        else:
            shelf = end = end - 1
        work.order[unsigned(pick)], work.order[unsigned(shelf)] = work.order[unsigned(shelf)], place
        if cut[0] > best[0]:
            chosen, best = signed(place), cut
    if any_sparse:
        for row in rows:
            work.position[row] = 0
    return chosen, best, n_constant


@step
def partition(bins: Bins, last_left: int, missing_left: bool, work: Workspace, rows: Rows) -> int:
    """Move the rows that go left to the front, in order and without a branch. Count them."""
    n_left = n_right = 0
    for row in rows:
        # Adding one wraps the missing bin round to the front.
        goes_left = (bins[row] + missing_left) & 255 <= last_left + missing_left
        rows[unsigned(n_left)] = work.spill[unsigned(n_right)] = row
        n_left += goes_left
        n_right += not goes_left
    for i in range(n_right):
        rows[unsigned(n_left + i)] = work.spill[i]
    return n_left


@step
def divide(
    columns: Columns, column: int, cut: Cut, work: Workspace, rows: Rows, riders: Rows
) -> tuple[int, int]:
    """Partition a node. If none of its rows lacks the value, a rider that does joins the most."""
    _, last_left, side = cut
    n_left = partition(bins_at(columns, column, work, rows), last_left, side == LEFT, work, rows)
    missing_left = side == LEFT or (side == UNSEEN and 2 * n_left > len(rows))
    bins = bins_at(columns, column, work, riders)
    return n_left, partition(bins, last_left, missing_left, work, riders)


@step
def vote(tally: Tally, size: int, mean: NDArray[np.float64], riders: Rows) -> None:
    votes, norm = tally.votes[size], 0.0
    for share in mean:
        norm += share * share
    for row in riders:
        for output in range(len(mean)):
            votes[row, output] += mean[output]
        votes[row, len(mean)] += norm


@step
def witnessed_gain(
    target: Target, work: Workspace, parent: NDArray[np.float64], riders: Rows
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
def push(work: Workspace, top: int, node: tuple[int, int, int, int, int, int, int]) -> int:
    """Stack a node, unless it has no riders."""
    if node[2] == node[3]:
        return top
    for field in range(7):
        work.stack[top, field] = node[field]
    for output in range(len(work.mean)):
        work.parent_mean[top, output] = work.mean[output]
    return top + 1


@step
def grow_tree(columns: Columns, target: Target, plan: Plan, tally: Tally, work: Workspace) -> None:
    n_bag, n_riders, row_weight = bootstrap(target, plan, work)
    if len(columns.n_levels):
        recode_categories(columns, target, plan, work, n_bag, n_riders)
    for row in work.riders[:n_riders]:
        tally.n_votes[row] += 1
    for place in range(len(plan.subset)):
        work.order[place] = place
    top = push(work, 0, (0, n_bag, 0, n_riders, 0, -1, 0))
    while top:
        top -= 1
        node, parent = work.stack[top], work.parent_mean[top]
        start, end, first, last = node[0], node[1], node[2], node[3]
        n_constant, parent_place, parent_weight = node[4], node[5], node[6]
        rows, riders = work.bag[start:end], work.riders[first:last]
        if target.n_classes:
            summary = summarise_classes(target, work, rows)
        else:
            summary = summarise_values(target, work, rows)
        weight, lanes, _ = summary
        if len(tally.importance) and parent_place >= 0:
            tally.importance[parent_place] += witnessed_gain(target, work, parent, riders)
        place, cut = -1, (NO_GAIN, 0, RIGHT)
        if lanes:
            place, cut, n_constant = best_split(columns, plan, work, rows, summary, n_constant)
        # For each leaf size, the last node on a rider's way that is at least so large votes.
        for size, leaf_size in enumerate(plan.leaf_sizes):
            if weight < leaf_size * row_weight <= parent_weight:
                vote(tally, size, parent, riders)
            elif place < 0 and (weight >= leaf_size * row_weight):
                vote(tally, size, work.mean, riders)
        if place < 0:
            continue
        n_left, n_riders_left = divide(columns, plan.subset[place], cut, work, rows, riders)
        middle, border = start + n_left, first + n_riders_left
        smaller = (start, middle, first, border, n_constant, place, weight)
        larger = (middle, end, border, last, n_constant, place, weight)
        if middle - start > end - middle:
            smaller, larger = larger, smaller
        top = push(work, push(work, top, larger), smaller)


@kernel
def grow_trees(
    columns: Columns,
    target: Target,
    plan: Plan,
    tally: Tally,
    work: Workspace,
    first: int,
    last: int,
) -> None:
    """Add trees ``first`` to ``last - 1`` to the tally. Each has its own random stream."""
    for tree in range(first, last):
        work.random[0] = plan.seed + unsigned(tree) * unsigned(0xD1342543DE82EF95)
        grow_tree(columns, target, plan, tally, work)
