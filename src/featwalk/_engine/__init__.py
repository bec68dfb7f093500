"""Run a search against an objective.

A search only yields trials, and an objective only scores them. All that lies between is here:

- ``engine`` drives the search to its end, and settles the answer.
- ``evaluator`` answers each batch of trials: from ``cache``, or else from ``workers``. ``history``
  records them, and ``failures`` explains those that could not be scored.
- ``last_check`` sets the answer against all the columns, single columns and a constant.
- ``journal`` is the checkpoint on disk, and ``identity`` finds the one that belongs to a run.
"""
