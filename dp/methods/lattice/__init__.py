"""Budgets in whole units, where one sweep serves every level."""
