"""The states that `target=` means: those with a label, or those where an expression holds."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import stormpy

from dp.errors import InputError
from dp.numerics.arrays import Bools
from refcvar.readers.storm.exporting import as_mask


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, sorted(names))) or "it has none"


def parse_target(target: str, labels: Collection[str], description: Any, name: str) -> Any:
    """Storm's property for an expression over the variables, constants, formulas and "labels" of the `description`."""
    choose = f"choose a `target=` from {listed(labels)}"
    for label in re.findall(r'"([^"]*)"', target):
        if label not in labels:
            raise InputError(f"{name} has no label {label!r}; {choose}")
    # Storm would take P>0.5 [F "done"] too, and decide it only approximately.
    if re.search(r"[\[;]", target):
        raise InputError(f"the target {target!r} is a property; give only the condition, such as x=3 for [F x=3]")
    try:
        return stormpy.parse_property(f'"{target}"' if target in labels else f"({target})", description)
    except (RuntimeError, stormpy.exceptions.StormError):
        if description is None:
            raise InputError(f"{name} has no label {target!r}; {choose}") from None
        raise InputError(
            f"{name} has no label {target!r}, and that is not a condition on its variables either; {choose}, "
            "or give a condition such as x=3 & y<2"
        ) from None


def satisfying(built: Any, target: Any) -> Bools:
    return as_mask(stormpy.model_checking(built, target).get_truth_values_vector())
