"""Run a search against an objective.

A search only yields requests, and an objective only scores them. All that lies between is here:

- ``engine`` drives the search to its end, and settles the answer.
- ``evaluator`` answers each batch of requests: from ``cache``, else from ``replay``, else from
  ``workers``. ``failures`` keeps track of the subsets that could not be scored, and
  ``diagnosis`` finds out why.
- ``journal`` is the checkpoint on disk, ``replay`` stores outcomes in it, checks them and recalls
  them, and ``identity`` finds the one that belongs to a run.
"""
