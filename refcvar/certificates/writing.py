"""Writing certificates of exact answers."""

import json
import os
from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from dp.errors import TooLargeError
from dp.goals import Goals
from dp.limits import Limits
from dp.model import Model
from dp.numerics.exact import as_ratio, as_text
from dp.programme import Programme
from dp.progress import Tell, progress_line
from dp.proving.endless import EndlessFrame, trap_ranks
from dp.proving.finite import FiniteFrame
from dp.proving.frames import Values, free_terms
from dp.proving.stages import Proof, prove
from dp.terms import ChanceTerm, CVaRTerm, QuantileTerm, Term
from dp.version import __version__
from proofs_check import checker
from refcvar.certificates.certificate import Certificate
from refcvar.files import write_atomically

Part = dict[str, Any]
_ROLES, _DIRECTIONS, _RELATIONS = {1: "cost", -1: "reward"}, {1: "minimise", -1: "maximise"}, {1: "<=", -1: ">="}
_STAY = "stay"


def certify(
    model: Model, goal: Goals | None = None, path: str | os.PathLike[str] | None = None,
    *, progress: Tell | bool | None = None,
) -> Certificate:  # fmt: skip
    """The exact rational answer, with a proof that a checker can confirm without trusting the solver.

    Every exact answer can have one, feasible or not: any goal on a model whose episodes end or on a shortest path, and
    means on an endless discounted model. A bracket has none.

    Args:
        model: The model.
        goal: A goal, a list of them with one objective at most, or None for the model's own.
        path: A JSON file to write it to.
        progress: A function that is told of each stage, or True to show them.

    Returns:
        The certificate, which has passed the checker.

    Raises:
        InputError: The goal has no exact answer on this model.
        TooLargeError: The proof would be past the checker's limits.

    Examples:
        >>> import refcvar
        >>> refcvar.certify(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=4))
        <Certificate: status optimal, optimum 3/2>
    """
    programme = Programme.of(model, goal)
    with progress_line("Proving", progress) as tell:
        proof = prove(programme, limits := Limits(progress=tell))
        certificate = {
            "format": checker.FORMAT,
            "made_by": f"refcvar {__version__}",
            **_claim_part(programme, proof),
            **_proof_part(model, proof),
            "model": model_part(model, [term.total for term in programme.terms]),
        }
        limits.tell("checking the proof")
        _check(text := _one_row_a_line(certificate))
    if path is not None:
        write_atomically(Path(path), text)
    return Certificate(certificate)


def _check(text: str) -> None:
    try:
        checker.check(checker.read(text))
    except checker.PastLimitError as error:
        raise TooLargeError(f"the certificate cannot be checked: {error}; shorten the `horizon=`") from None
    except checker.RejectedError as error:
        raise ArithmeticError(f"the checker refused our own certificate ({error}); please report this model") from None


def _claim_part(programme: Programme, proof: Proof) -> Part:
    side, ties = programme.side, None if proof.mean is None else programme.tie_break
    summands = [[as_text(weight * term.side * side), *_term_part(term)] for weight, term in programme.objective]
    constraints = [
        [*_term_part(term), _RELATIONS[term.side], as_text(term.shown(bound))] for term, bound in programme.constraints
    ]
    claims: Part = {"status": "optimal", "optimum": as_ratio(programme.shown(proof.optimum))}
    if proof.conflict:
        best_risk = programme.constraints[proof.conflict[-1]].term.shown(proof.optimum)
        claims = {"status": "infeasible", "optimum": None, "best_risk": as_ratio(best_risk)}
    if ties and proof.mean is not None:
        claims["mean"] = as_ratio(ties.shown(proof.mean))
    goal = {"objective": [_DIRECTIONS[side], summands], "constraints": constraints}
    return {
        "goal": goal | {"ties": ties and [_DIRECTIONS[ties.side], ties.total]},
        **claims,
        "conflict": proof.conflict,
    }


