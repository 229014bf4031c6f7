"""The density of one column, as a cosine series. `estimate.py` runs the stages."""

MOST_TERMS = 512
# Rows are first counted into this many equal bins, and each then stands at its bin's centre.
BINS = 2**14
