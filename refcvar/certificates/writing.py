"""Writing certificates of exact optima, and checking them."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

from dp.errors import InputError, TooLargeError
from dp.goals import BestCVaR, Chance, CVaR, Goals, Neutral
from dp.limits import Limits
from dp.methods.base import Shares
from dp.methods.rational import RationalMethod
from dp.methods.states import StateMethod
from dp.model import Model
from dp.numerics.exact import as_ratio, as_text, exact
from dp.programme import Programme, paper_goal
from dp.proving.witnesses import MAX_TRANSITIONS, Prover, Witness
from dp.terms import Term
from proofs_check import checker
from refcvar.files import write_atomically
from refcvar.version import __version__

Certificate = dict[str, Any]
_KINDS = {Neutral: "neutral", CVaR: "cvar", Chance: "chance", BestCVaR: "best-cvar"}
_SIGN_NAMES = {sign: name for name, sign in checker.SIGNS.items()}


def certify(model: Model, goal: Goals | None = None, path: str | os.PathLike[str] | None = None) -> Certificate:
    """The exact rational optimum with its witnesses. It has passed the checker, and is written to `path` if given."""
    view, goal = paper_goal(model, goal, "a certificate")
    if view is not model:
        raise InputError(
            "a certificate is about the model's own totals; load it with `cost=`, `reward=` or `constraint_cost=`"
        )
    if model.is_shortest_path:
        raise InputError("a shortest-path problem has no certificate; give the model a `horizon=`")
    if model.longest_episode is None:
        raise InputError("a certificate needs episodes that end; give the model a `horizon=`")
    certificate = {
        "format": checker.FORMAT,
        "made_by": f"refcvar {__version__}",
        "goal": {"kind": _KINDS[type(goal)], **{name: as_text(exact(value)) for name, value in goal.given().items()}},
        "status": "optimal",
        "optimum": None,
        "witnesses": [],
        "risk_witnesses": [],
        **(_neutral_proof(model) if isinstance(goal, Neutral) else _proof(Programme.of(model, goal))),
        "model": _model_part(model),
    }
    text = _one_row_a_line(certificate)
    try:
        checker.verify(text)
    except checker.PastLimitError as error:
        raise TooLargeError(str(error)) from None
    except checker.RejectedError as error:
        raise ArithmeticError(f"the checker refused our own certificate ({error}); please report this model") from None
    if path is not None:
        write_atomically(Path(path), text)
    return certificate


def _neutral_proof(model: Model) -> Certificate:
    assert model.longest_episode is not None
    size = len(model.cost.floats) * (model.longest_episode if model.clocked else 1)
    if size > MAX_TRANSITIONS:
        raise InputError(
            f"{size:,} transitions are past a certificate's limit of {MAX_TRANSITIONS:,}; shorten the `horizon=`"
        )
    exactly = RationalMethod(StateMethod(Programme.of(model, Neutral()), Limits()), None)
    mean, policy = exactly.sweep(0, (1,)).figures[0, 0], list(_policy_rows(exactly, 0, [((1,), Fraction(1))]))
    return {"optimum": as_ratio(model.objective_sign * mean), "policy": policy}


def _proof(programme: Programme) -> Certificate:
    prover, proof = Prover(programme), Certificate()
    term, bound = prover.term, programme.constraints[0].bound if programme.constraints else None
    best = None if bound is None else prover.guess(bound)
    if bound is None or best is None:
        least, candidate, witnesses = prover.least_risk()
        risk_proof = {"risk_witnesses": _witness_part(witnesses, term)}
        if bound is None:
            bound, proof = least, risk_proof | {"optimum": as_ratio(term.shown(least))}
        elif least > bound:
            policy = list(_policy_rows(prover.exact, candidate, [((0, 1), Fraction(1))]))
            return risk_proof | {"status": "infeasible", "best_risk": as_ratio(term.shown(least)), "policy": policy}
        best = prover.at(candidate, bound)
    assert best is not None
    best, witnesses = prover.least_mean(bound, best)
    proof["mean" if proof else "optimum"] = as_ratio(programme.mean.shown(best.value))
    policy = list(_policy_rows(prover.exact, best.candidate, best.policies))
    return proof | {"witnesses": _witness_part(witnesses, term), "policy": policy}


def _witness_part(witnesses: list[Witness], term: Term) -> list[Certificate]:
    return [
        ({"nu": [as_text(low), as_text(high)]} if term.has_free_level else {})
        | {"lam": None if lam is None else as_text(lam)}
        for low, high, lam in witnesses
    ]


def _policy_rows(rational: RationalMethod, candidate: int, shares: Shares) -> Iterator[list[Any]]:
    """Each state's commonest play is written once, for any amount spent, and then its exceptions."""
    model = rational.model
    for step, state, plays in rational.exact_policy(candidate, shares):
        usual = dict(Counter(tuple(play.items()) for play in plays.values()).most_common(1)[0][0])
        for ticks, play in [(None, usual), *(item for item in plays.items() if item[1] != usual)]:
            spent = None if ticks is None else as_text(model.constraint_sign * ticks * rational.stages.tick)
            for action, p in play.items():
                yield [step, str(model.states[state]), spent, str(model.actions[action]), as_text(p)]


def _model_part(model: Model) -> Certificate:
    states, actions = [str(state) for state in model.states], [str(action) for action in model.actions]
    return {
        "objective": _SIGN_NAMES[model.objective_sign],
        "constraint": _SIGN_NAMES[model.constraint_sign],
        "discount": as_text(model.discount),
        "horizon": model.horizon,
        "start": {states[state]: as_text(p) for state, p in model.start.items()},
        "outcomes": [
            [states[state], actions[action], states[after], *map(as_text, numbers)]
            for state, action, after, *numbers in model.outcomes()
        ],
    }


def _one_row_a_line(part: Any, depth: int = 0) -> str:
    """JSON that a person can read: objects and lists of rows are spread over lines, and each row keeps to one."""
    indent = "\n" + " " * (depth + 1)
    if isinstance(part, dict):
        items = (f"{indent}{json.dumps(key)}: {_one_row_a_line(value, depth + 1)}" for key, value in part.items())
        return "{" + ",".join(items) + indent[:-1] + "}"
    if isinstance(part, list) and part:
        return "[" + ",".join(indent + json.dumps(row) for row in part) + indent[:-1] + "]"
    return json.dumps(part)
