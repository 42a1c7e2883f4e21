"""Checks a refcvar certificate from its model alone, in exact arithmetic: python checker.py CERTIFICATE

Rewards are negated into costs. G is the discounted cost, J the discounted constraint cost, and tail = 1 - confidence.
The policy shows that the claim is attained. The witnesses show that no randomised, history-dependent policy beats it:

1. CVaR(J) = nu + E[(J - nu)+] / tail for some possible value nu of J, namely the value at risk.
2. If that nu lies in a witness's [a, b], then CVaR(J) >= R = a + E[(J - b)+] / tail. For chance, R = P(J >= t).
3. So such a policy with risk <= bound has E[G] >= E[G] + lam (R - bound), for any lam >= 0.
4. The least E[G] + lam R of any policy, or the least R, is found by one backward pass over (step, state, budget).
"""

import json
import math
import re
import sys
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from decimal import MAX_EMAX, Context, Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

FORMAT = 1
SIGNS = {"cost": 1, "reward": -1}
MOST_STEPS, MOST_TRANSITIONS, SHORT_BITS = 1_000_000, 20_000_000, 5000

# The shape of a file. Text is a pattern, a list holds any number of one shape, a tuple is a row, and a set is a choice.
NUMBER = r"(-?[0-9]+(?:\.[0-9]+)?)(?:/(0*[1-9][0-9]*))?"
NUMBER_OR_NULL, SIGN = {NUMBER, None}, set(SIGNS)
GOALS = {"neutral": [], "cvar": ["confidence", "bound"], "chance": ["threshold", "bound"], "best-cvar": ["confidence"]}


class MalformedError(ValueError):
    """The file is not a certificate."""


class PastLimitError(MalformedError):
    """Checking the file would take too much time or memory."""


class RejectedError(ValueError):
    """The certificate does not prove its claim."""


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RejectedError(otherwise)


def number(text: str) -> Fraction:
    if not (parts := re.fullmatch(NUMBER, text)):
        raise MalformedError(f'{text!r:.40} is not an exact number in a string, such as "3/2"')
    return Fraction(Decimal(parts[1])) / Fraction(Decimal(parts[2] or 1))


def fits(part: Any, shape: Any) -> bool:
    if isinstance(shape, str):
        return type(part) is str and bool(re.fullmatch(shape, part))
    if isinstance(shape, set):
        return any(fits(part, choice) for choice in shape)
    if isinstance(shape, list):
        return type(part) is list and all(fits(item, shape[0]) for item in part)
    if isinstance(shape, tuple):
        return type(part) is list and len(part) == len(shape) and all(map(fits, part, shape))
    if isinstance(shape, dict):
        for key in [*part.keys(), *shape]:
            if key not in shape or not fits(part.get(key), shape[key]):
                raise MalformedError(f"{key!r:.40} is {'missing or of the wrong form' if key in shape else 'unknown'}")
        return True
    return part is None if shape is None else shape is object or type(part) is shape


def afford(steps: int, transitions: int, bits: int) -> None:
    """Arithmetic on long numbers takes time by the square of their length."""
    if steps > MOST_STEPS or transitions * max(bits, SHORT_BITS) ** 2 > MOST_TRANSITIONS * SHORT_BITS**2:
        raise PastLimitError(
            f"the problem is past the checker's limit of {MOST_STEPS:,} steps and {MOST_TRANSITIONS:,} transitions "
            "(fewer if the numbers grow long); certify a shorter horizon"
        )


def is_distribution(probabilities: Any) -> bool:
    return min(probabilities, default=-1) >= 0 and sum(probabilities) == 1


