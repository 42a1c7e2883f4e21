"""Storm's cost-bounded multi-objective query, on `(step, state)`: it unfolds the budget itself."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import stormpy

from dp.goals import Chance
from dp.model import Model

PRECISION = 1e-9
# A node is (step, state, constraint cost still owed). Storm bounds the costs of actions and not those of outcomes, so
# an action pays the least that its outcomes cost, and any more is paid on arrival.
Node = tuple[int, int, int]
END = (-1, -1, 0)


def prepare(model: Model, goal: Chance) -> Callable[[], float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.drn")
        path.write_text(_as_drn(model))
        mdp = stormpy.build_model_from_drn(path)
    query = f'multi(R{{"cost"}}min=? [C], P<={goal.bound} [F{{"risk"}}>={goal.threshold} true])'
    formula, environment = stormpy.parse_property(query), stormpy.Environment()
    environment.modelchecker().multi().precision = stormpy.Rational(PRECISION)
    return lambda: stormpy.model_checking(mdp, formula, only_initial_states=True, environment=environment).get_value(0)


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
    header = f"@type: MDP\n@parameters\n\n@reward_models\ncost risk\n@nr_states\n{len(nodes)}\n@nr_choices\n{choices}"
    return "\n".join([header, "@model", *lines, ""])
