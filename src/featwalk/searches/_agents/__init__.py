"""The parts of the agents in Liu et al. 2021. Equations, algorithms and sections are the paper's.

`mcrfs` has the public searches, and `training` their loop. It has the `agent` play an episode on a
`walk`, turns the losses along the way into `rewards`, and lets the `learner` fit the Q `network` to
them. `off_policy` holds the equations, one to a function. `marfs` is the paper's rival.

step
    One decision on one column: select it or deselect it.
episode
    One pass over the columns, which may stop early. The paper calls it a traverse, and the manual
    a walk.
gap
    The action gap, ``Q(s, select) - Q(s, deselect)``. The greedy policy selects where it is
    positive.
repair
    A departure from the printed algorithm, which ``as_printed`` undoes. docs/paper.md gives the
    reason for each.
"""