class Process:
    """`steps[k][state][action]` lists (probability, cost, constraint cost, next state), discounted to step 0.

    A state has no actions once the episode is over. Constraint costs are whole numbers of `tick`, for speed.
    """

    def __init__(self, model: Any, with_constraint: bool, other_totals: list[Fraction]) -> None:
        self.sign, self.constraint_sign = SIGNS[model["objective"]], SIGNS[model["constraint"]]
        gamma, horizon = number(model["discount"]), model["horizon"]
        require(0 < gamma <= 1, "the discount is not above 0 and at most 1")
        self.start = {state: number(p) for state, p in model["start"].items()}
        require(is_distribution(self.start.values()), "the start probabilities are not a distribution")
        self.start = {state: p for state, p in self.start.items() if p}
        table: Any = defaultdict(lambda: defaultdict(list))
        for state, action, after, p, cost, constraint in model["outcomes"]:
            paid = self.constraint_sign * number(constraint) * with_constraint
            table[state][action].append((number(p), self.sign * number(cost), paid, after))
        pairs = [rows for actions in table.values() for rows in actions.values()]
        require(
            all(is_distribution([row[0] for row in rows]) for rows in pairs), "an action's outcomes do not sum to 1"
        )

        unit = math.lcm(*(x.denominator for x in other_totals + [row[2] for rows in pairs for row in rows]))
        growth = gamma.denominator * max((row[0].denominator for rows in pairs for row in rows), default=1)
        layers, transitions = [set(self.start)], 0
        while len(layers) - 1 != horizon and layers[-1] & table.keys():
            cycles = len(layers) > len(table)
            require(horizon is not None or not cycles, "the model has a cycle and no horizon")
            arrivals = [row[3] for x in layers[-1] for rows in table.get(x, {}).values() for row in rows]
            last, transitions = horizon if cycles else len(layers), transitions + len(arrivals)
            afford(last, transitions + last - len(layers), unit.bit_length() + last * (growth - 1).bit_length())
            layers.append(set(arrivals))
        self.bits = unit.bit_length() + (len(layers) - 1) * (growth - 1).bit_length()
        self.tick = Fraction(1, unit * gamma.denominator ** len(layers))
        self.steps: list[Any] = [
            {
                x: {
                    action: [(p, c * weight, int(d * unit) * ticks, after) for p, c, d, after in rows if p]
                    for action, rows in (table.get(x, {}) if k != horizon else {}).items()
                }
                for x in layer
            }
            for k, layer in enumerate(layers)
            for weight in [gamma**k]
            for ticks in [weight.numerator * gamma.denominator ** (len(layers) - k)]
        ]
        # The least and the most constraint cost that can still come, and the transitions along the busiest path.
        self.to_come: dict[tuple[int, Any], tuple[int, int]] = {}
        self.ahead: dict[tuple[int, Any], int] = {}
        for k in reversed(range(len(layers))):
            for x in layers[k]:
                moves = self.moves(k, x)
                ends = [d + end for d, after in moves for end in self.to_come[k + 1, after]]
                self.to_come[k, x] = min(ends, default=0), max(ends, default=0)
                self.ahead[k, x] = self.width(k, x) + max((self.ahead[k + 1, after] for _, after in moves), default=0)

    def width(self, k: int, state: Any) -> int:
        return sum(map(len, self.steps[k][state].values()))

    def moves(self, k: int, state: Any) -> set[tuple[int, Any]]:
        return {(d, after) for rows in self.steps[k][state].values() for _, _, d, after in rows}

    def possible_totals(self) -> list[int]:
        """In ticks. No other pass meets more situations than this one, so this one counts them against the limit."""
        totals, spent, transitions = set[int](), {x: {0} for x in self.start}, 0
        for k, layer in enumerate(self.steps):
            for x, values in spent.items():
                afford(k, transitions + len(values) * self.ahead[k, x], self.bits)
                transitions += len(values) * self.width(k, x)
            totals.update(*(values for x, values in spent.items() if not layer[x]))
            before, spent = spent, defaultdict(set)
            for x, values in before.items():
                for d, after in self.moves(k, x):
                    spent[after].update(value + d for value in values)
        return sorted(totals)

    def play(self, policy: Any) -> tuple[Fraction, dict[Fraction, Fraction]]:
        """E[G] and the law of J. A row whose `spent` is null serves wherever no row names the amount."""
        plays: Any = defaultdict(list)
        for k, state, spent, action, p in policy:
            ticks = None if spent is None else self.constraint_sign * number(spent) / self.tick
            plays[k, state, ticks].append((action, number(p)))
        require(all(is_distribution([p for _, p in play]) for play in plays.values()), "a policy row does not sum to 1")
        require(all(len(dict(play)) == len(play) for play in plays.values()), "a policy row is there twice")
        mean, law = Fraction(0), defaultdict[int, Fraction](Fraction)
        mass = {(x, 0): p for x, p in self.start.items()}
        for k, layer in enumerate(self.steps):
            before, mass = mass, defaultdict(Fraction)
            for (x, spent), reached in before.items():
                if not layer[x]:
                    law[spent] += reached
                    continue
                play = plays.get((k, x, spent)) or plays.get((k, x, None), [])
                require(bool(play) and all(a in layer[x] for a, _ in play), f"the policy has no legal move in {x!r}")
                for action, q in play:
                    for p, c, d, after in layer[x][action] if q else ():
                        mass[after, spent + d] += (flow := reached * q * p)
                        mean += flow * c
        return mean, {total * self.tick: p for total, p in law.items()}

    def least(self, on_cost: int, price: Fraction, level: Fraction, chance: bool) -> Fraction:
        """The least `on_cost E[G] + price E[(J - level)+]` of any policy; for chance, with `P(J >= level)`.

        The budget is `level - spent`. Past the most that can come, more changes nothing. Below the least, the event is
        certain, and each missing tick adds itself to (J - level)+. So a budget can be clamped between the two.
        """
        per_tick = Fraction(0) if chance else price * self.tick

        def clamp(k: int, x: Any, budget: int) -> int:
            return max(self.to_come[k, x][0], min(budget, self.to_come[k, x][1] + 1))

        def arrive(k: int, x: Any, budget: int) -> Fraction:
            kept = clamp(k, x, budget)
            return value[k][x, kept] + per_tick * (kept - budget) if kept > budget else value[k][x, kept]

        first = int(level / self.tick)
        value: list[Any] = [dict.fromkeys((x, clamp(0, x, first)) for x in self.start)]
        for k, layer in enumerate(self.steps[:-1]):
            moves = {x: self.moves(k, x) for x in layer}
            value.append(dict.fromkeys((y, clamp(k + 1, y, s - d)) for x, s in value[k] for d, y in moves[x]))
        for k, layer in reversed(list(enumerate(self.steps))):
            now = {x: [on_cost * sum(p * c for p, c, _, _ in rows) for rows in layer[x].values()] for x in layer}
            for x, s in value[k]:
                later = (sum(p * arrive(k + 1, y, s - d) for p, _, d, y in rows) for rows in layer[x].values())
                value[k][x, s] = min(map(sum, zip(now[x], later, strict=True)), default=price * (chance and s <= 0))
        return sum((p * arrive(0, x, first) for x, p in self.start.items()), Fraction(0))


