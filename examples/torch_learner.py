"""A CVaR policy gradient in PyTorch: check its estimator, catch a planted bug, train it, and grade it exactly.

An unbiased gradient is not yet an optimal policy: the grade shows what the right learner still loses, and where.
"""

import numpy as np
import torch

import refcvar

torch.set_num_threads(1)  # The tensors are tiny, so more threads only wait for each other.

# A courier takes a toll road or a shortcut that is sometimes jammed, and then does so again.
ROWS = [
    row
    for here, there in (("depot", "bridge"), ("bridge", "home"))
    for row in ((here, "toll", there, 1, 2), (here, "shortcut", there, 0.9, 0), (here, "shortcut", there, 0.1, 10))
]
MODEL = refcvar.from_outcomes(ROWS, name="courier")
CONFIDENCE, BOUND = 0.8, 7.0
GOAL = refcvar.CVaR(confidence=CONFIDENCE, bound=BOUND)


def excess(total, nu):
    return torch.relu(total - nu) / (1 - CONFIDENCE)


def buggy_excess(total, nu):
    """The planted bug: it divides by the confidence, not by the mass of the tail."""
    return torch.relu(total - nu) / CONFIDENCE


def policy_gradient(theta, states, actions, total, nu, lam, excess=excess):
    """The likelihood-ratio gradient of the Lagrangian. Each episode's baseline is the mean of the others."""
    theta = theta.detach().requires_grad_()
    log_likelihood = torch.log_softmax(theta, dim=1)[states, actions].sum(dim=1)
    payoff = total + lam * excess(total, nu)
    baseline = (payoff.sum() - payoff) / (len(payoff) - 1)
    return torch.autograd.grad((log_likelihood * (payoff - baseline)).mean(), theta)[0]


def check(excess):
    def estimator(episodes):
        theta, total = torch.tensor(episodes.theta).float(), torch.tensor(episodes.total_cost).float()
        states, actions = torch.tensor(episodes.states), torch.tensor(episodes.actions)
        return policy_gradient(theta, states, actions, total, episodes.nu, episodes.lam, excess).numpy()

    return refcvar.check_gradient(MODEL, GOAL, estimator)


def play(theta, count):
    """The learner's own simulator. States and actions are numbered as in `MODEL.states` and `MODEL.actions`."""
    states = torch.arange(2).expand(count, 2)
    shortcut = torch.rand(count, 2) < torch.softmax(theta, dim=1)[states, 1]
    costs = torch.where(shortcut, 10.0 * (torch.rand(count, 2) < 0.1), 2.0)
    return states, shortcut.long(), costs.sum(dim=1)


def train(excess, seed=0, rounds=600):
    """Descend on a penalty that grows with the violation, and return the mean policy of the second half."""
    torch.manual_seed(seed)
    theta, lam, policies = torch.zeros(MODEL.legal.shape), 0.0, []
    for _ in range(rounds):
        states, actions, total = play(theta, 2048)
        nu = torch.quantile(total, CONFIDENCE, interpolation="higher")
        violation = float(nu + excess(total, nu).mean()) - BOUND
        lam = max(0.0, lam + 0.005 * violation)
        theta -= 0.2 * policy_gradient(theta, states, actions, total, nu, max(0.0, lam + 0.2 * violation), excess)
        policies.append(torch.softmax(theta, dim=1).numpy())
    return refcvar.StatePolicy(np.mean(policies[rounds // 2 :], axis=0, dtype=float))


def main():
    for title, term in (("With the planted bug", buggy_excess), ("Without it", excess)):
        print(f"== {title} ==", check(term), "", refcvar.grade(MODEL, GOAL, train(term)), "", sep="\n")


if __name__ == "__main__":
    main()
