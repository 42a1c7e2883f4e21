"""Guaranteed bounds, where exact answers are out of reach."""
