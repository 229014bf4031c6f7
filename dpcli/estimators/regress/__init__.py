"""Least squares from noisy sums: what `regress` and `curve` are built on."""
