"""Checks a refcvar certificate from its model alone, in exact arithmetic: python checker.py CERTIFICATE

The goal and the claim become rows, `sum of weight * term <= bound`. The file's mixture of policies must meet them all
(`attain`). Its witnesses must show that no randomised, history-dependent policy does strictly better (`rule_out`):

1. A mean or a chance is an expectation. So is R(nu) = E[nu + (J - nu)+ / tail], and CVaR(J) is the least R(nu).
2. The least is at a possible total, the value at risk. If that is in a box [a, b], then CVaR(J) >= R(J clipped to it).
3. A backward pass over (step, state, spent) that only rounds down bounds an expectation from below, for all policies.
4. A policy that met all the rows would have `sum of price * (row - bound)` at 0 or less, for any prices >= 0.
5. So it is enough that every choice of values at risk lies in the box of a witness whose pass puts that sum above 0.

A pass on a negated row, kept to one policy, bounds that row from above. If episodes have no last step, the file gives
each pass's values, and one backup confirms them. Policies must then end in a finite mean number of (discounted) steps.
"""

import json
import math
import operator
import re
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from decimal import MAX_EMAX, Context, Decimal
from fractions import Fraction
from functools import cache, lru_cache, partial
from itertools import groupby, product
from time import monotonic
from typing import Any, NamedTuple

FORMAT, MOST_CHARACTERS, MOST_WORK, MOST_BITS, MOST_SECONDS = 2, 200_000_000, 2_000_000_000, 16_000_000_000, 3600
CLAIMS, SIDES = ("optimum", "mean", "best_risk"), {"minimise": 1, "<=": 1, "maximise": -1, ">=": -1}
CHANCES = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
START = STEPS = None  # A state before step 0, whose one action draws the first state; and a total of 1 a step.

# The shape of a file. Text is a pattern, a list holds any number of one shape, a tuple is a row, and a set is a choice.
NUMBER, SIDE, KIND = r"-?[0-9]+(\.[0-9]+)?(/0*[1-9][0-9]*)?", "minimise|maximise", "mean|cvar|[<>]=?"
MAYBE, SHARES, VALUES = {NUMBER, None}, [(str, NUMBER)], [(str, NUMBER, "-?[0-9]+")]
SUM, CONSTRAINT = [(NUMBER, KIND + "|quantile", str, NUMBER)], (KIND, str, NUMBER, "[<>]=", NUMBER)
SHAPE = dict.fromkeys(CLAIMS, MAYBE) | {
    "format": int, "made_by": {str, None}, "status": "optimal|infeasible", "conflict": [int],
    "goal": {"objective": (SIDE, SUM), "constraints": [CONSTRAINT], "ties": {(SIDE, str), None}},
    "model": dict.fromkeys(("objective", "constraint"), "cost|reward")
    | {"totals": [str], "discount": NUMBER, "horizon": {int, None}, "start": dict, "outcomes": [[str]]},
    "unit": NUMBER, "cap": NUMBER, "endless": bool, "traps": [(str, int)], "least": [SHARES], "nu": [NUMBER],
    "policies": [{"share": NUMBER, "cap": NUMBER, "moves": [(int, str, NUMBER, SHARES)], "passes": [(NUMBER, VALUES)]}],
    "witnesses": [[{"prices": [NUMBER], "cap": NUMBER, "box": [(MAYBE, MAYBE)], "shifts": [NUMBER], "values": VALUES}]],
}  # fmt: skip


class MalformedError(ValueError):
    """The file is not a certificate."""


class PastLimitError(MalformedError):
    """Checking the file would take too much time or memory."""


class RejectedError(ValueError):
    """The certificate does not prove its claim."""


def require(holds: object, otherwise: str, error: type[ValueError] = RejectedError) -> None:
    if not holds:
        raise error(otherwise)


@lru_cache(maxsize=10_000)
def number(text: str) -> Fraction:
    require(fits(text, NUMBER), f'{text!r:.40} is not an exact number in a string, such as "3/2"', MalformedError)
    return Fraction(Decimal(text.partition("/")[0])) / Fraction(Decimal(text.partition("/")[2] or 1))


def length(*numbers: Any) -> int:
    return sum(x.numerator.bit_length() + x.denominator.bit_length() for x in numbers)


def as_whole(x: Any) -> int:
    require(x.denominator == 1, "a price is too small to be whole, or an amount is no multiple of the unit")
    return int(x)


