"""Ways to find the best deterministic policy at given weights. Each has the interface of `base.Method`."""
