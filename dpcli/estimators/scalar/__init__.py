"""The mean of one number a unit. `mean.py` chooses among the methods."""
