"""Quantiles of a column, in all or by group."""
