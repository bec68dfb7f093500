"""Every tuned number of the guided search. They were set on the tuning tables of
``benchmarks/contest``.

A *loss* is a share of the null model's. A *lead* is one subset's saving in penalised loss over
another's, in paired standard errors. *Effort* is a share of a model's usual work.
"""

# Elimination

# (more columns than this, share kept in each round). Cheap rounds can take small steps.
FOREST_SHARES_KEPT = ((2000, 0.5), (100, 0.7), (16, 0.8), (0, 0.87))
OWN_SHARES_KEPT = ((1000, 0.4), (100, 0.55), (0, 0.7))
# Elimination stops once the penalised loss is above the best by the lesser of these: a loss, and a
# share of the best loss plus two standard errors. Smaller subsets would only be worse.
HOPELESS_LOSS = 0.1
HOPELESS_SHARE = 0.12
OWN_EFFORT = 0.3  # Of a built-in booster or linear model. With less, it ranks clearly worse.
MIN_FOREST_EFFORT = 0.12
# With this many rows or fewer, the forest ranks at full effort: its trees are noisy but cheap.
# A regression's trees each try more columns, so it needs fewer of them.
FULL_EFFORT_ROWS_FOR_CLASSES = 600
FULL_EFFORT_ROWS_FOR_NUMBERS = 300
# Among more columns than this, a forest's trees seldom try any one. So the n-th most correlated
# column is kept within the first 60 + 2n.
WIDE_COLUMNS = 200
PROTECTED_FIRST_RANK = 60
PROTECTED_RANK_STEP = 2

# Very tall tables

# With so many rows, and so many in each fold's test, every ranking and every loss is precise. So
# fewer folds eliminate, in larger steps.
VERY_TALL_ROWS = 40_000
VERY_TALL_FOLD_ROWS = 8000
N_VERY_TALL_PATHS = 3

# Size

SMOOTHING_WIDTH = 0.3  # In ln(size).
SMOOTHING_HEIGHT = 4.0  # In units of the curve's noise. A higher step is a cliff, and stays sharp.
MIN_CURVE_NOISE = 1e-4  # A loss.
MAX_CURVE_NOISE = 0.03
SHORT_CURVE_NOISE = 1e-3  # Assumed where there are too few sizes to measure it.
ERROR_WINDOW = 1.5  # In ln(size): the sizes around the best that give the curve's standard error.
SIZE_DOUBT = 1.0  # In standard errors. A size this much worse than the best has 1/e the weight.
# By the objective's own model, e times as many columns must gain this many standard errors. It
# chooses fewer columns where the curve is flat, at little loss.
OWN_ERRORS_PER_LOG_SIZE = 0.5
UNANIMITY_WINDOW = 0.25  # In ln(size): how far to move to a size at which all folds agree.
MIN_SIGNAL_AGREEMENT = 2.3  # A z-score. Pure noise passes it at some size in under a tenth of runs.
MIN_SIGNAL_LEAD = 2.0  # Over the null model.
N_SCANNED_SIZES = 12  # By an objective that must choose the size itself.
MIN_SCANNED_SIZES = 4  # With fewer, the advisor's curve decides.

# Start

SECOND_FOREST_EFFORT = 2.0  # Times its usual effort, since it eliminates once and not in each fold.
MIN_LEAD_OVER_INCLUDED = 1.0  # Of the best size over the included columns alone.
MIN_LEAD_TO_SWITCH = 0.5  # Of another advisor's subset over the first one's.
# With fewer rows than this for each column of the subset, the table is *short*: the best of a few
# subsets is mostly the luckiest. Then the advisors' consensus stands unless it is far behind.
SHORT_ROWS_PER_COLUMN = 10
MIN_LEAD_WHEN_SHORT = 3.0

# Learning

EPISODES_PER_BATCH = 24
N_FULL_EPISODES = 8  # Of a batch. They are never abandoned, and set the cutoff for the rest.
CUTOFF_DEVIATIONS = 3.0  # Below the full episodes' median early score.
BATCHES_PER_ROUND = 4
FIRST_ROUND_BATCHES = 2  # Where the start was ranked by the objective's own model.
EPISODE_EFFORT = 0.16  # Also of the sizes that are scored only for ``front_``.
TALL_EPISODE_EFFORT = 0.1  # Many rows make up for few trees.
TALL_ROWS = 8000
MIN_LEAD_TO_GO_ON = 1.5  # Of the greedy policy over the start.
MIN_LEAD_FOR_PATIENCE = 4.0  # After such a round, one without progress is forgiven.
MIN_PROGRESS = 1.03  # A round must save this many times as much as the best before it.
N_FINALISTS = 3
# The best of many subsets leads a fair rival by one to two standard errors on the rows that chose
# it, and by nothing on new ones.
CONVINCING_LEAD = 2.0

# The agent

ADVICE_SLOPE = 2.5  # The fall in a column's first logit for each unit of ln(rank).
MAX_ADVICE_LOGIT = 2.0  # So that even the best column is sometimes left out.
MAX_LOGIT = 4.5  # While exploring. A column whose first logit is below minus this takes no part.
LOGITS_PER_ERROR = 2.0  # The logistic curve then follows the normal one.
MIN_PRIOR_VARIANCE = 0.1  # Of an unimportant column's gain, against 1 for an average one's.
RETURN_FLOOR_DEVIATIONS = 3.0  # Below the median. A few disasters would drown the small gains.
N_BATCHES_KEPT = 16
BATCH_DECAY = 0.9  # Of a batch's weight with each later one: gains drift as the policy moves.

# Refining

MAX_SWAPPED_SIZE = 30  # A round of swaps takes about three cheap scores for each column.
N_SWAP_CANDIDATES = 15  # The columns outside the subset that the advisors rank highest.
N_SWAPPED_TOGETHER = 2
MAX_SWAP_ROUNDS = 4
MAX_FAILED_SWAP_ROUNDS = 2
MIN_LEAD_AFTER_SWAPS = -1.0  # The cheap scores have favoured them, so the objective only vetoes.
MAX_PRUNED_SIZE = 12  # In a larger subset one spare column does not matter, and cannot be seen.
IDLE_SHARE = 0.02  # A column with at most this share of the subset's importance is *idle*.
# Of a subset over its columns that stand out from the noise. These rows chose the others, and so
# flatter them.
MIN_LEAD_OF_FAINT_COLUMNS = 1.5
# A list that all folds chose is tried only if it has so many columns, and this share of the subset.
# On a weak signal they agree on the strongest one or two, though others help.
MIN_UNANIMOUS_SIZE = 3
MIN_UNANIMOUS_SHARE = 0.4
SCREENING_EFFORT = 0.32  # Of the cheap scores that pick one subset to be scored in full.
PRECISE_ERROR = 0.006  # A loss. With a larger paired error, a drop's harm could hide in the noise.
