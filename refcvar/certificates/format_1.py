"""A certificate of format 1, restated in the checker's format. Only its model, goal and claim need be carried over
faithfully: the checker trusts nothing else.
"""

import math
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate
from typing import Any

from proofs_check import checker
from proofs_check.checker import MAYBE, NUMBER, PastLimitError, number, require

SIGNS = {"cost": 1, "reward": -1}
GOALS = {"neutral": [], "cvar": ["confidence", "bound"], "chance": ["threshold", "bound"], "best-cvar": ["confidence"]}
MOST_STEPS, MOST_TRANSITIONS, SHORT_BITS = 1_000_000, 20_000_000, 5000
Plays = dict[tuple[int, str], dict[Fraction | None, dict[str, Fraction]]]  # By step and state, and then by spent.


def shape(file: Any) -> dict[str, Any]:
    kind = file["goal"]["kind"]
    nu = {} if kind == "chance" else {"nu": (NUMBER, NUMBER)}
    model = {"objective": "cost|reward", "constraint": "cost|reward", "discount": NUMBER, "horizon": {int, None}}
    return dict.fromkeys(checker.CLAIMS, MAYBE) | {
        "format": int,
        "made_by": {str, None},
        "model": model | {"start": dict, "outcomes": [(str, str, str, NUMBER, NUMBER, NUMBER)]},
        "goal": {"kind": str} | dict.fromkeys(GOALS[kind], NUMBER),
        "status": "optimal|infeasible" if "bound" in GOALS[kind] else "optimal",
        "policy": [(int, str, MAYBE, str, NUMBER)],
        "witnesses": [nu | {"lam": MAYBE}],
        "risk_witnesses": [nu | {"lam": None}],
    }


def upgraded(file: Any) -> dict[str, Any]:
    """Its cap is past every total, since its policy may tell any two amounts apart."""
    model, goal, kind, is_infeasible = file["model"], _goal(file), file["goal"]["kind"], file["status"] == "infeasible"
    used = ["risk_witnesses"] * (kind == "best-cvar" or is_infeasible)
    used += ["witnesses"] * (kind != "neutral" and not is_infeasible)
    for name in "witnesses", "risk_witnesses":
        require(name in used or not file[name], f"it has {name} that play no part in its claim")
    sign, tail = SIGNS[model["constraint"]], 1 - number(file["goal"].get("confidence", "0"))
    require(0 < tail <= 1, "the confidence is not from 0 up to 1")
    steps, plays = _Steps(model, sign, is_tracked=kind != "neutral"), _plays(file["policy"])
    nu, mixing = steps.value_at_risk(plays, tail if steps.way == sign else 1 - tail)
    scale, threshold = steps.denominator * tail.numerator, file["goal"].get("threshold")
    witnesses = [[_witness(one, name, scale, threshold, steps) for one in file[name]] for name in used]
    if "cvar" in kind and steps.way != sign:  # On this side, the checker does not see that a nu past a bound breaks it.
        for name, own in zip(used, witnesses, strict=True):
            bound = (
                file["best_risk" if is_infeasible else "optimum"] if name != "witnesses" else file["goal"].get("bound")
            )
            past = (math.floor(sign * number(bound or file.get("optimum") or "0") / steps.tick) + 1) * steps.tick
            own.append(_witness({"nu": [_text(past), None]}, name, scale, None, steps))
    caps = [steps.way * number(witness["cap"]) for own in witnesses for witness in own]
    cap = steps.amount(max([steps.most + 1, *caps, steps.way * number(threshold or "0") + 1]))
    rows = 1 + bool(goal["ties"] or (goal["constraints"] and not is_infeasible))
    return {name: file.get(name) for name in (*checker.CLAIMS, "made_by", "status")} | {
        "format": checker.FORMAT,
        "goal": goal,
        "conflict": [0] * is_infeasible,
        "model": model | {"totals": ["objective", "constraint"]},
        "unit": steps.amount(steps.unit),
        "cap": cap,
        "endless": False,
        "traps": [],
        "least": [
            [[x, steps.amount(least)] for x in own] for own, least in zip(steps.layers, steps.least, strict=True)
        ],
        "nu": [steps.amount(nu)] * ("cvar" in kind),
        "policies": [
            {"share": "1", "cap": cap, "moves": steps.moves(plays), "passes": [[_text(scale * mixing), []]] * rows}
        ],
        "witnesses": witnesses or [[_witness({}, "risk_witnesses", scale, None, steps)]],
    }


