"""How good a policy or an estimator is: by exact evaluation, by a bracket, or by rollouts."""
