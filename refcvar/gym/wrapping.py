"""Taking a Gymnasium environment wherever a model or a simulator will do."""

from typing import TYPE_CHECKING

from dp.errors import InputError
from dp.model import Model
from dp.numerics.exact import Number
from refcvar.gym.library import is_environment
from refcvar.gym.simulator import GymSimulator
from refcvar.simulators.base import Simulator, checked_simulator

if TYPE_CHECKING:
    from gymnasium import Env


def as_problem(given: "Model | Simulator | Env", discount: Number | None = None) -> Model | Simulator:
    """A Gymnasium environment becomes a simulator. The others carry a discount of their own."""
    if is_environment(given):
        return GymSimulator(given, discount=discount)
    if discount is not None:
        raise InputError("discount is for a Gymnasium environment; set it on the model or the simulator itself")
    return given if isinstance(given, Model) else checked_simulator(given)


def labelling_model(problem: Model | Simulator) -> Model | None:
    """The model that gives a problem's state and action numbers their labels, if there is one."""
    return problem.shown_model if isinstance(problem, GymSimulator) else problem if isinstance(problem, Model) else None