def cvar(law: dict[Fraction, Fraction], tail: Fraction) -> Fraction:
    """The mean of the worst `tail` of the mass."""
    left, total = tail, Fraction(0)
    for value in sorted(law, reverse=True):
        total, left = total + min(left, law[value]) * value, max(left - law[value], Fraction(0))
    return total / tail


def check(certificate: Any) -> None:
    """A certificate that has been `read` must prove its claim."""
    goal, status = certificate["goal"], certificate["status"]
    kind, chance = goal["kind"], goal["kind"] == "chance"
    about_risk, about_mean = kind == "best-cvar" or status == "infeasible", kind != "neutral" and status == "optimal"
    for name, needed in (("risk_witnesses", about_risk), ("witnesses", about_mean)):
        require(needed or not certificate[name], f"it has {name} that play no part in its claim")
    every = certificate["witnesses"] + certificate["risk_witnesses"]
    levels = [goal["threshold"]] if chance else [witness["nu"][1] for witness in every]
    process = Process(certificate["model"], kind != "neutral", [number(level) for level in levels])
    totals = process.possible_totals()
    mean, law = process.play(certificate["policy"])
    claims = {"optimum": process.sign * mean}
    if kind == "neutral":
        require(process.least(1, Fraction(0), Fraction(0), False) >= mean, "some policy has a better mean")
        return match(certificate, claims)

    risk_sign = 1 if chance else process.constraint_sign
    tail = Fraction(1) if chance else 1 - number(goal["confidence"])
    require(0 < tail <= 1, "the confidence is not from 0 up to 1")
    threshold = process.constraint_sign * number(goal["threshold"]) if chance else Fraction(0)
    risk = sum((p for total, p in law.items() if total >= threshold), Fraction(0)) if chance else cvar(law, tail)
    bound = risk if kind == "best-cvar" else risk_sign * number(goal["bound"])
    nus = [Fraction(0)] if chance else [total * process.tick for total in totals]

    def least(witness: Any, on_cost: int, lam: Fraction) -> Fraction:
        """The least `on_cost E[G] + lam R` of any policy."""
        a, b = (Fraction(0), threshold) if chance else interval(witness)
        return lam * a + process.least(on_cost, lam / tail, b, chance)

    def interval(witness: Any) -> list[Fraction]:
        return [Fraction(0)] * 2 if chance else [number(end) for end in witness["nu"]]

    def require_cover(witnesses: Any, up_to: Fraction) -> None:
        """A nu past the bound needs no witness, since CVaR is at least the value at risk."""
        left = set(range(bisect_right(nus, up_to)))
        for a, b in map(interval, witnesses):
            left.difference_update(range(bisect_left(nus, a), bisect_right(nus, b)))
        require(not left, "a possible value of nu has no witness")

    if about_risk:
        require_cover(certificate["risk_witnesses"], risk)
        for witness in certificate["risk_witnesses"]:
            require(least(witness, 0, Fraction(1)) >= risk, "a witness does not rule out a smaller risk")
        claims = {"optimum": risk_sign * risk, "mean": process.sign * mean}
    if status == "infeasible":
        require(risk > bound, "the policy meets the bound, so the goal is feasible")
        return match(certificate, {"best_risk": risk_sign * risk})
    require(risk <= bound, "the policy breaks the bound")
    require_cover(certificate["witnesses"], bound)
    for witness in certificate["witnesses"]:
        if witness.get("lam") is None:
            require(least(witness, 0, Fraction(1)) > bound, "a witness does not show that its nu is infeasible")
        else:
            lam = number(witness["lam"])
            require(
                lam >= 0 and least(witness, 1, lam) - lam * bound >= mean, "a witness does not rule out a better mean"
            )
    return match(certificate, claims)


