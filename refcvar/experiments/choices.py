"""Which learners run, on which goals and with which settings."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from dp.errors import InputError
from dp.goals import Neutral, PaperGoal
from dp.model import Model
from dp.numerics.exact import whole
from refcvar.experiments.features_only import can_run, check_reads_no_states, shows_features_only
from refcvar.experiments.goals import own_goals
from refcvar.experiments.learning import WITHOUT_TABLES, planned_steps
from refcvar.learners import ALGORITHMS
from refcvar.learners.paper import paper_sizes
from refcvar.simulators.base import Simulator

# The budget of a user's learner, which steps in Python.
THEIR_STEPS = 200_000


def learner_names(model: Model, algorithms: str | Sequence[str] | None, *, paper: bool = False) -> list[str]:
    allowed = [name for name, algorithm in ALGORITHMS.items() if algorithm.from_paper or not paper]
    if algorithms is None:
        # Where there are tables, the learner that does without them runs only if it is asked for.
        return [
            name for name in allowed if can_run(model, name) and (name != WITHOUT_TABLES or shows_features_only(model))
        ]
    names = [algorithms] if isinstance(algorithms, str) else list(algorithms)
    for name in names:
        planned_steps(model, name)  # Refuses an unknown name.
        check_reads_no_states(model, name, {})
        if name not in allowed:
            raise InputError(f"{name} is not one of the paper's learners; leave it out, or leave out `paper=`")
    return names


def pursuits(names: Sequence[str], goals: Sequence[PaperGoal], *, insist: bool) -> dict[str, list[PaperGoal]]:
    """The risk goals that each learner can pursue, or else the neutral one."""
    pursued: dict[str, list[PaperGoal]] = {}
    for name in names:
        fitting = [goal for goal in goals if isinstance(goal, ALGORITHMS[name].goals)]
        if fitting:
            pursued[name] = [goal for goal in fitting if not isinstance(goal, Neutral)] or fitting
        elif insist:
            raise InputError(f"{name} needs a risk constraint; give a CVaR bound or a chance bound")
    return pursued


def shared_out(
    model: Model | Simulator, learners: Sequence[str], given: Mapping[str, Any], *, paper: bool
) -> dict[str, tuple[int, dict[str, Any]]]:
    """Each learner's budget and changed settings. `ALGORITHM.NAME` outranks `NAME`, which outranks the paper's."""
    if paper and not (isinstance(model, Model) and own_goals(model)):
        raise InputError("the paper's sizes are for its built-in case studies; name one, or leave out `paper=`")
    chosen: dict[str, dict[str, Any]] = {learner: {"steps": THEIR_STEPS} for learner in learners}
    ours = [learner for learner in learners if learner in ALGORITHMS]
    chosen |= {learner: {"steps": planned_steps(model, learner)} for learner in ours}
    if paper and isinstance(model, Model):
        chosen |= {learner: {**chosen[learner], **paper_sizes(model.name, learner)} for learner in ours}
    for key in sorted(given, key=lambda key: "." in key):
        for learner in _takers(key, learners):
            chosen[learner][key.rpartition(".")[2]] = given[key]
    budgets = {learner: whole(settings.pop("steps"), "steps") for learner, settings in chosen.items()}
    for learner in ours:
        ALGORITHMS[learner].settings.changed(chosen[learner])  # A bad value is refused before any run starts.
        check_reads_no_states(model, learner, chosen[learner])
    return {learner: (budgets[learner], chosen[learner]) for learner in learners}


def _takers(key: str, learners: Sequence[str]) -> list[str]:
    learner, dot, name = key.rpartition(".")
    if dot and learner not in learners:
        raise InputError(f"{key!r} is for a learner that does not run here; choose from {', '.join(learners)}")
    names = {one: _setting_names(one) for one in ([learner] if dot else learners)}
    takers = [one for one in names if name in names[one]]
    if not takers:
        known = ", ".join(dict.fromkeys(each for own in names.values() for each in own))
        raise InputError(f"there is no setting {name!r} for {' or '.join(names)}; choose from {known}")
    return takers


def _setting_names(learner: str) -> list[str]:
    if learner not in ALGORITHMS:
        return ["steps"]
    return ["steps", *(field.name for field in dataclasses.fields(ALGORITHMS[learner].settings))]
