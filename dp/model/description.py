"""The parts of the line that says how a model was read."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from dp.model.process import Process
from dp.numerics.arrays import Ints
from dp.numerics.exact import as_text


def episodes(model: Process) -> str:
    start = f"{len(model.start)} start states"
    if len(model.start) == 1:
        start = f"start {str(model.states[model.start_states[0]])!r}"
    length = "endless" if model.endless else f"at most {model.longest_episode} decisions"
    length = "one decision" if model.longest_episode == 1 else length
    ends = _first_few(model.states, np.flatnonzero(model.true_ends))
    return (
        f"{model.name}: {len(model.states):,} states, {len(model.transitions.next_state):,} outcomes, {start}, "
        f"{length}, {f'ends in {ends}' if ends else 'no end state'}, discount {as_text(model.discount)}"
    )


def roles(objective: tuple[str, int], constraint: tuple[str, int] | None) -> str:
    """Each is a name and a sign. The constraint is None where it is the objective."""
    risk = f"a separate {_kind(*constraint)}" if constraint else "the same total"
    return f"{'minimise' if objective[1] > 0 else 'maximise'} {_kind(*objective)}, risk on {risk}"


def lists(parts: Mapping[str, Sequence[Hashable]]) -> list[str]:
    return [f"{part} {_first_few(labels, np.arange(len(labels)))}" for part, labels in parts.items() if labels]


def out_of_reach(model: Process) -> list[str]:
    states = _first_few(model.states, np.flatnonzero(~model.reachable))
    return [f"cannot reach {states}"] if states else []


def _kind(name: str, sign: int) -> str:
    kind = "cost" if sign > 0 else "reward"
    return kind if name in (kind, "constraint_cost") else f"{kind} {name!r}"


def _first_few(labels: Sequence[Hashable], chosen: Ints) -> str:
    more = f" and {len(chosen) - 3:,} more" if len(chosen) > 3 else ""
    return ", ".join(repr(str(labels[index])) for index in chosen[:3].tolist()) + more
