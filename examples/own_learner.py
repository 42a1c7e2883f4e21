"""A REINFORCE-Lagrangian in PyTorch beside the paper's learners and the optimum, with figures and a LaTeX table."""

import torch

import refcvar


def reinforce(env, goal, steps, seed):
    """For a CVaR bound on a cost. It descends on G + lam * (J - nu)+ / (1 - confidence), with nu the batch's VaR."""
    torch.manual_seed(seed)
    envs = env.vector(1024, autoreset_mode="Disabled")  # A finished episode waits for the others, uncounted.
    features = torch.tensor(env.model.observations, dtype=torch.float32)
    net = torch.nn.Sequential(
        torch.nn.Linear(features.shape[1], 32), torch.nn.Tanh(), torch.nn.Linear(32, env.action_space.n)
    )
    optimiser, lam, next_checkpoint = torch.optim.Adam(net.parameters(), 0.01), 0.0, 0

    while env.steps_taken < steps:
        log_policy = net(features).log_softmax(1)
        (states, _), going, weight = envs.reset(), torch.ones(envs.num_envs, dtype=bool), 1.0
        log_likelihood = objective = total = torch.zeros(envs.num_envs)
        while going.any():
            actions = torch.multinomial(log_policy.detach().exp()[states], 1)[:, 0]
            log_likelihood = log_likelihood + going * log_policy[states, actions]
            states, rewards, terminated, truncated, info = envs.step(actions)
            objective, total = objective - weight * torch.tensor(rewards), total + weight * torch.tensor(info["cost"])
            going, weight = ~torch.tensor(terminated | truncated), weight * env.discount

        nu = total.quantile(goal.confidence, interpolation="higher")
        excess = (total - nu).relu() / (1 - goal.confidence)
        violation = float(nu + excess.mean()) - goal.bound
        lam = max(0.0, lam + 0.004 * violation)
        payoff = objective + max(0.0, lam + 0.3 * violation) * excess
        # A fading entropy bonus keeps the policy from settling before lam does.
        payoff = payoff + 0.3 * (1.3 - env.steps_taken / steps) * log_likelihood.detach()
        optimiser.zero_grad()
        (log_likelihood * (payoff - payoff.mean())).mean().backward()
        optimiser.step()
        if env.steps_taken >= min(next_checkpoint, steps):
            next_checkpoint = 1.3 * env.steps_taken
            yield env.policy(lambda states: net(features[states]).softmax(1))


def main(steps=2_000_000, folder="results/own-learner"):
    model = refcvar.load("stopping")
    comparison = refcvar.compare(
        model, model.default_goal, learners={"reinforce": reinforce}, algorithms=["pg-cvar", "ac-cvar"],
        seeds=3, steps=steps, progress=True,
    )  # fmt: skip
    print(comparison)
    print(*comparison.save(folder), sep="\n")
    return comparison


if __name__ == "__main__":
    main()
