"""Guaranteed brackets where exact answers are out of reach: endless models, and too many distinct totals."""
