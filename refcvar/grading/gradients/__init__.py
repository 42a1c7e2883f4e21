"""Checking a gradient estimator against the exact gradient."""
