"""Train a Stable-Baselines3 agent through Gymnasium, and grade it exactly. Needs `pip install stable-baselines3`.

PPO maximises the mean and knows nothing of the bound, so it beats the constrained optimum by breaking that bound.
"""

import torch
from stable_baselines3 import PPO

import refcvar

torch.set_num_threads(1)
model = refcvar.load("two-arm")
env = refcvar.to_gym(model)
agent = PPO("MlpPolicy", env, gamma=env.discount, n_steps=512, batch_size=256, learning_rate=3e-3, device="cpu", seed=0)


@torch.no_grad()
def probabilities(observations):
    tensor, _ = agent.policy.obs_to_tensor(observations)
    return agent.policy.get_distribution(tensor).distribution.probs.numpy()


before = refcvar.grade(model, model.default_goal, env.policy(probabilities))
agent.learn(4096)
after = refcvar.grade(model, model.default_goal, env.policy(probabilities))
print(f"Before training\n{before}\n\nAfter training\n{after}")
