"""Turning files and other people's structures into models."""