class Term(NamedTuple):
    weight: Fraction  # It is negative where more is better.
    kind: str
    total: str | None
    level: Fraction = Fraction(0)  # A confidence, or the threshold of a chance.

    def axis(self) -> Any:
        return self.weight > 0, self.level  # CVaRs of one side and one confidence share their nu.


class Values(dict[int, int]):  # By ticks spent. From `last` on, the total is sure to reach the cap, so they are linear.
    def __init__(self, last: int, slope: int) -> None:
        self.last, self.slope = last, slope

    def __missing__(self, spent: int) -> int:
        if spent <= self.last:
            raise RejectedError("a pass lacks a value")
        return self[self.last] + self.slope * (spent - self.last)


class Process:
    """`table[state][action]` is (sum of weights, weighted sum of each total, [(weight, amount, next state)]).
    In layer `k`, an amount of the `tracked` total spends `clock[k]` ticks, and a state can still spend no less than
    `least[k][state]`. Layer 0 has the START. If the process is `endless`, layer 1 leads back to itself.
    """

    def __init__(self, file: Any, tracked: str | None) -> None:
        model, unit, layers = file["model"], number(file["unit"]), len(file["least"]) + 1
        gamma, self.horizon, self.endless = number(model["discount"]), model["horizon"], file["endless"]
        require(0 < gamma <= 1, "the discount is not above 0 and at most 1")
        require(self.horizon is None or (self.horizon > 0 and not self.endless), "the horizon does not fit the proof")
        require(gamma == 1 or tracked is None or not self.endless, "a discounted tail needs a last step")
        require(not file["traps"] or (gamma, self.horizon) == (1, None), "a horizon or a discount leaves no traps")
        self.weights, self.ticks, self.work, self.began = cache(self.as_weights), cache(self.as_ticks), 0, monotonic()
        self.longest, self.widest = length(unit, gamma), 0  # The most bits in any factor, and in any count of ticks.
        self.read_outcomes(model, dict(file["traps"]), tracked, unit, gamma if self.endless else Fraction(1))
        top, bottom = (1, 1) if self.endless else gamma.as_integer_ratio()
        self.charge(10 * layers, layers * (bottom - 1).bit_length(), square=True)
        self.clock = [top**k * bottom ** (layers - k) for k in range(layers)]
        self.tick, self.widest = unit / self.clock[1], self.clock[0].bit_length()
        self.least = [{START: 0}] + [{state: self.ticks(amount) for state, amount in layer} for layer in file["least"]]
        for k, x in ((i, y) for i in range(1, layers) for y in self.least[i]):
            ways = (d + self.least[k + 1 - self.endless][after] for d, after in self.moves(k, x, self.actions(k, x)))
            require(self.least[k][x] <= min(ways, default=0), f"less can be spent from {x!r} than the file says")

    def charge(self, operations: int, bits: int = 0, square: bool = False, kept: int = 0) -> None:
        """For work to come on numbers of `bits`, some of them `kept`. Each meets a factor or, if `square`, another."""
        bits += self.longest + self.widest
        self.work += operations * (1 + bits * (50 + (bits if square else self.longest)) // 100_000)
        if self.work > MOST_WORK or kept * (500 + bits) > MOST_BITS or monotonic() > self.began + MOST_SECONDS:
            raise PastLimitError(f"it is past the checker's limit of {MOST_WORK:,} operations, or of memory or time")

    def denominator(self, numbers: Any) -> int:
        self.charge(50 * len(numbers) + (bits := length(*(own := {x.denominator for x in numbers}))) // 10, bits)
        return math.lcm(*own)

    def as_weights(self, *shares: str) -> list[int]:
        whole = self.denominator(fractions := list(map(number, shares)))
        require(sum(fractions) == 1 and min(fractions) >= 0, f"the probabilities {shares!r:.60} do not sum to 1")
        return [int(share * whole) for share in fractions]

    def as_ticks(self, amount: str) -> int:
        self.charge(50, len(amount), square=True)
        self.widest = max(self.widest, (ticks := number(amount) // self.tick).bit_length())
        return ticks

    def read_outcomes(self, model: Any, traps: Any, tracked: str | None, unit: Fraction, survival: Fraction) -> None:
        """Each action of a trap keeps to traps of its rank or risks a lower one, so no policy that ends goes there."""
        self.charge(size := 25 * (len(model["start"]) + len(model["outcomes"])) * (1 + len(model["totals"])))
        first = [[START, "", state, p, *["0"] * len(model["totals"])] for state, p in model["start"].items()]
        outcomes: Any = defaultdict(list, {(START, ""): []})
        for state, action, after, p, *added in first + model["outcomes"]:
            outcomes[state, action] += [(after, p, "1", *added)] * bool(number(p))
        amounts = {text: number(text) for rows in outcomes.values() for row in rows for text in row[2:]}
        weights = {pair: self.weights(*(row[1] for row in rows)) for pair, rows in outcomes.items()}
        self.cents, self.table = self.denominator(amounts.values()), {state: dict[str, Any]() for state, _ in outcomes}
        self.longest += length(self.cents, max(amounts.values(), key=length), max(map(sum, weights.values())))
        self.charge(size)  # Again, now that the length of the numbers is known.
        cents, units = cache(lambda x: int(amounts[x] * self.cents)), cache(lambda x: as_whole(amounts[x] / unit))
        for (state, action), own in weights.items():
            afters, _, *columns = zip(*outcomes[state, action], strict=True)
            rank, *ranks = (traps.get(x, math.inf) for x in (state, *afters))
            require(max(ranks) <= rank or min(ranks) < rank, f"{state!r} is no trap")
            if min(ranks) == math.inf:
                totals = without_repeats(list(zip([STEPS, *model["totals"]], columns, strict=True)))
                going, whole = (1, 1) if state is START else survival.as_integer_ratio()  # A discount acts as an end.
                sums = {name: whole * sum(map(operator.mul, own, map(cents, totals[name]))) for name in totals}
                paid = [0 if tracked is None else units(amount) for amount in totals[tracked]]
                moves = [(going * weight, amount, x) for weight, amount, x in zip(own, paid, afters, strict=True)]
                self.table[state][action] = whole * sum(own), sums, moves
        require(traps.keys() == {x for x in self.table if not self.table[x]}, "a trap is not listed, or is an end")

    def actions(self, k: int, state: Any) -> Any:
        return self.table.get(state, {}) if self.horizon is None or k <= self.horizon else {}

    def runs(self, k: int, state: Any, spents: Any, policy: Any) -> Any:
        """The amounts spent, in runs. Each has the weights of the policy's actions, or else 0 for every action."""
        if (k, state) not in policy or not self.actions(k, state):
            return [(spents, dict.fromkeys(self.actions(k, state), 0))]
        starts, plays = policy[k, state]
        return [(list(run), plays[index - 1]) for index, run in groupby(spents, partial(bisect_right, starts, lo=1))]

    def moves(self, k: int, state: Any, actions: Any) -> Any:
        moves = [(paid, x) for action in actions for _, paid, x in self.table[state][action][2]]
        self.charge(20 + 5 * len(moves))
        return ((paid * self.clock[k], x) for paid, x in set(moves))

    def reach(self, firsts: tuple[int, ...], cap: int, policy: Any) -> Any:
        """Each layer's states, with the ticks that they can have spent. Those sure to reach the cap are one."""
        layers: Any = [{START: firsts}]
        for k, least in enumerate([] if self.endless else self.least[1:]):
            later = defaultdict[Any, set[int]](set)
            for x, (spents, play) in ((y, run) for y in layers[k] for run in self.runs(k, y, layers[k][y], policy)):
                for paid, after in self.moves(k, x, play):
                    known, last = len(own := later[after]), cap - least[after]
                    own.update([spent + paid if spent + paid < last else last for spent in spents])
                    self.charge(len(spents) + 100 * (len(own) - known))
            layers.append({state: sorted(spents) for state, spents in later.items()})
        return layers

    def possible_totals(self, cap: int) -> set[int]:  # In ticks. The cap stands for all from there on.
        layers, lowest = self.reach((0,), cap, {}), min(self.least[1][x] for _, x in self.moves(0, START, [""]))
        ended = {s for k, layer in enumerate(layers) for x in layer if not self.actions(k, x) for s in layer[x]}
        self.charge(100 * abs(cap - lowest) * self.endless)
        return {*range(lowest, cap), cap} if self.endless else {min(spent, cap) for spent in ended}

    def backup(self, k: int, state: Any, spents: Any, play: Any, rates: Any, later: Any, bits: int) -> Any:
        """The least over the actions, or the mean by their weights, at each amount spent. It rounds down."""
        options, actions, mixed = [], [self.table[state][action] for action in play], sum(play.values())
        work = (10 + len(rates) + 2 * len(spents)) * sum(len(own[2]) for own in actions)
        self.charge(work * (1 + mixed.bit_length() // 50), bits, kept=len(play) * len(spents))
        for whole, means, outcomes in actions:
            sums = [sum(rate * means[total] for total, rate in rates)] * len(spents)
            for weight, paid, after in outcomes:
                values, paid = later[after], paid * self.clock[k]
                sums = [so_far + weight * values[spent + paid] for so_far, spent in zip(sums, spents, strict=True)]
            options.append([total // whole for total in sums])
        choose = (lambda each: sum(map(operator.mul, play.values(), each)) // mixed) if mixed and actions[1:] else min
        return map(choose, zip(*options, strict=True))

    def lower_bounds(self, priced: Any, box: Any, cap: int, layers: Any, values: Any, policy: Any) -> list[Fraction]:
        """On the expected sum of `price * term`, from each amount spent at the START. Larger prices round less."""
        scale, tick, later = self.cents * self.clock[1], self.tick, dict[Any, Values]()
        bits = max([0, *(length(price, t.weight, t.level) for price, t in priced), *(3 * len(v) for *_, v in values)])
        self.charge(100 * (len(priced) + len(box) + len(values) + len(layers[0][START])), bits, square=True)
        means = [(t.total, as_whole(price * t.weight)) for price, t in priced if t.kind == "mean"]
        chances = [(as_whole(price * t.weight) * scale, t) for price, t in priced if t.kind not in ("mean", "cvar")]
        cvars = [(price * t.weight * tick * scale, t.weight * tick > 0, t) for price, t in priced if t.kind == "cvar"]
        hinges = [(as_whole(rate), as_whole(rate / (1 - t.level)), rises, *box[t.axis()]) for rate, rises, t in cvars]
        levels = [t.level / tick for _, t in chances] + [x for span in box.values() for x in span if abs(x) < math.inf]
        require(all(level < cap for level in levels), "a level is not short of the cap")

        @cache
        def at_end(spent: int) -> int:
            self.charge(10 * len(hinges) + 50 * len(chances), bits, square=True)
            value = sum(rate for rate, term in chances if CHANCES[term.kind](spent * tick, term.level))
            for rate, steep, rises, low, high in hinges:
                value += rate * (nu := min(max(spent, low), high)) + steep * (spent - nu) * ((spent > nu) == rises)
            return value

        slope = at_end(cap + 1) - at_end(cap)
        for x, spent, value in values:
            own = later.setdefault(x, Values(cap - self.least[1][x], slope))
            own[min(self.ticks(spent), own.last)] = scale * int(number(value))
        for k, layer in reversed(list(enumerate(layers + [given := later] * self.endless))):
            self.charge(20 + 5 * len(means) + (size := sum(map(len, layer.values()))), bits, kept=size)
            rates, now = [(total, rate * self.clock[k]) for total, rate in means], {}
            for x, spents in layer.items():
                now[x] = Values(cap - self.least[k][x], slope)
                for run, play in self.runs(k, x, spents, policy):
                    found = self.backup(k, x, run, play, rates, later, bits) if play else map(at_end, run)
                    now[x].update(zip(run, found, strict=True))
                require(layer is not given or all(now[x][s] >= given[x][s] for s in spents), "a value is too high")
            later = later if layer is given else now
        return [Fraction(later[START][first], scale) for first in layers[0][START]]


def attain(process: Process, rows: Any, file: Any) -> None:
    """The mixture meets the rows. Past the cap, a policy plays as it does at the cap."""
    shares, figures = process.weights(*(policy["share"] for policy in file["policies"])), []
    axes = dict.fromkeys(term.axis() for terms, _ in rows for term in terms if term.kind == "cvar")
    box = {own: [process.ticks(nu)] * 2 for own, nu in zip(axes, file["nu"], strict=True)}
    sums = [terms for terms, _ in rows] + [[Term(Fraction(1), "mean", STEPS)]] * process.endless
    for given in file["policies"]:
        policy, cap = defaultdict[Any, Any](lambda: ([], [])), process.ticks(given["cap"])
        for step, state, spent, play in given["moves"]:
            (starts, plays), (actions, chances) = policy[step + 1, state], zip(*play, strict=True)
            starts.append(process.ticks(spent))
            plays.append(without_repeats(list(zip(actions, process.weights(*chances), strict=True))))
        layers = process.reach((0,), cap, policy)
        for terms, (price, values) in zip(sums, given["passes"], strict=True):
            priced = [(-abs(number(price)), term) for term in terms]
            figures.append(process.lower_bounds(priced, box, cap, layers, values, policy)[0] / priced[0][0])
    process.charge(100 * len(figures), length(*shares, *figures), square=True)
    for index, (_, bound) in enumerate(rows):
        mixed = sum(map(operator.mul, shares, figures[index :: len(sums)]))
        require(mixed <= bound * sum(shares), "the policies break a bound, or miss the claim")


def rule_out(process: Process, rows: Any, strictly: bool, witnesses: Any, top: int) -> None:
    """No policy meets the rows, or the first `strictly`. Lowering a box by a shift is like starting with that spent."""
    axes = dict.fromkeys(term.axis() for terms, _ in rows for term in terms if term.kind == "cvar")
    ticks, tick, bounds, boxes = process.ticks, process.tick, [bound for _, bound in rows], []
    for witness in witnesses:
        prices, shifts = list(map(number, witness["prices"])), tuple(map(ticks, witness["shifts"]))
        spans = [(ticks(low) if low else -math.inf, ticks(high) if high else math.inf) for low, high in witness["box"]]
        priced = [(price, term) for price, (terms, _) in zip(prices, rows, strict=True) if price for term in terms]
        require(min(*prices, *shifts, 0) == 0, "a price or a shift is negative")
        require(not any(shifts) or all(term.kind not in CHANCES for _, term in priced), "a threshold is shifted")
        box, cap = dict(zip(axes, spans, strict=True)), min(ticks(witness["cap"]), top)
        found = process.lower_bounds(priced, box, cap, process.reach(shifts, cap, {}), witness["values"], {})
        process.charge(50 * len(shifts) * len(priced + spans + rows), length(found[0], *prices, *bounds), square=True)
        for shift, least in zip(shifts, found, strict=True):
            slack = least - shift * tick * sum(price * term.weight for price, term in priced if term.kind == "cvar")
            slack -= sum(map(operator.mul, prices, bounds))
            require(slack > 0 or (slack == 0 and strictly and prices[0] > 0), "a witness rules nothing out")
            boxes.append([(low - shift, high - shift) for low, high in spans])
    totals = sorted(process.possible_totals(top)) if axes else []
    needed, covered = dict.fromkeys(axes, len(totals)), set[Any]()  # Each value at risk is among so many of the first.
    for (term, *others), bound in rows:  # A CVaR is no better than its value at risk.
        if term.kind == "cvar" and not others and term.weight * tick > 0:
            needed[term.axis()] = bisect_right(totals, bound // (term.weight * tick), hi=needed[term.axis()])
    for pairs in (zip(needed.values(), spans, strict=True) for spans in boxes):
        inside = [range(bisect_left(totals, low), bisect_right(totals, high, hi=most)) for most, (low, high) in pairs]
        process.charge((100 + len(axes)) * math.prod(map(len, inside)) + sum(map(len, inside)))
        covered.update(product(*inside))
    require(len(covered) == math.prod(needed.values()), "a possible value at risk has no witness")


def row_of(side: str, terms: Any, bound: str) -> Any:
    own = [Term(SIDES[side] * number(weight), kind, total, number(level)) for weight, kind, total, level in terms]
    require(all(0 <= t.level < 1 for t in own if t.kind in ("cvar", "quantile")), "a confidence is not from 0 up to 1")
    return own, SIDES[side] * number(bound)


def prove(file: Any) -> None:
    goal, is_optimal = file["goal"], file["status"] == "optimal"
    claims = ["optimum", "mean"][: 1 + bool(goal["ties"])] if is_optimal else ["best_risk", "conflict"]
    require(claims == list(filter(file.get, [*CLAIMS, "conflict"])), f"it must claim just {' and '.join(claims)}")
    rows = [row_of(side, [["1", *term]], bound) for *term, side, bound in goal["constraints"]]
    best = better = row_of(goal["objective"][0], goal["objective"][1], file[claims[0]])
    if not is_optimal:  # Among the policies that meet the rest of the conflict, its last is at best `best_risk`.
        *rows, (terms, bound) = map(dict(enumerate(rows)).__getitem__, file["conflict"])
        best = better = terms, terms[0].weight * number(file["best_risk"])
        require(best[1] > bound, "the policy meets the bound, so the goal is feasible")
    if is_quantile := [term.kind for term in best[0]] == ["quantile"]:  # Under q, it has P(J < q) >= confidence.
        weight, _, total, confidence = best[0][0]
        kinds, level = ("<=", "<") if weight > 0 else (">=", ">"), best[1] / weight
        best, better = (([Term(Fraction(-1), kind, total, level)], -confidence) for kind in kinds)
    ties = [row_of(goal["ties"][0], [["1", "mean", goal["ties"][1], "0"]], file["mean"])] if "mean" in claims else []
    tracked, *others = {t.total for terms, _ in (best, *rows) for t in terms if t.kind != "mean"} or {None}
    require(not others, "its tail terms are on different totals")
    attain(process := Process(file, tracked), [best, *rows, *ties], file)
    stages = [([better, *rows], not is_quantile)] + [([tie, *rows, best], True) for tie in ties]
    for (stage, strictly), witnesses in zip(stages, file["witnesses"], strict=True):
        rule_out(process, stage, strictly, witnesses, process.ticks(file["cap"]))


def check(file: Any) -> None:
    """A certificate that has been `read` must prove its claim."""
    try:
        prove(file)
    except (LookupError, ArithmeticError, TypeError, ValueError) as error:
        misfit = RejectedError(f"its parts do not fit one another ({error!r:.80})")
        raise error if isinstance(error, RejectedError | MalformedError) else misfit from None


def fits(part: Any, shape: Any) -> bool:
    if type(shape) is type or shape is None:
        return type(part) is (shape or type(None))
    if isinstance(shape, str):
        return type(part) is str and bool(re.fullmatch(shape, part))
    if isinstance(shape, dict):
        wrong = [key for key in [*part.keys(), *shape] if key not in shape or not fits(part.get(key), shape[key])]
        require(not wrong, f"{wrong[:1]!r:.40} is unknown, missing or of the wrong form", ValueError)
        return True
    if isinstance(shape, list | tuple):
        shapes = shape * len(part) if isinstance(shape, list) and type(part) is list else shape
        return type(part) is list and len(part) == len(shapes) and all(map(fits, part, shapes))
    return any(fits(part, choice) for choice in shape)


def without_repeats(pairs: list[Any]) -> dict[Any, Any]:
    """Of two values under one key, a person reads the first and a JSON parser the last."""
    require(len(dict(pairs)) == len(pairs), "a key is there twice", ValueError)
    return dict(pairs)


def read(text: str, shape_of: Any = lambda file: SHAPE if file["format"] == FORMAT else None) -> Any:
    """The certificate in `text`, well formed but not yet checked."""
    size = len(text) + sum(len(run) ** 2 for run in re.findall(r"(?<![0-9\\u])[0-9\\u]{1000,}", text)) // 50_000
    require(size <= MOST_CHARACTERS, "it is past the checker's limit in length", PastLimitError)
    try:
        shape = shape_of(file := json.loads(text, object_pairs_hook=without_repeats))
        require(fits(file, shape), "this checker lacks its format; `refcvar verify` also reads format 1", ValueError)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise MalformedError(f"the certificate is cut off or malformed ({error}); write it again") from None
    return file


def describe(file: Any) -> str:
    """The problem and the claim. Text from the file is escaped, so that it cannot pass for a line of ours."""
    shown = file | {"model": file["model"] | {"outcomes": len(file["model"]["outcomes"])}}
    lines = [f"{name}: {json.dumps(shown[name])}" for name in filter(file.get, ("model", "goal", "conflict"))]
    for name in filter(file.get, CLAIMS):
        rounded = Context(prec=12, Emax=MAX_EMAX).divide(*number(file[name]).as_integer_ratio())
        lines.append(f"{name}: {file[name]} (about {rounded:g})")
    return "\n".join([*lines, f"verified: {file['status']}"])


if __name__ == "__main__":
    try:
        require(len(sys.argv) == 2, "give one certificate file", MalformedError)
        check(certificate := read(open(sys.argv[1], encoding="utf-8-sig").read(MOST_CHARACTERS + 1)))  # noqa: PTH123, SIM115
        print(describe(certificate))
    except (OSError, ValueError, MemoryError) as problem:
        print("rejected:" if isinstance(problem, RejectedError) else "error:", problem, file=sys.stderr)
        sys.exit(1 if isinstance(problem, RejectedError) else 2)
