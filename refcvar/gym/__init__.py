"""Gymnasium, both ways. Only `environment` imports it on loading, since it is an optional extra."""
