"""One run or one report on a table: plan, read, charge, answer, release."""
