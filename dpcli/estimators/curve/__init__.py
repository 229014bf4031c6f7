"""A mean curve over time. `estimate.py` runs the stages."""
