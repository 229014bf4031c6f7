"""One function per command: check the options, read, run the estimator, attach the rate."""
