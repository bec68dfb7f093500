"""Test each column for any relation to the target. docs/relevance.md has the method.

Three kinds of test each give a column a p-value, and `_p_values` combines them:

- `_column_tests` tests a trend and a shape, against shuffles of the target.
- `_score_tests` tests the product of two columns.
- `_decoys` sets the forest's importance against that of shuffled copies of the columns.

term
    A function of one column, such as its rank or one category's indicator.
residuals
    What is left of the target once the adjustment is taken out.
evidence
    Minus the logarithm of a p-value, before it is checked against shuffles.
"""
