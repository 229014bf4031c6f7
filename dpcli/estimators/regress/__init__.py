"""Linear regression from noisy sums: `dense.py`, `sparse.py` and, without privacy, `exact.py`."""