def _term_part(term: Term) -> list[str]:
    if isinstance(term, ChanceTerm):
        return [">=" if (term.sign > 0) != term.success else "<=", term.total, as_text(term.sign * term.threshold)]
    if isinstance(term, CVaRTerm | QuantileTerm):
        return ["cvar" if term.has_free_level else "quantile", term.total, as_text(term.confidence)]
    return ["mean", term.total, "0"]


def _proof_part(model: Model, proof: Proof) -> Part:
    frame = EndlessFrame(proof) if proof.stages[-1].exact.model.endless else FiniteFrame(proof)
    states, actions, text = list(map(str, model.states)), list(map(str, model.actions)), cache(as_text)

    def listed(values: Values) -> list[list[str]]:
        return [[states[state], text(spent), as_ratio(Fraction(value))] for state, spent, value in values]

    policies = [
        {
            "share": as_text(share),
            "cap": text(frame.policy_cap),
            "moves": [
                [step, states[x], text(spent), [[actions[a], "1"]]] for step, x, spent, a in frame.moves(weights)
            ],
            "passes": [[as_ratio(Fraction(price)), listed(values)] for price, values in frame.attained(weights)],
        }
        for weights, share in frame.best.policies
    ]
    witnesses = [
        [
            {
                "prices": list(map(as_text, prices)),
                "cap": text(cap),
                "box": [[None if end is None else text(end) for end in span] for span in box],
                "shifts": list(map(text, shifts)),
                "values": listed(values),
            }
            for prices, cap, box, shifts, values in frame.passes(stage)
        ]
        for stage in range(len(frame.proof.stages))
    ]
    return {
        "unit": text(frame.unit),
        "cap": text(frame.cap),
        "endless": frame.model.endless,
        "nu": [text(term.shown(frame.nu[term])) for term in free_terms([own for own, _ in frame.proof.attained])],
        "witnesses": witnesses,
        "policies": policies,
        "traps": [[states[state], rank] for state, rank in trap_ranks(model).items()],
        "least": [[[states[state], text(amount)] for state, amount in layer] for layer in frame.least],
    }


def model_part(model: Model, named: Iterable[str]) -> Part:
    """With a column for the model's objective, its constraint total, and each other total that is `named`."""
    states, actions, text = list(map(str, model.states)), list(map(str, model.actions)), cache(as_text)
    totals = list(dict.fromkeys([model.objective_name, model.constraint_name, *named]))
    columns = zip(*(model.costs(name, 1).fractions() for name in totals), strict=True)
    outcomes = [
        [states[one.state], actions[one.action], states[one.next_state], *map(text, (one.probability, *amounts))]
        for one, amounts in zip(model.outcomes(), columns, strict=True)
    ]
    if model.is_shortest_path:  # A state with no rows would count as an end.
        outcomes += [[states[state], _STAY, states[state], "1", *["0"] * len(totals)] for state in model.dead_ends]
    return {
        "objective": _ROLES[model.objective_sign],
        "constraint": _ROLES[model.constraint_sign],
        "totals": totals,
        "discount": as_text(model.discount),
        "horizon": model.horizon,
        "start": {states[state]: as_text(p) for state, p in model.start.items()},
        "outcomes": outcomes,
    }


def _one_row_a_line(part: Any, depth: int = 0) -> str:
    """JSON that a person can read: objects and lists of rows are spread over lines, and each row keeps to one."""
    indent = "\n" + " " * (depth + 1)
    if isinstance(part, dict):
        items = (f"{indent}{json.dumps(key)}: {_one_row_a_line(value, depth + 1)}" for key, value in part.items())
        return "{" + ",".join(items) + indent[:-1] + "}"
    if isinstance(part, list) and part and isinstance(part[0], list | dict):
        return "[" + ",".join(indent + _one_row_a_line(row, depth + 1) for row in part) + indent[:-1] + "]"
    return json.dumps(part)
