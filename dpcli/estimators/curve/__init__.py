"""A mean curve over time. `estimate.py` runs the stages."""

MOST_SPLINES = 100