def _text(value: Fraction | int) -> str:
    return f"{Decimal(value.numerator)}/{Decimal(value.denominator)}"


def _goal(file: Any) -> dict[str, Any]:
    model, goal = file["model"], file["goal"]
    mean, risk = ("minimise" if model[role] == "cost" else "maximise" for role in ("objective", "constraint"))
    worse, better = (">=", "<=")[:: SIGNS[model["constraint"]]]
    cvar = ["cvar", "constraint", goal.get("confidence")]
    if goal["kind"] == "best-cvar":
        return {"objective": [risk, [["1", *cvar]]], "constraints": [], "ties": [mean, "objective"]}
    term = [*cvar, better] if goal["kind"] == "cvar" else [worse, "constraint", goal.get("threshold"), "<="]
    constraints = [[*term, goal["bound"]]] if "bound" in goal else []
    return {"objective": [mean, [["1", "mean", "objective", "0"]]], "constraints": constraints, "ties": None}


def _witness(witness: Any, name: str, scale: int, threshold: str | None, steps: "_Steps") -> dict[str, Any]:
    lam, ends = witness.get("lam"), [end and _text(steps.sign * number(end)) for end in witness.get("nu", [])]
    prices = [1] if name == "risk_witnesses" else [0, 1] if lam is None else number(lam).as_integer_ratio()[::-1]
    level = max((steps.way * number(level) for level in (*ends, threshold) if level), default=Fraction(0))
    return {
        "prices": [_text(price * scale) for price in prices],
        "cap": steps.amount(level + steps.tick),
        "box": [ends[:: steps.way * steps.sign]] if ends else [],
        "shifts": ["0"],
        "values": [],
    }


def _plays(rows: Any) -> Plays:
    plays: Plays = defaultdict(lambda: defaultdict(dict))
    for step, state, spent, action, p in rows:
        require(action not in (play := plays[step, state][spent and number(spent)]), "a policy row is there twice")
        play[action] = number(p)
    for play in (play for own in plays.values() for play in own.values()):
        require(sum(play.values()) == 1 and min(play.values()) >= 0, "a policy row does not sum to 1")
    return plays


