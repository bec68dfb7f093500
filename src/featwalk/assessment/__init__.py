"""How a selection does on rows that it never saw.

`assess` sets up a `nested` cross-validation, `running` runs each `fold` of it, and `conclusion`
turns their `measurements` into a `verdict`, a `summary` and the `evidence` for each column.
The *judge* is the model that is fitted to a subset in order to score it; see `holdout`.
"""
