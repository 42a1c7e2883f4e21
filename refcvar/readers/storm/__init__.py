"""PRISM, JANI and DRN files, which Storm builds in a process of its own.

`reading` and `process` run in ours. `building` is the other's program, and what it imports must not import numba.
"""
