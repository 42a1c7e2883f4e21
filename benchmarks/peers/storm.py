"""Storm's cost-bounded queries, for which it unfolds the budget itself."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import stormpy

from dp.goals import Chance
from dp.model import Model

PRECISION = 1e-9
# A node is (step, state, constraint cost still owed). Storm bounds the costs of actions and not those of outcomes, so
# an action pays the least that its outcomes cost, and any more is paid on arrival.
Node = tuple[int, int, int]
END = (-1, -1, 0)


def prepare(model: Model, goal: Chance) -> Callable[[], float]:
    """The least mean under a chance constraint, on `(step, state)`."""
    mdp = _built(_as_drn(model))
    query = f'multi(R{{"cost"}}min=? [C], P<={goal.bound} [F{{"risk"}}>={goal.threshold} true])'
    formula, environment = stormpy.parse_property(query), stormpy.Environment()
    environment.modelchecker().multi().precision = stormpy.Rational(PRECISION)
    return lambda: stormpy.model_checking(mdp, formula, only_initial_states=True, environment=environment).get_value(0)


def prepare_reaching(model: Model, budget: int) -> Callable[[], float]:
    """The best chance of ending with a total under `budget`, where all the outcomes of an action cost the same."""
    t, lines = model.transitions, []
    for state in range(len(model.states)):
        lines.append(f"state {state} [0]" + " init" * (state in model.start) + " goal" * bool(model.ends[state]))
        lines += ["\taction 0 [0]", f"\t\t{state} : 1"] * bool(model.ends[state])
        for action, pair in enumerate(range(t.first_pair[state], t.first_pair[state + 1])):
            successors: Counter[int] = Counter()
            for outcome in range(t.first_outcome[pair], t.first_outcome[pair + 1]):
                successors[t.next_state[outcome]] += t.probability[outcome]
            lines.append(f"\taction {action} [{t.cost[t.first_outcome[pair]]}]")
            lines += [f"\t\t{after} : {successors[after]}" for after in sorted(successors)]
    mdp = _built(_with_header(lines, "cost", len(model.states), len(t.action) + int(model.ends.sum())))
    formula = stormpy.parse_property(f'Pmax=? [F{{"cost"}}<{budget} "goal"]')
    return lambda: stormpy.model_checking(mdp, formula, only_initial_states=True).get_value(model.start_states.item())


def _built(text: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.drn")).write_text(text)
        return stormpy.build_model_from_drn(path)


def _with_header(lines: list[str], rewards: str, states: int, choices: int) -> str:
    header = f"@type: MDP\n@parameters\n\n@reward_models\n{rewards}\n@nr_states\n{states}\n@nr_choices\n{choices}"
    return "\n".join([header, "@model", *lines, ""])


def _choices(model: Model, node: Node) -> Iterator[tuple[float, int, Counter[Node]]]:
    """The cost, the constraint cost and the successors of each action."""
    (step, state, owed), t = node, model.transitions
    if owed or node == END:
        yield 0.0, owed, Counter({(step, state, 0): 1.0})
        return
    for pair in range(t.first_pair[state], t.first_pair[state + 1]):
        span, successors = slice(*t.first_outcome[pair : pair + 2]), Counter()
        spent = model.constraint_cost.floats[span].astype(int)
        for after, probability, extra in zip(t.next_state[span], t.probability[span], spent - spent.min(), strict=True):
            place = END[:2] if model.ends[after] or step + 1 == model.horizon else (step + 1, after)
            successors[*place, extra] += probability
        yield t.mean_cost[pair], spent.min(), successors


def _as_drn(model: Model) -> str:
    nodes = [(0, model.start_states.item(), 0)]
    index, lines, choices = {nodes[0]: 0}, [], 0
    for node in nodes:
        lines.append(f"state {index[node]} [0, 0]" + " init" * (node == nodes[0]))
        for action, (cost, spent, successors) in enumerate(_choices(model, node)):
            for new in [after for after in successors if after not in index]:
                index[new] = len(nodes)
                nodes.append(new)
            choices += 1
            lines.append(f"\taction {action} [{cost}, {spent}]")
            lines += [f"\t\t{index[after]} : {successors[after]}" for after in sorted(successors, key=index.get)]
    return _with_header(lines, "cost risk", len(nodes), choices)
