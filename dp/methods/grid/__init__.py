"""Budgets on a grid of real numbers, for brackets where no exact method is within reach."""