class _Steps:
    """The model a step at a time. Its constraint total, whose bad side is `sign`, is counted times `way`."""

    def __init__(self, model: Any, sign: int, *, is_tracked: bool) -> None:
        self.sign, self.gamma, self.horizon, self._work = sign, number(model["discount"]), model["horizon"], 0
        require(0 < self.gamma <= 1, "the discount is not above 0 and at most 1")
        require(self.horizon is None or self.horizon > 0, "the horizon is not a positive integer")
        self.start = {state: number(p) for state, p in model["start"].items() if number(p)}
        self.way = sign if any(sign * number(row[5]) > 0 for row in model["outcomes"]) else -sign
        self.table: Any = defaultdict(lambda: defaultdict(list))
        for state, action, after, p, _, paid in model["outcomes"]:
            self.table[state][action] += [(number(p), self.way * number(paid) * is_tracked, after)] * bool(number(p))
        self.layers, self.denominator = [list(self.start)], math.lcm(*(p.denominator for p in self.start.values()))
        while len(self.layers) - 1 != self.horizon and (rows := [r for x in self.layers[-1] for r in self._rows(x)]):
            has_cycle, growth = len(self.layers) > len(self.table), math.lcm(*{p.denominator for p, _, _ in rows})
            require(self.horizon or not has_cycle, "the model has a cycle and no horizon")
            last = self.horizon if has_cycle else len(self.layers)
            self._afford(len(rows), last, last * (growth * self.gamma.denominator - 1).bit_length())
            self.layers.append(list(dict.fromkeys(after for *_, after in rows)))
            self.denominator *= growth
        amounts = {row[1] for state in self.table for row in self._rows(state)} | {Fraction(0)}
        self.unit = Fraction(1, math.lcm(*(amount.denominator for amount in amounts)))
        self.tick = self.unit / self.gamma.denominator ** (len(self.layers) - 1)
        to_come = [*accumulate((self.gamma**k for k in reversed(range(len(self.layers) - 1))), initial=Fraction(0))]
        self.least, self.most = [min(amounts) * rest for rest in reversed(to_come)], max(amounts) * to_come[-1]

    def amount(self, counted: Fraction) -> str:
        return _text(self.way * counted)

    def _rows(self, state: str) -> list[Any]:
        return [row for rows in self.table.get(state, {}).values() for row in rows]

    def _afford(self, transitions: int, steps: int, bits: int) -> None:
        self._work += transitions
        is_within = (self._work + steps) * max(bits, SHORT_BITS) ** 2 <= MOST_TRANSITIONS * SHORT_BITS**2
        # The checker would refuse this many amounts of this length, and they take minutes to write out.
        is_within &= steps * (steps * (self.gamma.denominator - 1).bit_length()) ** 2 <= 2000 * checker.MOST_WORK
        require(is_within and steps <= MOST_STEPS, "it is past the checker's limit for format 1", PastLimitError)

    def value_at_risk(self, plays: Plays, above: Fraction) -> tuple[Fraction, int]:
        """The policy's, with this share of the law `above` it, and the denominator that its probabilities bring."""
        mass, law, mixing = (
            {(x, Fraction(0)): p for x, p in self.start.items()},
            defaultdict[Any, Fraction](Fraction),
            1,
        )
        for step in range(len(self.layers)):
            before, mass, weight, denominators = mass, defaultdict(Fraction), self.gamma**step, {1}
            for (x, spent), reached in before.items():
                if x not in self.table or step == self.horizon:
                    law[spent] += reached
                    continue
                play = plays[step, x].get(self.way * spent) or plays[step, x].get(None, {})
                require(play and play.keys() <= self.table[x].keys(), f"the policy has no legal move in {x!r}")
                denominators.update(q.denominator for q in play.values())
                for q, (p, paid, after) in ((q, row) for a, q in play.items() if q for row in self.table[x][a]):
                    self._afford(1, step, 0)
                    mass[after, spent + weight * paid] += reached * q * p
            mixing *= math.lcm(*denominators)
        below = zip(sorted(law), accumulate(law[total] for total in sorted(law)), strict=True)
        return next((total for total, share in below if share >= 1 - above), Fraction(0)), mixing

    def moves(self, plays: Plays) -> list[Any]:
        """Each amount that has a row of its own is a run one tick long."""
        moves = []
        for (step, x), own in plays.items():
            legal = {s: play for s, play in own.items() if play and play.keys() <= self.table.get(x, {}).keys()}
            if not legal or not 0 <= step < len(self.layers) - 1:
                continue
            named = sorted(self.way * s for s in legal if s is not None and (s / self.tick).denominator == 1)
            runs = [(Fraction(0), usual := legal.get(None) or next(iter(legal.values())))]
            for spent, following in zip(named, [*named[1:], math.inf], strict=False):
                runs += [(spent, legal[self.way * spent])] + [(spent + self.tick, usual)] * (
                    spent + self.tick < following
                )
            moves += [[step, x, self.amount(s), [[a, _text(q)] for a, q in play.items() if q]] for s, play in runs]
        return moves
