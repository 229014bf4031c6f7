"""`report`: many statistics from one plan, one read and one budget."""
