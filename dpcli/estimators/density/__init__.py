"""The density of one column. `estimate.py` runs the stages."""
