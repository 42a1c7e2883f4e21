"""Advice names Python's keywords, as in `max_size=`. The shell has other words for them."""

import re

_OPTIONS = {
    "algorithm", "algorithms", "assurance", "confidence", "constants", "constraint_cost", "cost", "discount", "horizon",
    "jobs", "max_size", "max_states", "model", "paper", "points", "reward", "route", "seed", "seeds", "start", "step",
    "steps", "target", "threshold", "tolerance",
}  # fmt: skip


def in_shell_words(text: str) -> str:
    return re.sub(r"`([a-z_]+)=([^`]*)`", _option, text)


def _option(keyword: re.Match[str]) -> str:
    """Any other keyword that a command can come to is a learner's setting."""
    name, value = keyword.groups()
    if name in _OPTIONS:
        return f"--{name.replace('_', '-')} {value.strip(chr(34) + chr(39))}".strip()
    return f"--set {name}={value or 'VALUE'}"
