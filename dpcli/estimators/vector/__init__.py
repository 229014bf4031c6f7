"""The mean of several numbers a unit. `mean.py` chooses among the methods."""
