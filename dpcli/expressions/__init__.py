"""Expressions over one row: their syntax, their types, and what a request computes with them."""
