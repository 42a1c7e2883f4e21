"""The text of a model file, put as Storm needs it."""

import json
import re
from collections import defaultdict
from typing import Any

from dp.errors import InputError

_MODEL_TYPES = {kind.lower(): kind for kind in ("MDP", "DTMC", "CTMC", "CTMDP", "POMDP", "PTA", "POPTA", "SMG", "CSG")}
_MODEL_TYPES |= {"nondeterministic": "MDP", "probabilistic": "DTMC", "stochastic": "CTMC"}
_MODEL_TYPES |= dict.fromkeys(("ma", "markov automaton"), "Markov automaton")
_COMMENT = re.compile(r'("[^"\n]*")|//[^\r\n]*')
# PRISM takes the type between any two declarations.
_DECLARED_TYPE = re.compile(
    rf"(?:\A|;|\bend(?:module|rewards|init|system|observables|player)\b)\s*\b({'|'.join(_MODEL_TYPES)})\b(?!\s*[^\w\s])"
)
_CELL = re.compile(r"\(\s*([A-Za-z_]\w*)\s*=\s*(\d+)\s*&\s*([A-Za-z_]\w*)\s*=\s*(\d+)\s*\)")
_DEFINITION = re.compile(r'(\b(?:formula\s+\w+|label\s*"\w+")\s*=)([^;]{1000,})')
_IDLER = "refcvar_idler"


def check_model_type(kind: str, name: str) -> None:
    kind = _MODEL_TYPES.get(kind.lower(), kind.upper())
    if kind not in ("MDP", "DTMC"):
        raise InputError(f"{name} has the model type {kind}; give an MDP or a DTMC")


def prism_source(text: str, name: str) -> str:
    """The program with its type first, where Storm wants it. Lines keep their numbers, for Storm's errors."""
    text, kind = _COMMENT.sub(r"\1", text), "mdp"
    if declared := _DECLARED_TYPE.search(text):
        check_model_type(declared[1], name)
        kind = _MODEL_TYPES[declared[1]].lower()
        text = text[: declared.start(1)] + text[declared.end(1) :]
    elif not re.search(r"\bmodule\b", text):
        raise InputError(f"{name} has no module, so it is not a PRISM model; give the model's file")
    return f"{kind} " + _DEFINITION.sub(lambda definition: definition[1] + _as_search(definition[2]), text)


def _as_search(formula: str) -> str:
    """A list of cells, `(x=1 & y=2) | (x=4 & y=7) | ...`, as a binary search on x. Anything else stays as it is.

    Storm evaluates every term in every state, which is nine tenths of its time on a map with thousands of obstacles.
    """
    matches = [_CELL.fullmatch(term.strip()) for term in formula.split("|")]
    cells = [match.groups() for match in matches if match]
    if len(cells) < len(matches) or len({cell[0] for cell in cells}) > 1:
        return formula
    variable, rows = cells[0][0], defaultdict(list)
    for _, row, other, value in cells:
        rows[int(row)].append(f"{other}={value}")

    def search(keys: list[int]) -> str:
        if half := len(keys) // 2:
            return f"({variable}<{keys[half]} ? {search(keys[:half])} : {search(keys[half:])})"
        return f"({variable}={keys[0]} & ({' | '.join(rows[keys[0]])}))"

    return search(sorted(rows)) + "\n" * formula.count("\n")


def idling_prism(source: str) -> str:
    """With one more module that can always idle, no state is a deadlock."""
    return f"{source}\nmodule {_IDLER} [{_IDLER}_idle] true -> true; endmodule\n"


def jani_document(text: str, name: str) -> dict[str, Any]:
    try:
        document = json.loads(text.encode("latin-1"))
    except ValueError as error:
        raise InputError(f"{name} is not valid JSON, as a JANI file must be ({error})") from None
    if not (isinstance(document, dict) and isinstance(document.get("type"), str) and "automata" in document):
        raise InputError(f"{name} has no type or no automata, so it is not a JANI model; give the model's file")
    check_model_type(document["type"], name)
    return document


def idling_jani(document: dict[str, Any]) -> str:
    edge = {"location": "idle", "destinations": [{"location": "idle"}]}
    idler = {"name": _IDLER, "locations": [{"name": "idle"}], "initial-locations": ["idle"], "edges": [edge]}
    system = document["system"]
    syncs = [sync | {"synchronise": [*sync["synchronise"], None]} for sync in system.get("syncs", ())]
    system = system | {"elements": [*system["elements"], {"automaton": _IDLER}], "syncs": syncs}
    return json.dumps(document | {"automata": [*document["automata"], idler], "system": system})


def set_by_outcome(document: dict[str, Any]) -> set[str]:
    """The JANI variables to which the destinations of one edge may give different values."""
    found = set()
    for edge in (edge for automaton in document["automata"] for edge in automaton["edges"]):
        given = [destination.get("assignments", []) for destination in edge["destinations"]]
        for assignment in (one for assignments in given for one in assignments if len(given) > 1):
            # An assignment can read what one of a lower index wrote.
            is_late = any(other.get("index", 0) < assignment.get("index", 0) for each in given for other in each)
            reads = not isinstance(assignment["value"], int | float)
            if (is_late and reads) or any(assignment not in others for others in given):
                found.add(str(assignment["ref"]))
    return found


def drn_source(text: str, name: str) -> str:
    """The file with its number of choices, without which Storm drops their labels."""
    header, marker, body = text.partition("@model")
    if not (marker and (kind := re.search(r"^@type:(.*)", header, re.MULTILINE))):
        raise InputError(f"{name} has no @type or no @model line, so it is not a DRN model; give the model's file")
    check_model_type(kind[1].strip(), name)
    if re.search("^@nr_choices", header, re.MULTILINE):
        return text
    choices = sum(1 for _ in re.finditer(r"^[ \t]*action\b", body, re.MULTILINE))
    return f"{header}@nr_choices\n{choices}\n{marker}{body}"


def declared_states(drn: str) -> int:
    declared = re.search(r"^@nr_states\s+(\d+)", drn, re.MULTILINE)
    return int(declared[1]) if declared else 0
