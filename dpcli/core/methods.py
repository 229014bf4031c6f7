"""The names that `--method` takes."""

METHODS = ("auto", "direct", "adaptive", "two-stage", "vote")
