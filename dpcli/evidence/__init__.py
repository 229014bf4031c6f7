"""Checks that anyone can run: audits of privacy, simulations of error, and plans of a study."""
