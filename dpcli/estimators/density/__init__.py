"""The density of one column. `estimate.py` runs the stages."""

MOST_TERMS = 512
# Rows are first counted into this many equal bins.
BINS = 1024
