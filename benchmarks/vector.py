"""The native vector environment beside Gymnasium's `SyncVectorEnv` of single ones, under random actions."""

import gymnasium
import numpy as np

import refcvar
from benchmarks.timing import fastest, heading, row


def steps_per_second(envs: gymnasium.vector.VectorEnv, calls: int) -> float:
    actions = np.random.default_rng(0).integers(envs.single_action_space.n, size=(calls, envs.num_envs))
    envs.reset(seed=0)
    return actions.size / fastest(lambda: [envs.step(batch) for batch in actions], seconds=0.3)[0]


def main() -> None:
    heading("problem", "observed", "copies", "SyncVectorEnv, steps/s", "native, steps/s", "ratio")
    for name, more in ("stopping", False), ("gridworld", False), ("betting", True):
        model = refcvar.load(name)

        def single(model: refcvar.Model = model, more: bool = more) -> gymnasium.Env:
            return refcvar.to_gym(model, observe_step=more, observe_budget=more)

        for copies in 1, 8, 16, 64, 256:
            slow = steps_per_second(gymnasium.vector.SyncVectorEnv([single] * copies), max(256 // copies, 10))
            fast = steps_per_second(single().vector(copies), 100)
            seen = "state, step, budget" if more else "state"
            row(name, seen, copies, f"{slow:,.0f}", f"{fast:,.0f}", f"{fast / slow:.1f}")


if __name__ == "__main__":
    main()
