"""The parts of the agents in Liu et al. 2021. Equations, algorithms and sections are the paper's.

Start at `traverse`, the training loop of the single agent. It has the `agent` play an `episode`
on a `walk`, turns the losses along its `path` into `rewards`, and lets the `learner` fit the Q
`network` to them. `off_policy` holds the equations, one to a function. `multi_agent` is the paper's
rival, MARFS.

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
