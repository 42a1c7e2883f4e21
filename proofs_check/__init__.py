"""The independent side: derivations and checks in exact arithmetic that share no code with the solver."""
