"""Playing a policy in a loop of the user's own, a step at a time."""

import operator
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from dp.errors import InputError
from dp.evaluate.stepping import Memory, Player
from dp.model import Model
from dp.numerics.arrays import Bools, Floats
from dp.numerics.exact import Multiples, Number, as_float, exact, whole
from dp.policy import MemoryPolicy
from refcvar.gym.library import is_environment
from refcvar.gym.simulator import GymSimulator
from refcvar.policies.forms import PolicyLike, as_policy
from refcvar.policies.loading import checked_problem
from refcvar.simulators.agents import Agent, legal_action
from refcvar.simulators.base import Simulator
from refcvar.simulators.playing import legal_weights, sample

if TYPE_CHECKING:
    from gymnasium import Env

# An amount this near one of the model's own is that one, as a float has rounded it.
_ROUNDING = 1e-14


class Controller:
    """Plays a policy in your own loop. Call `reset` for each episode, and then `act` and `observe` in turn.

    On a model, states and actions are labels. On a simulator or a Gymnasium environment, they are its own observations
    and actions. A call that is refused leaves the controller as it was.

    Args:
        model: A model, a `Simulator` or an environment. An environment is reset and stepped to see whether it reports a
            cost, so make the controller before the episode begins.
        policy: A policy in any form that `grade` takes.
        seed: It fixes the draws of a policy that randomises.
        discount: For an environment, which has none: give the one that the policy was learned with.

    Attributes:
        step: The decisions observed in this episode.
        total: The name of the total that `observe` takes, or None without a model.

    Raises:
        InputError: The policy does not fit the model.

    Examples:
        >>> import refcvar
        >>> controller = refcvar.Controller(refcvar.load("two-arm"), {"start": "safe"})
        >>> controller.act("start"), controller.total
        ('safe', 'cost')
    """

    def __init__(
        self, model: "Model | Simulator | Env", policy: PolicyLike | Agent, seed: int | None = None,
        *, discount: Number | None = None,
    ) -> None:  # fmt: skip
        self._problem = problem = checked_problem(model, "Controller(model, policy)", discount)
        self._environment = problem if is_environment(model) and isinstance(problem, GymSimulator) else None
        self._policy = policy if isinstance(policy, Agent) else as_policy(problem, policy)
        self._rng = np.random.default_rng(None if seed is None else whole(seed, "seed", least=0))
        self._player: Player | None = None
        if isinstance(problem, Model) and not isinstance(self._policy, Agent):
            self._player = Player(problem, self._policy)
            self._problem, self._policy = self._player.view, self._player.policy
        self.total = self._problem.constraint_name if isinstance(self._problem, Model) else None
        # Evaluation is exact where episodes end. Elsewhere a fraction would grow without end.
        self._exact = isinstance(problem, Model) and not problem.is_discounted_for_ever
        self.reset()

    def reset(self) -> None:
        """Begin an episode. The random draws go on from where they were.

        Examples:
            >>> import refcvar
            >>> controller = refcvar.Controller(refcvar.load("two-arm"), {"start": "safe"})
            >>> controller.reset()
            >>> controller.step, controller.spent
            (0, 0.0)
        """
        self.step = 0
        self._spent: Fraction | float = Fraction(0) if self._exact else 0.0
        self._memory = np.full(1, self._policy.first_memory, float) if isinstance(self._policy, MemoryPolicy) else None
        self._unobserved: tuple[Any, int] | None = None
        if isinstance(self._policy, Agent):
            self._policy.reset()

    @property
    def spent(self) -> float:
        """The discounted sum of what has been observed in this episode."""
        return float(self._spent)

    def act(self, state: Any, legal: ArrayLike | None = None) -> Any:
        """Draw an action.

        A table has no action for a total that the model cannot produce. If real amounts differ from the model's, save
        the policy with `whole=True`. Its guarantee is still that of the model.

        Args:
            state: A state's label, or an observation.
            legal: Without a model, a flag for each action that may be played now. By default, all may.

        Returns:
            An action's label, or an action of the simulator or environment.

        Raises:
            InputError: The state is unknown, the policy has no action there, the episode is over, or the last step was
                not observed.

        Examples:
            >>> import refcvar
            >>> refcvar.Controller(refcvar.load("two-arm"), {"start": "risky"}).act("start")
            'risky'
        """
        problem = self._problem
        if self._unobserved:
            raise InputError(f"step {self.step} has not been observed; call observe(amount) after each act, or reset()")
        if self.step == problem.horizon:
            raise InputError(f"the episode ended at its horizon of {self.step} decisions; call reset()")
        if isinstance(problem, Model):
            if legal is not None:
                raise InputError("a model knows which actions a state has; leave out `legal=`")
            if problem.ends[number := problem.state_index(state)]:
                raise InputError(f"the episode has ended, since {str(state)!r} has no actions; call reset()")
            return problem.actions[self._choose(number, problem.legal[number])]
        allowed = np.ones(problem.actions, np.bool_) if legal is None else np.asarray(legal, np.bool_)
        if allowed.shape != (problem.actions,) or not allowed.any():
            raise InputError(f"legal is {legal!r}; flag each of the {problem.actions} actions, and allow one at least")
        action = self._choose(self._observation(problem, state), allowed)
        return action + (self._environment.first_action if self._environment else 0)

    def observe(self, amount: Number) -> None:
        """Take what the last action added to the `total`. Call it once after each `act`.

        Where episodes end, amounts are added exactly, and a float stands for the model's own amount that it rounds.

        Args:
            amount: Undiscounted, and in the model's own units and sign. If the controller was given an environment, it
                is `info["cost"]`, or else the reward.

        Raises:
            InputError: There is no action to observe, or the amount is not a finite number.

        Examples:
            >>> import refcvar
            >>> controller = refcvar.Controller(refcvar.load("two-arm"), {"start": "safe"})
            >>> action = controller.act("start")
            >>> controller.observe(2)
            >>> controller.spent
            2.0
        """
        if not self._unobserved:
            raise InputError("there is no action to observe; call act(state) first, and observe(amount) once after it")
        paid = exact(
            as_float(amount) if isinstance(amount, np.ndarray | np.generic) and amount.size == 1 else amount,
            "the amount",
        )
        problem, policy = self._problem, self._policy
        if self._exact and isinstance(problem, Model):
            paid = _as_in_model(problem, *self._unobserved, paid)
        if isinstance(policy, MemoryPolicy) and self._memory is not None:
            self._memory = np.asarray(policy.remember(self.step, self._memory, np.array([float(paid)])), float)
        discount = problem.discount if self._exact else float(problem.discount)
        self._spent += discount**self.step * paid
        self.step, self._unobserved = self.step + 1, None

    def _observation(self, simulator: Simulator, given: Any) -> Any:
        try:
            observation = self._environment.encode(given) if self._environment else given
            if simulator.states is None or 0 <= operator.index(observation) < simulator.states:
                return observation
        except (TypeError, ValueError, LookupError):
            pass
        raise InputError(f"there is no state {given!r}; give an observation as reset and step return it")

    def _choose(self, state: Any, legal: Bools) -> int:
        if isinstance(self._policy, Agent):
            action = legal_action(self.step, state, legal, self._policy.act(self.step, state, self.spent))
        else:
            action = int(sample(self._weights(np.array([state]), legal), self._rng)[0])
        self._unobserved = state, action
        return action

    def _weights(self, state: np.ndarray, legal: Bools) -> Floats:
        assert not isinstance(self._policy, Agent)
        kept = np.array([self.spent]) if self._memory is None else self._memory
        if self._player is None:
            return np.array([legal_weights(self.step, legal, self._policy.recall(self.step, state, kept))])
        exactly = self._exact and self._memory is None and self._policy.reads_spent
        memory = Memory(np.zeros(1, np.int64), Multiples.of([Fraction(self._spent)]) if exactly else kept)
        return self._player.ask(self.step, state, memory)


def _as_in_model(model: Model, state: int, action: int, amount: Fraction) -> Fraction:
    """1/3 for 0.3333333333333333, if the action can cost that."""
    t = model.transitions
    pair = t.first_pair[state] + np.flatnonzero(t.action[t.first_pair[state] : t.first_pair[state + 1]] == action)[0]
    costs = model.constraint_cost.take(slice(t.first_outcome[pair], t.first_outcome[pair + 1]))
    costs = costs.times(model.constraint_sign)
    near = costs.take(np.isclose(costs.floats, float(amount), _ROUNDING, 0)).fractions()
    return min(near, key=lambda cost: abs(cost - amount), default=amount)
