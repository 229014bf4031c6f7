"""A figure from a study's answers, without the estimator that asked for them.

`measures` says what each query measures, `decode` and `totals` add up its answers, and `reader`
has each command's file finish them. None of them knows an estimator.
"""
