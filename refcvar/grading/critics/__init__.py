"""Exact values of a policy, and the check of a critic against them."""
