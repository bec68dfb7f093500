"""Run a search against an objective.

A search only yields trials, and an objective only scores them. All that lies between is here:

- ``engine`` drives the search to its end, and settles the answer.
- ``evaluator`` answers each batch of trials: from ``cache``, else from ``replay``, else from
  ``workers``. ``history`` records them, and ``failures`` explains those that could not be scored.
- ``journal`` is the checkpoint on disk, ``replay`` stores outcomes in it, checks them and recalls
  them, and ``identity`` finds the one that belongs to a run.
"""
