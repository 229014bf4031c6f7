"""What every layer shares: errors, budgets, models, queries and the release record."""
