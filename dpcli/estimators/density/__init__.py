"""The density of one column. `estimate.py` runs the stages."""

MOST_TERMS = 512
