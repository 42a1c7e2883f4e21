"""Which column a heading names, and which one it nearly names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher

from dp.errors import InputError
from dp.model.labels import heading_key
from dp.model.spelling import is_slip

_PARAPHRASES = {"constraintcost": ("constraint", "costconstraint", "constrainedcost", "constrcost")}
_WORDS_OF_THEIR_OWN = ("coast", "const", "constantcost")


def find_columns(headings: Sequence[object], names: Mapping[str, str]) -> dict[str, int]:
    """The position of each column that `names` maps a heading's key to."""
    found: dict[str, int] = {}
    for position, heading in enumerate(headings):
        name = names.get(heading_key(heading))
        if name is not None and found.setdefault(name, position) != position:
            raise InputError(f"the columns {headings[found[name]]!r} and {heading!r} both give {name}; remove one")
    return found


def check_headings(source: str, headings: Sequence[object], names: Mapping[str, str], lacking: Iterable[str]) -> None:
    """Refuse a heading that is nearly one of the columns that the table lacks, since its numbers would be ignored."""
    unknown = [heading for heading in headings if heading_key(heading) not in names]
    for column in lacking:
        for heading in unknown:
            if _is_near(heading, heading_key(column)):
                raise InputError(
                    f"{source} has no column {column}, but has {str(heading)!r}; "
                    f"call it {column}, or if it is something else, give it a name that is less alike"
                )


def _is_near(heading: object, wanted: str) -> bool:
    """A slip, a plural, a paraphrase, or a unit in brackets."""
    key = heading_key(re.sub(r"[(\[].*[)\]]\s*$", "", str(heading)))
    if key in _WORDS_OF_THEIR_OWN or key[-1:].isdigit():
        return False
    return key.removesuffix("s") in (wanted, *_PARAPHRASES.get(wanted, ())) or (
        is_slip(key, wanted)
        or is_slip(key.removesuffix("s"), wanted)
        or SequenceMatcher(None, key, wanted).ratio() > 0.9
    )
