"""The witnesses that certificates carry."""