def match(certificate: Any, proved: dict[str, Fraction]) -> None:
    """The certificate must claim what has been proved, and nothing else."""
    for name in ("optimum", "mean", "best_risk"):
        claimed = None if certificate.get(name) is None else number(certificate[name])
        require(claimed == proved.get(name), f"the claimed {name} is not the one that the policy attains")


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of two values under one key, a person reads the first and a JSON parser the last."""
    for key, count in Counter(key for key, _ in pairs).most_common(1):
        if count > 1:
            raise MalformedError(f"the key {key!r:.40} is there twice")
    return dict(pairs)


def check_shape(certificate: Any) -> None:
    """Nothing may stand in the file that the proof does not read, but for the name of its maker."""
    if certificate["format"] != FORMAT:
        raise MalformedError(f"it has format {certificate['format']!r:.40}, and this checker reads format {FORMAT}")
    kind, start = certificate["goal"]["kind"], certificate["model"]["start"]
    nu = {} if kind == "chance" else {"nu": (NUMBER, NUMBER)}
    model = {"objective": SIGN, "constraint": SIGN, "discount": NUMBER, "horizon": object}
    shape = dict.fromkeys(("optimum", "mean", "best_risk"), NUMBER_OR_NULL) | {
        "format": int,
        "made_by": {str, None},
        "model": model | {"start": dict.fromkeys(start, NUMBER), "outcomes": [(str, str, str, NUMBER, NUMBER, NUMBER)]},
        "goal": {"kind": str} | dict.fromkeys(GOALS[kind], NUMBER),
        "status": "optimal|infeasible" if "bound" in GOALS[kind] else "optimal",
        "policy": [(int, str, NUMBER_OR_NULL, str, NUMBER)],
        "witnesses": [nu | {"lam": NUMBER_OR_NULL}],
        "risk_witnesses": [nu | {"lam": None}],
    }
    fits(certificate, shape)


def read(text: str) -> Any:
    """The certificate in `text`, well formed but not yet checked."""
    try:
        certificate = json.loads(text, object_pairs_hook=without_repeats)
        check_shape(certificate)
        horizon = certificate["model"]["horizon"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise MalformedError(f"the certificate is cut off or malformed ({cause}); write it again") from None
    require(horizon is None or (type(horizon) is int and horizon > 0), "the horizon is not a positive integer")
    return certificate


def verify(text: str) -> Any:
    """The certificate in `text`, if it proves its claim."""
    check(certificate := read(text))
    return certificate


def describe(certificate: Any) -> str:
    """The problem and the claim. Text from the file is escaped, so that it cannot pass for a line of ours."""
    model = certificate["model"]
    shown = {key: model[key] for key in ("objective", "constraint", "discount", "horizon", "start")}
    claims = [(name, certificate[name]) for name in ("optimum", "mean", "best_risk") if certificate.get(name)]
    lines = [
        f"model: {len(model['outcomes'])} outcomes, {json.dumps(shown)}",
        f"goal: {json.dumps(certificate['goal'])}",
    ]
    for name, text in claims:
        rounded = Context(prec=12, Emax=MAX_EMAX).divide(*number(text).as_integer_ratio())  # A float could overflow.
        lines.append(f"{name}: {text} (about {rounded:g})")
    return "\n".join([*lines, f"verified: {certificate['status']}"])


if __name__ == "__main__":
    try:
        if len(sys.argv) != 2:
            raise MalformedError("give one certificate file")
        print(describe(verify(Path(sys.argv[1]).read_text(encoding="utf-8-sig"))))
    except (OSError, ValueError) as problem:
        print("rejected:" if isinstance(problem, RejectedError) else "error:", problem, file=sys.stderr)
        sys.exit(1 if isinstance(problem, RejectedError) else 2)
