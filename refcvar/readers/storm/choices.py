"""The label and the payment of each choice."""

from fractions import Fraction
from typing import Any

import numpy as np

from dp.numerics.arrays import Ints, distinct
from refcvar.readers.storm.messages import Coded


def labels(built: Any) -> Coded:
    """'go', or '[]' for none. Where a DTMC's commands overlap, 'go+stop'."""
    names, code = [""], np.zeros(built.nr_choices, np.int64)
    for label in sorted(built.choice_labeling.get_labels()) if built.has_choice_labeling() else ():
        choices = np.fromiter(built.choice_labeling.get_choices(label), np.int64)
        before, place = distinct(code[choices], len(names))
        code[choices] = len(names) + place
        names += [f"{names[old]}+{label}" if old else label for old in before.tolist()]
    return Coded([name or "[]" for name in names], code)


def actions(label: Coded, state: Ints) -> Coded:
    """In order of first appearance. A label that comes again in a state is numbered: 'go', 'go#2'."""
    key, place = state * len(label.values) + label.code, np.arange(len(state))
    order = np.argsort(key, kind="stable")
    repeat = np.empty_like(place)
    repeat[order] = place - np.maximum.accumulate(np.where(np.diff(key[order], prepend=-1) != 0, place, 0))
    width = int(repeat.max()) + 1
    kinds, kind = distinct(label.code * width + repeat, len(label.values) * width)
    first = np.full(len(kinds), len(state))
    np.minimum.at(first, kind, place)
    parts = (divmod(one, width) for one in kinds[np.argsort(first)].tolist())
    names = [label.values[code] + (f"#{again + 1}" if again else "") for code, again in parts]
    return Coded(names, np.argsort(np.argsort(first))[kind])


def payments(of_states: Coded | None, of_choices: Coded | None, state: Ints, choice: Ints) -> Coded:
    """The reward of the state that a choice leaves, plus its own."""
    free = Coded([Fraction(0)], np.zeros_like(state))
    first, second = of_states.take(state) if of_states else free, of_choices.take(choice) if of_choices else free
    pairs, code = distinct(first.code * len(second.values) + second.code, len(first.values) * len(second.values))
    parts = (divmod(pair, len(second.values)) for pair in pairs.tolist())
    return Coded([first.values[i] + second.values[j] for i, j in parts], code)
