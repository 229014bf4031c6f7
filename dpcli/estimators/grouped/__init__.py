"""The means of groups."""
